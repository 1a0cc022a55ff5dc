// SPDX-License-Identifier: Apache-2.0
// ESLint's rules for all JavaScript in the tree. `make lint` runs it from the top folder.
const globals = require("globals");
const { configs } = require("@eslint/js");

const PAGE = "plugins/sinks/html/page";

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
  { files: [`${PAGE}/**/*.js`], languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } } },
];
