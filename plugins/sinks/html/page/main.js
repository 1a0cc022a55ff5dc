// SPDX-License-Identifier: Apache-2.0
// Puts the page together, and keeps the sections on the pool that the user has chosen.

const chart = new Chart(byId("chart"));

// One pool for each process: the first listed, which is its most telling.
function processChoices() {
  const choices = new Map();
  for (const peak of report.peaks) if (!choices.has(peak.process)) choices.set(peak.process, peak);
  return [...choices.values()].sort((a, b) => (a.rank ?? Infinity) - (b.rank ?? Infinity) || a.process - b.process);
}

function showPicker(picker, chosen) {
  const poolsOf = (process) => report.peaks.filter((peak) => peak.process === process);
  const chooseProcess = ({ target }) => {
    const pools = poolsOf(Number(target.value));
    choosePool(pools.find((peak) => peak.pool === chosen.pool) ?? pools[0]);
  };
  const choices = processChoices();
  const focused = [...picker.children].indexOf(document.activeElement);
  fill(picker,
    choices.length > 1 && el("select", { "aria-label": "Process", onchange: chooseProcess },
      choices.map((peak) =>
        el("option", { value: peak.process, selected: peak.process === chosen.process ? "" : null },
          present([processText(peak), peak.program]).join(": ")))),
    poolsOf(chosen.process).map((peak) =>
      el("button", { type: "button", "aria-pressed": peak === chosen, onclick: () => choosePool(peak) },
        present([peak.pool, peak.device]).join(" on "), " ",
        el("span", { class: "quiet" }, bytesText(peak.bytes)))));
  picker.children[focused]?.focus();
}

function choosePool(peak) {
  for (const picker of document.querySelectorAll(".picker")) showPicker(picker, peak);
  chart.show(peak);
  showSites(peak);
  showOwners(peak);
  showPeakFlame(peak);
}

function showPools() {
  if (!report.peaks.length) return;
  byId("time").hidden = byId("peak").hidden = false;
  byId("zoom-in").addEventListener("click", () => chart.zoomBy(0.5));
  byId("zoom-out").addEventListener("click", () => chart.zoomBy(2));
  byId("zoom-peak").addEventListener("click", () => chart.zoomToPeak());
  byId("zoom-all").addEventListener("click", () => chart.zoomAll());
  choosePool(report.peaks[0]);
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  byId("theme").textContent = dark ? "Light" : "Dark";
  byId("theme").onclick = () => setTheme(!dark);
}

function showFrame() {
  const command = report.title.command;
  document.title = `memscope: ${command}`;
  byId("command").textContent = byId("command").title = command;
  byId("facts").textContent = report.title.facts;
  fill(byId("nav"), [...document.querySelectorAll("section:not([hidden])")].map((section) =>
    el("a", { href: `#${section.id}` }, section.dataset.name)));
}

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
darkScheme.addEventListener("change", () => setTheme(darkScheme.matches));
setTheme(darkScheme.matches);
showCharts();
showPools();
showLeaks();
showRanks((peak) => {
  choosePool(peak);
  byId("time").scrollIntoView();
});
showFindings();
showAnswers();
showFrame();
