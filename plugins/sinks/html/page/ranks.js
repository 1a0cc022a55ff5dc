// SPDX-License-Identifier: Apache-2.0
// The ranks side by side.
import { peakOf, report } from "page/data.js";
import { byId, el, link, present } from "page/dom.js";
import { meter } from "page/parts.js";
import { bytesText, countText, shortName } from "page/text.js";
import { goToPool } from "page/view.js";

const ROWS = 64; // laying out a long table is slow

const isOutlier = (comparison, row) => row.name === comparison.differs?.name;

function rankRow(comparison, row) {
  const odd = isOutlier(comparison, row);
  const gap = row.bytes - comparison.median_bytes;
  const number = (text, name = "") => el("td", { class: `number ${name}` }, text);
  const peak = peakOf(row);
  return el("tr", { class: odd ? "odd" : null },
    el("th", { scope: "row" }, peak ? link(row.name, () => goToPool(peak)) : row.name),
    number(bytesText(row.bytes)),
    el("td", {}, meter(row.bytes, comparison.rows[0].bytes)),
    number(gap ? `${gap > 0 ? "+" : "−"}${bytesText(Math.abs(gap))}` : "–", odd ? "differs" : "quiet"),
    row.site_bytes.map((bytes, column) => number(bytes ? bytesText(bytes) : "–", odd && !column ? "differs" : "")),
    number(bytesText(row.live_bytes)),
    number(countText(row.steps)));
}

function comparisonView(comparison) {
  const head = (text, name = "number") => el("th", { scope: "col", class: name }, text);
  const rows = [...comparison.rows].sort((a, b) => isOutlier(comparison, b) - isOutlier(comparison, a));
  const body = el("tbody", {}, rows.slice(0, ROWS).map((row) => rankRow(comparison, row)));
  const showRest = ({ target }) => {
    body.append(...rows.slice(ROWS).map((row) => rankRow(comparison, row)));
    target.remove();
  };
  return [
    el("h3", {}, `${comparison.pool}: each ${comparison.unit} at `,
      comparison.step ? `the end of step ${comparison.step}` : "its peak", ", and what its largest lines hold then"),
    el("div", { class: "scroll" }, el("table", {},
      el("thead", {}, el("tr", {},
        head(comparison.unit, ""), head(comparison.step ? "holds" : "peak"), el("td"), head("from median"),
        comparison.sites.map((site) => head(el("span", { title: site }, shortName(site)), "number site")),
        head("at the end"), head("steps"))),
      body)),
    rows.length > ROWS && link(`${rows.length - ROWS} more`, showRest),
  ];
}

export function showRanks() {
  byId("ranks").hidden = !report.ranks.length;
  byId("ranks").append(...present(report.ranks.map(comparisonView)));
}
