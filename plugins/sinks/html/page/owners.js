// SPDX-License-Identifier: Apache-2.0
// Owners as a tree. A name such as "PTA@model@weight" is a path in it.
import { largestFirst } from "page/data.js";
import { el, present } from "page/dom.js";
import { shareRow } from "page/parts.js";

function ownerTree(owners) {
  const root = { children: new Map() };
  for (const { name: path, bytes } of owners) {
    let node = root;
    for (const name of path.split("@")) {
      if (!node.children.has(name)) node.children.set(name, { name, bytes: 0, own: 0, children: new Map() });
      node = node.children.get(name);
      node.bytes += bytes;
    }
    node.own += bytes;
  }
  return root;
}

function childViews(parent, whole, depth) {
  const rest = parent.own && { name: "(in use, no finer owner)", bytes: parent.own, children: new Map() };
  return present([...parent.children.values(), rest]).sort(largestFirst).map((node) => {
    const row = (element) => shareRow(node.name, node.bytes, whole, { element, depth });
    if (!node.children.size) return row("div");
    return el("details", { open: depth < 2 ? "" : null }, row("summary"), childViews(node, whole, depth + 1));
  });
}

export const ownersView = (owners, whole) => childViews(ownerTree(owners), whole, 0);
