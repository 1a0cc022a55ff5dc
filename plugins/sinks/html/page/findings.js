// SPDX-License-Identifier: Apache-2.0
// Every finding, of whichever analyzer: sortable, searchable, and with its full stack.
import { chartsView } from "page/charts.js";
import { report } from "page/data.js";
import { byId, disclosure, el, fill, link, tag } from "page/dom.js";
import { findingMatcher } from "page/match.js";
import { factsView, stackView, withLead } from "page/parts.js";
import { choose, chosen, watch } from "page/state.js";
import { bytesText, counted, countText, processText } from "page/text.js";

const FINDINGS_IN_VIEW = 15;
const COLUMNS = [
  { name: "Severity", value: (finding) => ["info", "advice", "problem"].indexOf(finding.severity) },
  { name: "Kind", value: (finding) => finding.kind, ascending: true },
  { name: "Finding", value: (finding) => finding.message, ascending: true },
  { name: "Bytes", value: (finding) => finding.bytes, numeric: true },
  { name: "Blocks", value: (finding) => finding.blocks, numeric: true },
];

function detailView(name, value) {
  if (value !== null && typeof value === "object")
    return disclosure({}, el("summary", {}, counted(Object.keys(value).length, "item")),
      () => el("pre", {}, JSON.stringify(value, null, 1)));
  if (!Number.isFinite(value)) return String(value);
  const plain = countText(value);
  return name.includes("bytes") && value >= 1024 ? `${bytesText(value)} (${plain})` : plain;
}

function findingBody(finding) {
  const facts = {
    analyzer: finding.analyzer,
    process: finding.pid === null ? null : `${processText(finding)} on ${finding.host}`,
    device: finding.device,
    pool: finding.pool,
    remedy: finding.remedy,
  };
  const rows = [...Object.entries(facts).filter(([, value]) => value), ...Object.entries(finding.details)];
  return [
    stackView(finding.stack, finding.lead),
    chartsView(finding),
    factsView(rows.map(([name, value]) => [name, detailView(name, value)])),
  ];
}

function findingRow(finding) {
  const { line: lead, message } = finding;
  const text = lead && !message.includes(lead) ? `${lead}: ${message}` : message;
  const open = chosen("finding") === String(finding.finding) ? "" : null;
  return el("tr", { class: finding.severity },
    el("td", { class: "severity" }, finding.severity),
    el("td", { class: "kind" }, finding.kind),
    el("td", { class: "message" }, disclosure({ id: `finding-${finding.finding}`, open },
      el("summary", {}, withLead(text, lead), tag(finding.who)), () => findingBody(finding))),
    el("td", { class: "number" }, bytesText(finding.bytes)),
    el("td", { class: "number blocks" }, countText(finding.blocks)));
}

function isOfTopic(finding) {
  const topic = chosen("topic");
  if (topic === "fixes") return finding.topic === topic || finding.peak_saving_bytes > 0;
  return !topic || (finding.topic ?? "other") === topic;
}

function headView(column, sorted, ascending) {
  const onclick = () => choose({ sort: column.name, reversed: column === sorted && !chosen("reversed") ? 1 : null });
  const order = ascending ? "ascending" : "descending";
  return el("th", { scope: "col", class: column.numeric ? "number" : null, "aria-sort": column === sorted ? order : null },
    link(column.name, onclick));
}

function countView(found, shown) {
  const absent = report.group_count - report.groups.length;
  const filtered = chosen("search") || chosen("topic");
  const label = report.answers.find(({ topic }) => topic === chosen("topic"))?.label;
  return [
    filtered ? `${countText(found)} of ${counted(report.groups.length, "finding")} match` : counted(found, "finding"),
    label && ` under ${label}`,
    shown < found && `; the first ${countText(shown)} are shown`,
    absent && `; ${countText(absent)} lesser ones are only in summary.json`, ". ",
    filtered && link("Show the others too", () => choose({ search: null, topic: null })),
  ];
}

function listFindings() {
  const column = COLUMNS.find(({ name }) => name === chosen("sort")) ?? COLUMNS[0];
  const ascending = Boolean(column.ascending) !== Boolean(chosen("reversed"));
  const { value } = column;
  const found = report.groups.filter(findingMatcher()).filter(isOfTopic)
    .sort((a, b) => (ascending ? 1 : -1) * ((value(a) > value(b)) - (value(a) < value(b))));
  const opened = found.findIndex(({ finding }) => String(finding) === chosen("finding"));
  const shown = chosen("all") ? found : found.slice(0, Math.max(FINDINGS_IN_VIEW, opened + 1));
  fill(byId("finding-heads"), COLUMNS.map((each) => headView(each, column, ascending)));
  fill(byId("finding-rows"), shown.map(findingRow));
  fill(byId("finding-count"), countView(found.length, shown.length));
  byId("all-findings").hidden = shown.length === found.length;
}

function reveal({ finding }) {
  choose({ finding, search: null, topic: null });
  const details = byId(`finding-${finding}`);
  details.open = true;
  details.firstChild.focus();
  // Its body is filled after this, and may be what makes room to scroll.
  setTimeout(() => details.scrollIntoView());
}

// Who has the finding, and a link to all of it.
export const findingLink = (finding, who = finding.who) =>
  [tag(who), " ", link(finding.stack.length ? "stack" : "details", () => reveal(finding))];

export function listTopic(topic) {
  choose({ topic, search: null, all: 1 });
  byId("findings").scrollIntoView();
}

export function showFindings() {
  byId("findings").hidden = !report.groups.length;
  byId("all-findings").addEventListener("click", () => choose({ all: 1 }));
  watch(["search", "topic", "sort", "reversed", "all", "finding"], listFindings);
}
