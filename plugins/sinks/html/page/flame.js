// SPDX-License-Identifier: Apache-2.0
// A flame graph: callers above callees, each as wide as the bytes allocated beneath it.
import { largestFirst, sumOf } from "page/data.js";
import { button, el, fill, link, note } from "page/dom.js";
import { textMatcher } from "page/match.js";
import { nameView } from "page/parts.js";
import { choose, chosen } from "page/state.js";
import { bytesText, percentOf } from "page/text.js";

const ROW_HEIGHT = 22;
const NARROWEST = 0.3; // percent of the width
const NARROWEST_NAMED = 2; // no letter of a narrower frame could be read, and there may be thousands

// Folded, a stack keeps only the user's own frames, if it has any.
function pathOf({ line, frames }, folded) {
  const own = frames.filter((frame) => frame.own);
  return frames.length ? [...(folded && own.length ? own : frames)].reverse() : [{ text: line }];
}

function callTree(title, held, folded) {
  const root = { text: title, bytes: sumOf(held), children: [], byText: new Map(), id: "0" };
  for (const { origin, bytes } of held) {
    let node = root;
    for (const frame of pathOf(origin, folded)) {
      if (!node.byText.has(frame.text))
        node.byText.set(frame.text, { ...frame, bytes: 0, parent: node, children: [], byText: new Map() });
      node = node.byText.get(frame.text);
      node.bytes += bytes;
    }
  }
  // Numbered in a fixed order, so that the address can name a frame.
  const nodes = [root];
  for (const node of nodes) {
    node.children = [...node.byText.values()].sort(largestFirst);
    for (const child of node.children) child.id = String(nodes.push(child) - 1);
  }
  return nodes;
}

function layOut(target) {
  const boxes = [];
  const above = [];
  for (let node = target.parent; node; node = node.parent) above.unshift(node);
  above.forEach((node, depth) => boxes.push({ node, depth, left: 0, width: 100, above: true }));
  const spread = (node, depth, left) => {
    const width = percentOf(node.bytes, target.bytes);
    if (width < NARROWEST) return left;
    boxes.push({ node, depth, left, width });
    node.children.reduce((at, child) => spread(child, depth + 1, at), left);
    return left + width;
  };
  spread(target, above.length, 0);
  return boxes;
}

function moveFocus(event, node, buttons) {
  const shown = (nodes) => nodes.filter((other) => buttons.has(other));
  const siblings = shown(node.parent?.children ?? []);
  const next = {
    ArrowUp: node.parent,
    ArrowDown: shown(node.children)[0],
    ArrowLeft: siblings[siblings.indexOf(node) - 1],
    ArrowRight: siblings[siblings.indexOf(node) + 1],
  }[event.key];
  if (event.key.startsWith("Arrow")) event.preventDefault();
  buttons.get(next)?.focus();
}

function foldingSwitch(held, zoomKey) {
  const mixed = held.some(({ origin: { frames } }) => frames.some(({ own }) => own) && frames.some(({ own }) => !own));
  const onchange = ({ target }) => choose({ libraries: target.checked ? 1 : null, [zoomKey]: null });
  return mixed && el("label", {},
    el("input", { type: "checkbox", "data-key": "libraries", autocomplete: "off", checked: chosen("libraries"), onchange }),
    " Show the frames of libraries, native ones too");
}

// `zoomKey` names the part of the address that holds the zoom.
export function showFlame(container, title, held, zoomKey) {
  const nodes = callTree(title, held, !chosen("libraries"));
  const [root, target] = [nodes[0], nodes[Number(chosen(zoomKey))] ?? nodes[0]];
  const matches = textMatcher();
  const readout = note("Callers are above what they call. The width shows the bytes. Click a frame to zoom, or use the arrow keys.");
  const zoom = (node) => choose({ [zoomKey]: node === root ? null : node.id });
  const boxes = layOut(target);
  const buttons = new Map();
  for (const { node, depth, left, width, above } of boxes) {
    const text = `${node.text}: ${bytesText(node.bytes)}, ${percentOf(node.bytes, root.bytes).toFixed(1)}%`;
    const tell = () => (readout.textContent = text);
    const matched = node !== root && (matches?.(node.text) || matches?.(node.path));
    buttons.set(node, button(node.id, {
      class: [node.own ? "own" : "", above ? "above" : "", matched ? "match" : ""].join(" "),
      tabindex: node === target ? 0 : -1,
      "aria-label": text,
      style: { top: `${depth * ROW_HEIGHT}px`, left: `${left}%`, width: `${width}%` },
      onclick: () => zoom(node), onfocus: tell, onpointerenter: tell,
      onkeydown: (event) => (event.key === "Escape" ? zoom(root) : moveFocus(event, node, buttons)),
    }, width >= NARROWEST_NAMED && nameView(node.text, ` · ${bytesText(node.bytes)}`)));
  }
  const rows = boxes.reduce((most, { depth }) => Math.max(most, depth + 1), 0);
  fill(container,
    el("div", { class: "bar" }, foldingSwitch(held, zoomKey), target !== root && link("Back to the whole graph", () => zoom(root))),
    el("div", { class: "scroll" },
      el("div", { class: "flame", style: { height: `${rows * ROW_HEIGHT}px` } }, [...buttons.values()])),
    readout);
}
