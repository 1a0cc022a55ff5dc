// SPDX-License-Identifier: Apache-2.0
// One search for functions, files, labels and findings, with the bytes that they hold.
import { bytesByMoment, highestOf, largestFirst, liveAt, report, sharesOf, sumOf, trackOf } from "page/data.js";
import { byId, el, fill, firstAndMore, link, note } from "page/dom.js";
import { findingMatcher, matchingLabel, originMatcher, textMatcher } from "page/match.js";
import { shareRow } from "page/parts.js";
import { choose, chosen, watch } from "page/state.js";
import { bytesText, counted, percentOf, poolText, processText, rounded, splitPlace } from "page/text.js";
import { axisOf, goToPool, MOMENT_KEYS, momentChoice, PEAK_CHOICE, reportedAtPeak, selection } from "page/view.js";

const ROWS = 6;
const PATH_PARTS = 3;

// A function counts once for a block, however often it is in the stack.
function namesIn({ line, frames, labels }, matches) {
  const names = new Set();
  for (const { text, path } of frames) {
    const [name, place] = splitPlace(text);
    if (matches(name)) names.add(path ? `${name} (${path.split("/").at(-1)})` : name);
    else if (matches(path)) names.add(path.split("/").slice(-PATH_PARTS).join("/"));
    else if (matches(name + place)) names.add(text);
  }
  for (const [key, value] of labels) {
    const match = matchingLabel([key, value], matches);
    if (match) names.add(`${key}: ${match}`);
  }
  return names.size ? names : [line];
}

function highestView(track, isMatch, now) {
  const bytes = bytesByMoment(track, track.cohorts.filter(isMatch));
  const most = highestOf(bytes);
  return most > now && [" They hold the most, ", bytesText(most), ", ",
    link(`at ${axisOf(track).text(track.moments[bytes.indexOf(most)].time)}`,
      () => choose(momentChoice(track, bytes.indexOf(most)))), "."];
}

function chosenPoolView(isMatch) {
  const { peak, track, held, isPeak, since, time } = selection();
  const [found, whole] = [held.filter(isMatch), sumOf(held)];
  const matches = textMatcher();
  const when = isPeak ? "at its peak" : since === undefined ? `at ${axisOf(track).text(time)}` : "that outlives the range";
  return [
    el("p", { id: "search-bytes" }, "Matches hold ", el("b", {}, bytesText(sumOf(found))),
      `, ${rounded(percentOf(sumOf(found), whole), 0)}% of ${poolText(peak)} ${when}.`,
      track && highestView(track, isMatch, sumOf(found))),
    el("div", { id: "search-names" }, firstAndMore(sharesOf(found, (origin) => namesIn(origin, matches)), ROWS,
      ({ name, bytes }) => shareRow(name, bytes, whole))),
  ];
}

function otherPoolsView(isMatch) {
  const current = selection().peak;
  const pools = report.peaks.filter((peak) => peak !== current).map((peak) => {
    const track = trackOf(peak);
    return { peak, bytes: sumOf((track ? liveAt(track.cohorts, track.peak) : reportedAtPeak(peak)).filter(isMatch)) };
  }).filter(({ bytes }) => bytes).sort(largestFirst);
  return pools.length && el("div", { id: "search-pools" }, el("h3", {}, "At the peaks of other pools"),
    firstAndMore(pools, ROWS / 2, ({ peak, bytes }) =>
      el("p", {}, `${bytesText(bytes)} in `, link(`${poolText(peak)}, ${processText(peak)}`, () => goToPool(peak, PEAK_CHOICE)))));
}

function showResults() {
  const matches = originMatcher();
  const isMatch = ({ origin }) => matches(origin);
  if (byId("search").value !== (chosen("search") ?? "")) byId("search").value = chosen("search") ?? "";
  byId("results").hidden = !matches;
  if (!matches) return;
  const findings = report.groups.filter(findingMatcher()).length;
  const toFindings = () => {
    choose({ topic: null });
    byId("findings").scrollIntoView();
  };
  fill(byId("results"), el("h2", {}, `Search: ${chosen("search")}`),
    report.peaks.length && [chosenPoolView(isMatch), otherPoolsView(isMatch)],
    findings ? el("p", {}, link(counted(findings, "matching finding"), toFindings)) : note("No finding matches."));
}

export function showSearch() {
  const input = byId("search");
  input.addEventListener("input", () => {
    const first = !chosen("search");
    choose({ search: input.value }, { replace: !first });
    if (first) byId("results").scrollIntoView({ block: "nearest" });
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === input) return;
    event.preventDefault();
    input.focus();
  });
  watch([...MOMENT_KEYS, "search"], showResults);
}
