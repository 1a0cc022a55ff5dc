// SPDX-License-Identifier: Apache-2.0
// Puts the page together.
import { showAnswers } from "page/answers.js";
import { showBlocks } from "page/blocks.js";
import { showChart } from "page/chart.js";
import { showControls } from "page/controls.js";
import { report } from "page/data.js";
import { byId, fill, link } from "page/dom.js";
import { showFindings } from "page/findings.js";
import { showMoment } from "page/moment.js";
import { showRanks } from "page/ranks.js";
import { showSearch } from "page/search.js";
import { choose, chosen, watch } from "page/state.js";
import { showTopics } from "page/topics.js";

function showTheme() {
  const dark = chosen("theme") ? chosen("theme") === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  byId("theme").textContent = dark ? "Light" : "Dark";
  byId("theme").onclick = () => choose({ theme: dark ? "light" : "dark" }, { replace: true });
  dispatchEvent(new Event("themechange"));
}

function showHeading() {
  const command = report.title.command;
  document.title = `memscope: ${command}`;
  byId("command").textContent = byId("command").title = command;
  byId("facts").textContent = report.title.facts;
  fill(byId("nav"), [...document.querySelectorAll("section[data-name]:not([hidden])")].map((section) =>
    link(section.dataset.name, () => section.scrollIntoView())));
}

watch(["theme"], showTheme);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showTheme);
if (report.peaks.length) {
  byId("time").hidden = byId("peak").hidden = false;
  showControls();
  showChart();
  showBlocks();
  showMoment();
}
showTopics();
showRanks();
showFindings();
showSearch();
showAnswers();
showHeading();
