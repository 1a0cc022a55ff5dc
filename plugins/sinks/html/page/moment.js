// SPDX-License-Identifier: Apache-2.0
// What was live at the chosen moment, or outlived the chosen range.
import { report, sameDevice, sharesOf, sumOf, UNKNOWN_ORIGIN } from "page/data.js";
import { byId, disclosure, el, fill, firstAndMore, link, note } from "page/dom.js";
import { findingLink } from "page/findings.js";
import { showFlame } from "page/flame.js";
import { chosenLayer, chosenStacking, layerName, stackings } from "page/layers.js";
import { ownersView } from "page/owners.js";
import { originView, shareRow, withLead } from "page/parts.js";
import { segmentsView } from "page/segments.js";
import { choose, watch } from "page/state.js";
import { bytesText, poolText, processText, secondsText, shortName } from "page/text.js";
import { axisOf, MOMENT_KEYS, PEAK_CHOICE, reportedAtPeak, selection, stepText } from "page/view.js";

const ROWS = 12;

// The selection, narrowed to the chosen layer.
function narrowed() {
  const all = selection();
  const [layer, by] = [chosenLayer(all.track), chosenStacking(all.track)];
  const names = new Set(layer?.names);
  return layer ? { ...all, layer, held: all.held.filter(({ origin }) => names.has(layerName(origin, by))) } : all;
}

function titleOf({ track, isPeak, time, since }) {
  if (isPeak) return "What holds the peak";
  const { text } = axisOf(track);
  return since === undefined ? `What was live at ${text(time)}`
    : `What was allocated from ${text(since)} to ${text(time)} and outlived that`;
}

function introView({ peak, track, layer, held, time, isPeak }) {
  const about = layer ? report.groups.filter(({ line, pool, severity }) =>
    line === layer.name && pool === peak.pool && severity !== "info") : [];
  return [
    el("div", { class: "bar" },
      el("span", {}, `${poolText(peak)}, ${processText(peak)}: `, el("b", {}, track?.sampled ? "about " : "", bytesText(sumOf(held))),
        track && ` ${stepText(track, time)}`.trimEnd(), layer && [", counting only ", el("code", {}, shortName(layer.name))]),
      layer && link("Show all layers", () => choose({ layer: null, frame: null })),
      !isPeak && link("Back to the peak", () => choose(PEAK_CHOICE))),
    about.map((finding) => el("p", {}, withLead(finding.message, finding.line), " ", findingLink(finding))),
  ];
}

function lineRow({ name, bytes, items }, whole) {
  const [largest, ...others] = sharesOf(items, (origin) => [origin]);
  if (!largest.name.frames.length) return shareRow(name, bytes, whole);
  return disclosure({}, shareRow(name, bytes, whole, { element: "summary" }), () => [
    others.length && note(`The largest of ${others.length + 1} stacks and labels holds ${bytesText(largest.bytes)}:`),
    originView(largest.name),
  ]);
}

function linesView({ peak, isPeak, layer, held }) {
  const lacksOrigins = isPeak && !layer && held.some(({ origin }) => origin === UNKNOWN_ORIGIN);
  const lines = sharesOf(lacksOrigins ? reportedAtPeak(peak) : held, ({ line }) => [line]);
  return [el("h3", {}, "By line"), firstAndMore(lines, ROWS, (line) => lineRow(line, sumOf(held)))];
}

function labelsView({ peak, track, isPeak, layer, held }) {
  // A sampled pool is left out of its device's owners.
  const breakdown = isPeak && !layer && !track?.sampled && report.owners.find((each) => sameDevice(each, peak));
  const wholeDevice = breakdown?.owners?.length && [
    el("h3", {}, `By owner: all ${bytesText(breakdown.bytes)} of ${breakdown.device} at its peak`),
    ownersView(breakdown.owners.map(({ owner, bytes }) => ({ name: owner, bytes })), breakdown.bytes),
  ];
  const views = (track ? stackings(track).slice(1) : []).filter((by) => by === "owner" ? !wholeDevice : by === chosenStacking(track))
    .map((by) => {
      const shares = sharesOf(held, (origin) => [layerName(origin, by)]);
      return [el("h3", {}, `By ${by}`), by === "owner" ? ownersView(shares, sumOf(held))
        : firstAndMore(shares, ROWS, ({ name, bytes }) => shareRow(name, bytes, sumOf(held)))];
    });
  return [wholeDevice, views];
}

function commandView({ track, time }) {
  return track && note(
    track.moments.length < track.events ? "The page has only some moments of this pool. " : "",
    "For the full report of any moment, run this in the run's folder, or name the replayed file instead of the dot: ",
    el("code", {}, `memscope replay --at ${secondsText(time)}s .`));
}

function showTables() {
  const picked = narrowed();
  fill(byId("moment-title"), titleOf(picked));
  fill(byId("moment-intro"), introView(picked));
  fill(byId("sites"), linesView(picked));
  fill(byId("owners"), labelsView(picked));
  fill(byId("segments"), picked.track && segmentsView(picked));
  fill(byId("at-command"), commandView(picked));
}

export function showMoment() {
  const keys = [...MOMENT_KEYS, "by", "layer"];
  watch([...keys, "zoom"], showTables);
  watch([...keys, "frame", "libraries", "search"], () => {
    const { peak, held, isPeak, layer } = narrowed();
    showFlame(byId("peak-flame"), layer ? "the chosen layer" : isPeak ? `the peak of ${peak.pool}` : peak.pool, held, "frame");
  });
}
