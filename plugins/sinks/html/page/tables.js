// SPDX-License-Identifier: Apache-2.0
// The peak by line and by owner, and the ranks side by side.

function showSites(peak) {
  const row = (name, bytes) => shareRow(name, bytes, percentOf(bytes, peak.bytes));
  fill(byId("sites"),
    el("h3", {}, `By line: the ${bytesText(peak.bytes)} of ${peak.pool}`, peak.step && ` in step ${peak.step}`),
    peak.sites.map(({ site, bytes }) => row(site, bytes)),
    peak.other_sites && row(`${countText(peak.other_sites)} other sites`, peak.other_bytes));
}

function ownerTree(owners) {
  const root = { children: new Map() };
  for (const { owner, bytes } of owners) {
    let node = root;
    for (const name of owner.split("@")) {
      if (!node.children.has(name)) node.children.set(name, { name, bytes: 0, own: 0, children: new Map() });
      node = node.children.get(name);
      node.bytes += bytes;
    }
    node.own += bytes;
  }
  return root;
}

function ownerViews(parent, whole, depth) {
  const rest = parent.own && { name: "(in use, no finer owner)", bytes: parent.own, children: new Map() };
  return present([...parent.children.values(), rest]).sort((a, b) => b.bytes - a.bytes).map((node) => {
    const row = (element) => shareRow(node.name, node.bytes, percentOf(node.bytes, whole), { element, depth });
    if (!node.children.size) return row("div");
    return el("details", { open: depth < 2 ? "" : null }, row("summary"), ownerViews(node, whole, depth + 1));
  });
}

function showOwners(peak) {
  const sheet = report.owners.find((each) => sameDevice(each, peak));
  byId("owners").hidden = !sheet?.owners.length;
  fill(byId("owners"), sheet && [
    el("h3", {}, `By owner: all ${bytesText(sheet.bytes)} of ${sheet.device} at its peak`),
    ownerViews(ownerTree(sheet.owners), sheet.bytes, 0),
  ]);
}

function rankRow(comparison, row, highest, choose) {
  const odd = row.name === comparison.differs?.name;
  const gap = row.bytes - comparison.median_bytes;
  const number = (text, name = "") => el("td", { class: `number ${name}` }, text);
  const peak = report.peaks.find((each) => samePool(each, row));
  return el("tr", { class: odd ? "odd" : null },
    el("th", { scope: "row" }, peak ? link(row.name, () => choose(peak)) : row.name),
    number(bytesText(row.bytes)),
    el("td", {}, meter(row.bytes, highest)),
    number(gap ? `${gap > 0 ? "+" : "−"}${bytesText(Math.abs(gap))}` : "–", odd ? "differs" : "quiet"),
    row.site_bytes.map((bytes, column) => number(bytes ? bytesText(bytes) : "–", odd && !column ? "differs" : "")),
    number(bytesText(row.live_bytes)),
    number(countText(row.steps)));
}

function comparisonView(comparison, choose) {
  const head = (text, name = "number") => el("th", { scope: "col", class: name }, text);
  const isOdd = (row) => row.name === comparison.differs?.name;
  const rows = [...comparison.rows].sort((a, b) => isOdd(b) - isOdd(a));
  return [
    el("h3", {}, `${comparison.pool}: each ${comparison.unit} at `,
      comparison.step ? `the end of step ${comparison.step}` : "its peak", ", and what its largest lines hold then"),
    el("div", { class: "scroll" }, el("table", {},
      el("thead", {}, el("tr", {},
        head(comparison.unit, ""), head(comparison.step ? "holds" : "peak"), el("td"), head("from median"),
        comparison.sites.map((site) => head(el("span", { title: site }, site), "number site")), head("at the end"), head("steps"))),
      el("tbody", {}, rows.map((row) => rankRow(comparison, row, comparison.rows[0].bytes, choose))))),
  ];
}

function showRanks(choose) {
  byId("ranks").hidden = !report.ranks.length;
  byId("ranks").append(...present(report.ranks.map((comparison) => comparisonView(comparison, choose))));
}
