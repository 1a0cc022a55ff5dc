// SPDX-License-Identifier: Apache-2.0
// ESLint's rules for all JavaScript in the tree. `make lint` runs it from the top folder.
const fs = require("fs");
const globals = require("globals");
const { configs } = require("@eslint/js");

const PAGE = "plugins/sinks/html/page";

// The page's scripts that are not modules are joined into one, so they share their top-level names.
function joinedScripts() {
  const scripts = fs
    .readdirSync(PAGE)
    .filter((name) => name.endsWith(".js"))
    .map((name) => ({ path: `${PAGE}/${name}`, text: fs.readFileSync(`${PAGE}/${name}`, "utf8") }))
    .filter(({ text }) => !/^(import|export) /m.test(text));
  const declared = ({ text }) =>
    [...text.matchAll(/^(const|let|class|function) (\w+)/gm)].map(([, kind, name]) => [name, kind === "let"]);
  return scripts.map((script) => ({
    files: [script.path],
    languageOptions: {
      sourceType: "script",
      globals: Object.fromEntries(scripts.filter((other) => other !== script).flatMap(declared)),
    },
    rules: { "no-unused-vars": ["error", { vars: "local" }] },
  }));
}

module.exports = [
  configs.recommended,
  {
    rules: {
      eqeqeq: ["error", "smart"],
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  { ignores: [`${PAGE}/**`], languageOptions: { globals: globals.node } },
  { files: [`${PAGE}/**/*.js`], languageOptions: { globals: globals.browser } },
  ...joinedScripts(),
];
