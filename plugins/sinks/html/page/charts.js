// SPDX-License-Identifier: Apache-2.0
// Draws the charts that findings attach, by their type. It knows no analyzer.
import { highestOf } from "page/data.js";
import { el, firstAndMore, note, present } from "page/dom.js";
import { key, segmentScale, segmentView, shareRow, stackView } from "page/parts.js";
import { onWidth, plot } from "page/plot.js";
import { bytesText, countText, widthOf } from "page/text.js";

const TREE_ROWS = 8;
const SERIES_HEIGHT = 140;

const listOf = (value) => (Array.isArray(value) ? value.filter((item) => item !== null) : []);

const figureView = (chart, bytes) => Number.isFinite(bytes) && bytes > 0 &&
  el("div", {}, el("b", {}, bytesText(bytes)), el("span", { class: "quiet" }, chart.title));

const segmentTitle = (segment) => `${segment.address}: ${bytesText(segment.bytes)}, of which ` +
  `${bytesText(segment.free_bytes)} is free; the largest hole is ${bytesText(segment.largest_free_bytes)}`;

function segmentsView(chart, value, finding) {
  const segments = listOf(value);
  const scale = Math.max(finding.bytes, segmentScale(segments));
  return segments.length && [
    el("h3", {}, chart.title),
    el("p", {}, key("request", "the request"), key("used", "in use"), key("hole", "free"),
      el("span", { class: "quiet" }, "All to one scale. A request must fit in one free piece.")),
    finding.bytes && el("div", { class: "segments" },
      el("div", { class: "segment request", style: { width: widthOf(finding.bytes, scale) } })),
    el("div", { class: "segments" }, segments.map((segment) =>
      segmentView({ bytes: segment.bytes, used: listOf(segment.used).filter(Array.isArray) }, scale, segmentTitle(segment)))),
  ];
}

function nodeView(node, field, whole, depth) {
  const row = (element) => shareRow(String(node.name), node[field], whole, { element, depth });
  const inside = present([
    listOf(node.stack).length && stackView(listOf(node.stack).map(String), node.name),
    listOf(node.children).map((child) => nodeView(child, field, whole, depth + 1)),
  ]);
  return inside.length ? el("details", {}, row("summary"), inside) : row("div");
}

function treeView({ title, field }, value) {
  const nodes = listOf(value).filter((node) => node[field]);
  const whole = nodes.reduce((sum, node) => sum + node[field], 0);
  return nodes.length && el("div", {}, el("h3", {}, title),
    firstAndMore(nodes, TREE_ROWS, (node) => nodeView(node, field, whole, 0)));
}

function seriesView(chart, value) {
  const points = listOf(value?.points).filter((point) => Number.isFinite(point[0]) && Number.isFinite(point[1]));
  const [xs, ys] = [0, 1].map((column) => points.map((point) => point[column]));
  if (!(xs.at(-1) > xs[0])) return null;
  const unit = value.unit ?? "point";
  const valueText = (at) => `${bytesText(ys[at])} at ${unit} ${countText(xs[at])}`;
  const node = el("div", { class: "plot", role: "img", "aria-label": chart.title, style: { height: `${SERIES_HEIGHT}px` } });
  const draw = () => plot(node, {
    lines: [{ xs, ys, stroke: "accent", fill: "accent-soft" }], span: [xs[0], xs.at(-1)], height: SERIES_HEIGHT,
    axis: { text: (x) => (Number.isInteger(x) || !xs.every(Number.isInteger) ? countText(x) : "") },
  });
  onWidth(node, draw);
  addEventListener("themechange", () => node.clientWidth && draw());
  return el("div", { class: "series" }, el("h3", {}, chart.title), node,
    note(`From ${valueText(0)} to ${valueText(xs.length - 1)}; at most ${bytesText(highestOf(ys))}.`));
}

export function chartsView(finding) {
  const draw = (type, view) => (finding.charts ?? []).filter((chart) => chart.type === type)
    .map((chart) => view(chart, finding.details[chart.key], finding));
  return [
    el("div", { class: "tiles" }, draw("figure", figureView)),
    draw("segments", segmentsView),
    el("div", { class: "columns" }, draw("series", seriesView), draw("tree", treeView)),
  ];
}
