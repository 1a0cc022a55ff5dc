// SPDX-License-Identifier: Apache-2.0
// What lies over the chart: steps, the peak, refusals and the selection.
import { report } from "page/data.js";
import { el } from "page/dom.js";
import { bytesText, widthOf } from "page/text.js";
import { momentBefore } from "page/view.js";

const STEP_SPACING = 22; // pixels
const DIGIT_WIDTH = 8; // pixels
const WELL_BELOW_PEAK = 0.9; // below this part of the peak, the bytes at a refusal get a label of their own

function stepMarks({ steps: { steps, stride, last_step_end: end } }, [from, to], width) {
  // The step that began before the view keeps its number at the left edge.
  const first = end < from ? steps.length : Math.max(steps.findLastIndex(([start]) => start <= from), 0);
  const visible = steps.slice(first).filter(([start]) => start <= to);
  const xOf = ([start]) => (Math.max(start - from, 0) / (to - from)) * width;
  let free = -Infinity;
  return visible.map((step, at) => {
    const [start, number] = step;
    const text = start < from && stride > 1 ? `${number}+` : String(number);
    const next = xOf(step) + STEP_SPACING + DIGIT_WIDTH * text.length;
    if (xOf(step) < free || (start < from && visible[at + 1] && xOf(visible[at + 1]) < next)) return null;
    free = next;
    return el("div", { class: start < from ? "step begun" : "step", style: { left: widthOf(xOf(step), width) } }, text);
  });
}

export function marksOf(track, span, top, width) {
  const [from, to] = span;
  const left = (time) => widthOf(time - from, to - from);
  const inView = ({ time }) => time >= from && time <= to;
  const label = (name, time, bottom, text) =>
    el("div", { class: `mark ${name} ${time > (from + to) / 2 ? "leftward" : ""}`, style: { left: left(time), bottom } },
      el("span", {}, text));
  const peak = track.moments[track.peak];
  const refusals = track.refusals.filter(inView);
  const last = refusals.at(-1);
  const held = last && track.moments[momentBefore(track, last.time)]?.bytes;
  const failed = last && report.groups.some(({ topic, bytes }) => topic === "failure" && bytes === last.bytes);
  const steps = stepMarks(track, span, width);
  return [
    steps.length && el("div", { class: "step-title" }, "step"), steps,
    refusals.map(({ time }) => el("div", { class: "refusal", style: { left: left(time) } })),
    last && label("oom", last.time, "100%", `${failed ? "out of memory: " : ""}${bytesText(last.bytes)} refused`),
    held < WELL_BELOW_PEAK * peak.bytes && label("held", last.time, widthOf(held, top), `${bytesText(held)} allocated then`),
    inView(peak) && label("peak", peak.time, widthOf(peak.bytes, top), `peak ${bytesText(peak.bytes)}`),
  ];
}

// A line for one time, or a band between two.
export function placeBand(node, [from, to], start, end) {
  const [first, last] = [Math.max(Math.min(start, end), from), Math.min(Math.max(start, end), to)];
  node.hidden = !(first <= last);
  Object.assign(node.style, { left: widthOf(first - from, to - from), width: widthOf(last - first, to - from) });
  return node;
}
