// SPDX-License-Identifier: Apache-2.0
// The small views that several sections use.
import { sumOf } from "page/data.js";
import { el } from "page/dom.js";
import { bytesText, countText, percentOf, rounded, shortName, splitPlace, widthOf } from "page/text.js";

const SEGMENT_ROWS = 8;

// No line breaks inside an amount, or after the dashes of a flag.
const withAmountsWhole = (text) =>
  text.split(/(\d[\d.]* (?:[KMGT]iB|B|s|min|h)\b|--[a-z-]+)/).map((part, at) =>
    at % 2 ? el("span", { class: "amount" }, part) : part);

// A sentence in which the user's frame stands out.
export function withLead(text, lead) {
  const at = lead ? text.indexOf(lead) : -1;
  if (at < 0) return withAmountsWhole(text);
  const [before, after] = [text.slice(0, at), text.slice(at + lead.length)];
  return [withAmountsWhole(before), el("code", { title: lead }, shortName(lead)), withAmountsWhole(after)];
}

// Where room is short, the function's name is cut, and its file and line stay.
export function nameView(name, ...after) {
  const [head, place] = splitPlace(shortName(name));
  return el("code", { class: "name", title: name }, el("span", {}, head), el("span", {}, place, after));
}

export const stackView = (stack, lead) =>
  el("ol", { class: "stack" }, stack.map((frame) =>
    el("li", { class: frame === lead ? "lead" : null, title: frame }, shortName(frame))));

export const originView = ({ frames, labels }) => [
  stackView(frames.map(({ text }) => text), frames.find(({ own }) => own)?.text),
  factsView([...labels]),
];

export const factsView = (rows) =>
  el("dl", {}, rows.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));

export const key = (name, text) => el("span", { class: `key ${name}` }, text);

export const meter = (part, whole) =>
  el("span", { class: "meter" }, el("span", { style: { width: widthOf(part, whole) } }));

export function shareRow(name, bytes, whole, { element = "div", depth = 0, percent = percentOf(bytes, whole) } = {}) {
  const label = nameView(name);
  label.style.paddingLeft = `${depth * 16}px`;
  return el(element, { class: "share" },
    el("span", { title: `${countText(bytes)} bytes` }, bytesText(bytes)),
    el("span", { class: "quiet" }, `${rounded(percent, 0)}%`),
    meter(percent, 100),
    label);
}

// The bytes of one row of a map of segments. The largest fits in a row, and all in about SEGMENT_ROWS.
export const segmentScale = (segments) => Math.max(sumOf(segments) / SEGMENT_ROWS, ...segments.map(({ bytes }) => bytes));

// `used` lists an offset, a size and perhaps a title for each span.
export function segmentView({ bytes, used }, scale, title) {
  return el("div", { class: "segment", role: "img", title, style: { width: widthOf(bytes, scale) } },
    used.map(([offset, size, text]) =>
      el("span", { title: text, style: { left: widthOf(offset, bytes), width: widthOf(size, bytes) } })));
}
