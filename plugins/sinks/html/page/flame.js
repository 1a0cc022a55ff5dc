// SPDX-License-Identifier: Apache-2.0
// A flame graph: callers above callees, each as wide as the bytes allocated beneath it.

const FLAME_ROW = 22;

// Folded, a library's frames give their callees to the nearest frame of the user's own.
function callTree(root, calls, folded) {
  const nodes = [];
  for (const call of calls) {
    const parent = nodes[call.caller] ?? root;
    if (folded && !call.own && !call.stackless) {
      nodes.push(parent);
      continue;
    }
    let node = parent.children.find((child) => child.frame === call.frame);
    if (!node) parent.children.push((node = { ...call, bytes: 0, parent, children: [] }));
    node.bytes += call.bytes;
    nodes.push(node);
  }
  return root;
}

class Flame {
  constructor(container, title, bytes, calls) {
    this.graph = el("div", { class: "flame", onkeydown: (event) => this.type(event) });
    this.readout = el("p", { class: "quiet" },
      "Callers lie above what they call, and width is bytes. Click a frame to zoom, or use the arrow keys.");
    const mixed = calls.some((call) => call.own) && calls.some((call) => !call.own && !call.stackless);
    const plant = (folded) => {
      this.root = callTree({ frame: title, bytes, children: [] }, calls, folded);
      this.zoom(this.root);
    };
    const unfold = el("input", { type: "checkbox", onchange: () => plant(!unfold.checked) });
    fill(container,
      mixed && el("label", { class: "bar" }, unfold, "Show the frames of libraries"),
      el("div", { class: "scroll" }, this.graph),
      this.readout);
    plant(mixed);
  }

  zoom(target) {
    this.nodes = new Map();
    this.depth = 0;
    const above = [];
    for (let node = target.parent; node; node = node.parent) above.unshift(node);
    above.forEach((node, depth) => this.place(node, depth, 0, 100));
    this.spread(target, above.length, 0, 100);
    fill(this.graph, [...this.nodes.keys()]);
    this.graph.style.height = `${(this.depth + 1) * FLAME_ROW}px`;
    target.button.tabIndex = 0;
  }

  spread(node, depth, left, width) {
    this.place(node, depth, left, width);
    for (const child of node.children.sort((a, b) => b.bytes - a.bytes)) {
      const share = (width * child.bytes) / node.bytes;
      this.spread(child, depth + 1, left, share);
      left += share;
    }
  }

  place(node, depth, left, width) {
    const share = percentOf(node.bytes, this.root.bytes).toFixed(1);
    const text = `${node.frame}: ${bytesText(node.bytes)}, ${share}%`;
    const tell = () => (this.readout.textContent = text);
    node.button = el("button", {
      type: "button", class: node.own ? "own" : null, tabindex: -1, title: text,
      style: { top: `${depth * FLAME_ROW}px`, left: `${left}%`, width: `${width}%` },
      onclick: () => this.zoomAndFocus(node), onfocus: tell, onpointerenter: tell,
    }, `${node.frame} · ${bytesText(node.bytes)}`);
    this.nodes.set(node.button, node);
    this.depth = Math.max(this.depth, depth);
  }

  zoomAndFocus(node) {
    this.zoom(node);
    node.button.focus();
  }

  type(event) {
    if (event.key === "Escape") this.zoomAndFocus(this.root);
    const node = this.nodes.get(event.target);
    if (!node || !event.key.startsWith("Arrow")) return;
    event.preventDefault();
    const shown = (nodes) => nodes.filter((other) => this.nodes.has(other.button));
    const siblings = shown(node.parent?.children ?? []);
    const next = {
      ArrowUp: node.parent,
      ArrowDown: shown(node.children)[0],
      ArrowLeft: siblings[siblings.indexOf(node) - 1],
      ArrowRight: siblings[siblings.indexOf(node) + 1],
    }[event.key];
    if (!next) return;
    node.button.tabIndex = -1;
    next.button.tabIndex = 0;
    next.button.focus();
  }
}

const stacklessCall = (frame, bytes) => ({ frame, bytes, caller: null, stackless: true });

function showPeakFlame(peak) {
  const calls = peak.calls?.length
    ? [...peak.calls, ...present([peak.stackless_bytes && stacklessCall("no stack", peak.stackless_bytes)])]
    : peak.sites.map(({ site, bytes }) => stacklessCall(site, bytes));
  new Flame(byId("peak-flame"), `the peak of ${peak.pool}`, peak.bytes, calls);
}

function showLeaks() {
  byId("leaks").hidden = !report.leaks.calls.length;
  new Flame(byId("leak-flame"), "all that leaks or grows", report.leaks.bytes, report.leaks.calls);
}
