// SPDX-License-Identifier: Apache-2.0
// Draws the charts that findings attach, by their type. It knows no analyzer.

const CHARTED_FINDINGS = 5; // of one answer
const TREE_ROWS = 5;

const listOf = (value) => (Array.isArray(value) ? value.filter((item) => item !== null) : []);

const figureView = (chart, bytes) => Number.isFinite(bytes) && bytes > 0 &&
  el("div", {}, el("b", {}, bytesText(bytes)), el("span", { class: "quiet" }, chart.title));

function segmentView(segment, scale) {
  const title = `${segment.address}: ${bytesText(segment.bytes)}, of which ` +
    `${bytesText(segment.free_bytes)} is free; the largest hole is ${bytesText(segment.largest_free_bytes)}`;
  return el("div",
    { class: "segment", role: "img", title, style: { width: widthOf(segment.bytes, scale) } },
    listOf(segment.used).map(([offset, size]) =>
      el("span", { style: { left: widthOf(offset, segment.bytes), width: widthOf(size, segment.bytes) } })));
}

function segmentsView(chart, value, finding) {
  const segments = listOf(value);
  const total = segments.reduce((sum, segment) => sum + segment.bytes, 0);
  const scale = Math.max(finding.bytes, total / 8, ...segments.map((segment) => segment.bytes));
  return segments.length && [
    el("h3", {}, chart.title),
    el("p", {}, key("request", "the request"), key("allocated", "in use"), key("hole", "free"),
      el("span", { class: "quiet" }, "All to one scale. A request must fit in one free piece.")),
    finding.bytes && el("div", { class: "segments" },
      el("div", { class: "segment request", style: { width: widthOf(finding.bytes, scale) } })),
    el("div", { class: "segments" }, segments.map((segment) => segmentView(segment, scale))),
  ];
}

function nodeView(node, field, whole, depth) {
  const row = (element) => shareRow(String(node.name), node[field], percentOf(node[field], whole), { element, depth });
  const inside = present([
    listOf(node.stack).length && stackView(node.stack, node.name),
    listOf(node.children).map((child) => nodeView(child, field, whole, depth + 1)),
  ]);
  return inside.length ? el("details", {}, row("summary"), inside) : row("div");
}

function treeView({ title, field }, value) {
  const nodes = listOf(value).filter((node) => node[field]);
  const whole = nodes.reduce((sum, node) => sum + node[field], 0);
  const rows = nodes.map((node) => nodeView(node, field, whole, 0));
  return rows.length && el("div", {}, el("h3", {}, title), rows.slice(0, TREE_ROWS),
    rows.length > TREE_ROWS &&
      el("details", {}, el("summary", {}, `${rows.length - TREE_ROWS} more`), rows.slice(TREE_ROWS)));
}

function seriesView(chart, value) {
  const points = listOf(value?.points).filter((point) => Number.isFinite(point[0]) && Number.isFinite(point[1]));
  if (points.length < 2) return null;
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const highest = points.reduce((most, [, bytes]) => Math.max(most, bytes), 1);
  const line = points.map(([x, bytes]) => `${percentOf(x - first, last - first)},${100 - percentOf(bytes, highest)}`);
  return el("div", { class: "series" }, el("h3", {}, chart.title),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": chart.title },
      svg("polyline", { points: line.join(" ") })),
    el("p", { class: "quiet" }, `From ${value.unit ?? "point"} ${first} to ${last}; at most ${bytesText(highest)}.`));
}

function chartsView(finding) {
  const draw = (type, view) => finding.charts.filter((chart) => chart.type === type)
    .map((chart) => view(chart, finding.details[chart.key], finding));
  return el("div", { class: "charts" },
    el("p", {}, withLead(finding.message, finding.line), tag(finding.who)),
    el("div", { class: "tiles" }, draw("figure", figureView)),
    draw("segments", segmentsView),
    el("div", { class: "columns" }, draw("series", seriesView), draw("tree", treeView)));
}

// Each answer whose findings have charts gets a section for them.
function showCharts() {
  const drawn = new Set();
  for (const { topic, label, question, entries } of report.answers) {
    const findings = present(entries.map((entry) => report.groups[entry.group]))
      .filter((finding) => finding.charts && !drawn.has(finding)).slice(0, CHARTED_FINDINGS);
    findings.forEach((finding) => drawn.add(finding));
    if (findings.length)
      byId("time").before(el("section", { id: `charts-${topic}`, "data-name": label },
        el("h2", {}, question), findings.map(chartsView)));
  }
}
