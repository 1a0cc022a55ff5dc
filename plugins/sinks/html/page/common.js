// SPDX-License-Identifier: Apache-2.0
// The data, and the small parts that every section uses. Text only ever enters as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
// A name must not turn the rest of its sentence around.
const dataOf = (id) => JSON.parse(byId(id).textContent.replace(/[\u202a-\u202e\u2066-\u2069]/g, "?"));
const report = dataOf("report-data");
const series = dataOf("series-data");

// Keys that start with "on" are listeners, and `style` is an object. Empty values are left out.
function furnish(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(node.style, value);
    else if (value !== undefined && value !== null) node.setAttribute(key, value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child);
const fill = (node, ...children) => node.replaceChildren(...present(children));
const el = (tag, attributes = {}, ...children) =>
  furnish(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const link = (text, onclick) => el("button", { type: "button", class: "link", onclick }, text);
const tag = (text) => text && el("span", { class: "tag" }, text);
const key = (name, text) => el("span", { class: `key ${name}` }, text);

// Ties go to the even digit, as in the sentences that come from printf().
const ROUNDERS = [0, 1].map((digits) => new Intl.NumberFormat("en-US", {
  minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven", useGrouping: false,
}));
const rounded = (value, digits) => ROUNDERS[digits].format(value);

function bytesText(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${rounded(bytes, Number.isInteger(bytes) ? 0 : 1)} ${units[unit]}`;
}

const countText = (count) => count.toLocaleString("en-US");
const percentOf = (part, whole) => (whole ? (100 * part) / whole : 0);
const widthOf = (part, whole) => `${percentOf(part, whole)}%`;
const processText = (item) =>
  Number.isInteger(item.rank) ? `rank ${item.rank}, pid ${item.pid}` : `pid ${item.pid}`;
const sameDevice = (a, b) => a.process === b.process && (a.device ?? "") === (b.device ?? "");
const samePool = (a, b) => sameDevice(a, b) && a.pool === b.pool;

// No line breaks inside an amount, or after the dashes of a flag.
const withAmountsWhole = (text) =>
  text.split(/(\d[\d.]* (?:[KMGT]iB|B|s|min|h)\b|--[a-z-]+)/).map((part, at) =>
    at % 2 ? el("span", { class: "amount" }, part) : part);

// A sentence in which the user's frame stands out.
function withLead(text, lead) {
  const at = lead ? text.indexOf(lead) : -1;
  if (at < 0) return withAmountsWhole(text);
  const [before, after] = [text.slice(0, at), text.slice(at + lead.length)];
  return [withAmountsWhole(before), el("code", {}, lead), withAmountsWhole(after)];
}

const stackView = (stack, lead) =>
  el("ol", { class: "stack" }, stack.map((frame) => el("li", { class: frame === lead ? "lead" : null }, frame)));

const meter = (part, whole) =>
  el("span", { class: "meter" }, el("span", { style: { width: widthOf(part, whole) } }));

function shareRow(name, bytes, percent, { element = "div", depth = 0 } = {}) {
  return el(element, { class: "share" },
    el("span", { title: `${countText(bytes)} bytes` }, bytesText(bytes)),
    el("span", { class: "quiet" }, `${rounded(percent, 0)}%`),
    meter(percent, 100),
    el("code", { class: "name", title: name, style: { paddingLeft: `${depth * 16}px` } }, name));
}
