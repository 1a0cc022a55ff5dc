// SPDX-License-Identifier: Apache-2.0
// Every finding, of whichever analyzer: sortable, searchable, and with its full stack.

const FINDINGS_IN_VIEW = 15;
const COLUMNS = [
  { name: "Severity", value: (finding) => ["info", "advice", "problem"].indexOf(finding.severity) },
  { name: "Kind", value: (finding) => finding.kind, ascending: true },
  { name: "Finding", value: (finding) => finding.message, ascending: true },
  { name: "Bytes", value: (finding) => finding.bytes, numeric: true },
  { name: "Blocks", value: (finding) => finding.blocks, numeric: true },
];
const listing = { column: COLUMNS[0], ascending: false, limit: FINDINGS_IN_VIEW };

function detailView(name, value) {
  if (value !== null && typeof value === "object")
    return el("details", {}, el("summary", {}, `${Object.keys(value).length} items`),
      el("pre", {}, JSON.stringify(value, null, 1)));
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
    el("dl", {}, rows.map(([name, value]) => [el("dt", {}, name), el("dd", {}, detailView(name, value))])),
  ];
}

function findingRow(finding) {
  const { line: lead, message } = finding;
  const body = el("div");
  const text = lead && !message.includes(lead) ? `${lead}: ${message}` : message;
  return el("tr", { class: finding.severity },
    el("td", { class: "severity" }, finding.severity),
    el("td", { class: "kind" }, finding.kind),
    el("td", {}, el("details",
      { id: `finding-${finding.finding}`, ontoggle: () => fill(body, findingBody(finding)) },
      el("summary", {}, withLead(text, lead), tag(finding.who)), body)),
    el("td", { class: "number" }, bytesText(finding.bytes)),
    el("td", { class: "number" }, countText(finding.blocks)));
}

function matchingFindings() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const { value } = listing.column;
  const sign = listing.ascending ? 1 : -1;
  return report.groups
    .filter(({ analyzer, kind, severity, message, who, pool, device, stack }) => {
      const text = [analyzer, kind, severity, message, who, pool, device, ...stack].join("\n").toLowerCase();
      return words.every((word) => text.includes(word));
    })
    .sort((a, b) => sign * ((value(a) > value(b)) - (value(a) < value(b))));
}

function listFindings() {
  const found = matchingFindings();
  const shown = found.slice(0, listing.limit);
  const absent = report.group_count - report.groups.length;
  fill(byId("finding-rows"), shown.map(findingRow));
  byId("all-findings").hidden = shown.length === found.length;
  fill(byId("finding-count"),
    `${countText(shown.length)} of ${countText(report.groups.length)} shown`,
    absent && `; ${countText(absent)} lesser ones are only in summary.json`);
  COLUMNS.forEach((column, at) => {
    const order = listing.ascending ? "ascending" : "descending";
    byId("finding-heads").children[at].ariaSort = column === listing.column ? order : null;
  });
}

function listAllFindings() {
  listing.limit = Infinity;
  listFindings();
}

function sortFindings(column) {
  listing.ascending = column === listing.column ? !listing.ascending : Boolean(column.ascending);
  listing.column = column;
  listFindings();
}

function revealFinding(group) {
  byId("search").value = "";
  listAllFindings();
  const details = byId(`finding-${report.groups[group].finding}`);
  details.open = true;
  details.firstChild.focus();
  // Its body is filled on the toggle, and may be what makes room to scroll.
  details.addEventListener("toggle", () => details.scrollIntoView(), { once: true });
}

function showFindings() {
  byId("findings").hidden = !report.groups.length;
  fill(byId("finding-heads"), COLUMNS.map((column) =>
    el("th", { scope: "col", class: column.numeric ? "number" : null },
      link(column.name, () => sortFindings(column)))));
  byId("search").addEventListener("input", listFindings);
  byId("all-findings").addEventListener("click", listAllFindings);
  listFindings();
}
