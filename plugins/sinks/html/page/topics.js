// SPDX-License-Identifier: Apache-2.0
// A section for each question whose findings have charts, and one for what grows.
import { chartsView } from "page/charts.js";
import { frames, hasRank, originOf, peakOf, report } from "page/data.js";
import { byId, el, fill, firstAndMore, link, note } from "page/dom.js";
import { findingLink } from "page/findings.js";
import { showFlame } from "page/flame.js";
import { factsView, withLead } from "page/parts.js";
import { watch } from "page/state.js";
import { processText } from "page/text.js";
import { chosenPeak, goToPool, PEAK_CHOICE, POOL_KEYS } from "page/view.js";

const CARDS = 5;
const SHOWN_DETAILS = { holder: "Held by", stored_at: "Stored at" };

function cardView(finding) {
  const peak = peakOf(finding);
  const facts = Object.entries(SHOWN_DETAILS).filter(([name]) => finding.details[name])
    .map(([name, title]) => [title, el("code", {}, String(finding.details[name]))]);
  const show = () => goToPool(peak, { ...PEAK_CHOICE, zoom: null, by: null, layer: finding.topic === "growth" ? finding.line : null });
  return el("div", { class: "charts" },
    el("p", {}, withLead(finding.message, finding.line), " ", findingLink(finding), peak && [" ", link("in the chart", show)]),
    facts.length && factsView(facts),
    chartsView(finding));
}

const growing = report.groups.filter(({ topic, severity }) => topic === "growth" && severity !== "info");

// These findings are of the whole run, so this says what they mean for the chosen process.
function scopeView() {
  if (!report.peaks.some(({ process }) => process !== report.peaks[0].process)) return null;
  const peak = chosenPeak();
  const ranked = Number.isInteger(peak.rank);
  const own = growing.filter((finding) => (ranked ? hasRank(finding, peak.rank) : finding.process === peak.process));
  const count = own.length === growing.length ? "all" : own.length || "none";
  return note("This section covers all processes, and each finding shows its worst one.",
    ranked ? ` The chosen rank ${peak.rank} has ${count} of these.` : ` The chart above is of ${processText(peak)}.`);
}

function showGrowth() {
  const own = new Set([...frames.filter((frame) => frame.own).map(({ text }) => text),
    ...report.leaks.calls.filter((call) => call.own).map(({ frame }) => frame)]);
  const held = growing.filter(({ stack }) => stack.length).map(({ line, stack, bytes }) =>
    ({ origin: originOf(line, stack.map((text) => ({ text, own: own.has(text) }))), bytes }));
  byId("leaks").hidden = !growing.length;
  byId("leak-paths").hidden = !held.length;
  fill(byId("leak-cards"), firstAndMore(growing, CARDS, cardView));
  watch(POOL_KEYS, () => fill(byId("leak-scope"), scopeView()));
  watch(["leak-frame", "libraries", "search"], () => showFlame(byId("leak-flame"), "all that leaks or grows", held, "leak-frame"));
}

export function showTopics() {
  showGrowth();
  for (const { topic, label, question } of report.answers) {
    const findings = report.groups.filter((finding) => finding.topic === topic && finding.charts && !growing.includes(finding));
    if (findings.length)
      byId(topic === "failure" ? "time" : "ranks").before(el("section", { id: `charts-${topic}`, "data-name": label },
        el("h2", {}, question), firstAndMore(findings, CARDS, cardView)));
  }
}
