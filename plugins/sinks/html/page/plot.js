// SPDX-License-Identifier: Apache-2.0
// Draws bytes over any x with uPlot.
import { highestOf } from "page/data.js";
import { bytesText } from "page/text.js";

const BYTE_STEPS = Array.from({ length: 63 }, (_, power) => 2 ** power);
const AXIS_WIDTH = 68;
const plots = new Map();

const colour = (name) => name && getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Only the part within the span: a canvas draws far-away coordinates badly.
function clipped(xs, ys, [from, to]) {
  const line = [[], []];
  const add = (x, y) => line[0].push(x) && line[1].push(y);
  xs.forEach((x, at) => {
    for (const edge of [from, to])
      if (xs[at - 1] < edge && edge < x)
        add(edge, ys[at - 1] + ((ys[at] - ys[at - 1]) * (edge - xs[at - 1])) / (x - xs[at - 1]));
    if (x >= from && x <= to) add(x, ys[at]);
  });
  return line;
}

// A curve as stairs through all its extremes. Where they are too dense to see, it joins the highs.
export function stairsOf(points, end, [from, to], columns) {
  const [xs, ys] = [[], []];
  const add = (x, y) => xs.push(x) && ys.push(y);
  const columnOf = (point) => point && Math.floor(((point.time - from) / (to - from)) * columns);
  const dense = points.filter(({ time }) => time >= from && time <= to).length > 2 * columns;
  let highest = 0;
  points.forEach((point, at) => {
    const next = points[at + 1];
    highest = Math.max(highest, point.high);
    if (dense && columnOf(next) === columnOf(point)) return;
    add(point.time, highest);
    highest = 0;
    if (dense && columnOf(next) === columnOf(point) + 1) return;
    if (!dense) add(point.time, point.low);
    add(point.time, point.last);
    add(next?.time ?? Math.max(end, point.time), point.last);
  });
  return { xs, ys };
}

// Each line has `xs`, `ys`, and a `stroke` or `fill` that names a colour of the style sheet.
// Returns the element over the drawing area, and the bytes at its top.
export function plot(node, { lines, span, height, axis, top: gap = 10 }) {
  const drawn = lines.map((line) => ({ ...line, data: clipped(line.xs, line.ys, span) })).filter(({ data }) => data[0].length);
  const top = 1.08 * Math.max(1, ...drawn.map(({ data }) => highestOf(data[1])));
  const style = { stroke: colour("quiet"), font: "12px system-ui, sans-serif", ticks: { show: false } };
  const series = drawn.map(({ stroke, fill, width = 1.5, dash }) => ({
    stroke: colour(stroke), fill: colour(fill), width: stroke ? width : 0, dash,
    paths: uPlot.paths.linear(), points: { show: false },
  }));
  for (const [other, old] of plots)
    if (other === node || !other.isConnected) {
      old.destroy();
      plots.delete(other);
    }
  const options = {
    mode: 2, width: node.clientWidth, height, padding: [gap, 16, 0, 0],
    legend: { show: false }, cursor: { show: false }, select: { show: false },
    scales: { x: { time: false, range: () => span }, y: { range: () => [0, top] } },
    axes: [
      { ...style, size: 26, grid: { show: false }, space: axis.step ? 1 : 70, incrs: axis.step && [axis.step],
        values: (_, ticks) => ticks.map((tick) => (tick < 0 ? "" : axis.text(tick))) },
      { ...style, size: AXIS_WIDTH, grid: { stroke: colour("line"), width: 1 }, space: 28, incrs: BYTE_STEPS,
        values: (_, ticks) => ticks.map(bytesText) },
    ],
    series: [{}, ...(series.length ? series : [{}])],
  };
  const made = new uPlot(options, [null, ...(drawn.length ? drawn.map(({ data }) => data) : [[[], []]])], node);
  plots.set(node, made);
  return { over: made.over, top };
}

// Calls `draw` when the node first has a width, and when that changes.
export function onWidth(node, draw) {
  let width = 0;
  new ResizeObserver(() => {
    if (!node.clientWidth || node.clientWidth === width) return;
    width = node.clientWidth;
    // Drawing changes the height, which an observer must not do.
    requestAnimationFrame(draw);
  }).observe(node);
}
