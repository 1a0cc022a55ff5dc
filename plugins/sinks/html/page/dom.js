// SPDX-License-Identifier: Apache-2.0
// Makes elements. Text only ever enters as text nodes.

export const byId = (id) => document.getElementById(id);
export const present = (children) => children.flat(Infinity).filter((child) => child);

// Keys that start with "on" are listeners, and `style` is an object. Empty values are left out.
export function el(name, attributes = {}, ...children) {
  const node = document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(node.style, value);
    else if (value !== undefined && value !== null) node.setAttribute(key, value);
  }
  node.append(...present(children));
  return node;
}

// The focus moves to the new element with the same `data-key`, so that the keys go on working.
export function fill(node, ...children) {
  const focused = node.contains(document.activeElement) ? document.activeElement : null;
  node.replaceChildren(...present(children));
  if (!focused || focused === node) return;
  const same = [...node.querySelectorAll("[data-key]")].find((each) => each.dataset.key === focused.dataset.key);
  (same ?? node.closest("[tabindex]"))?.focus({ preventScroll: true });
}

export const button = (key, attributes, ...children) =>
  el("button", { type: "button", "data-key": key, ...attributes }, children);
export const link = (text, onclick) => button(text, { class: "link", onclick }, text);
export const tag = (text) => text && el("span", { class: "tag" }, text);
export const note = (...children) => el("p", { class: "quiet" }, children);

// Its content is made when it is first opened.
export function disclosure(attributes, summary, content) {
  const body = el("div");
  return el("details", { ...attributes, ontoggle: () => body.hasChildNodes() || fill(body, content()) }, summary, body);
}

// The first `count` items, and the others on request.
export function firstAndMore(items, count, view) {
  const rest = items.slice(count);
  return [
    items.slice(0, count).map((item) => view(item)),
    rest.length && disclosure({ class: "more" }, el("summary", {}, `${rest.length} more`),
      () => firstAndMore(rest, 10 * count, view)),
  ];
}
