// SPDX-License-Identifier: Apache-2.0
// A pool's bytes over time in layers, and below it the device and the host.
import { bytesByMoment, report, samePool } from "page/data.js";
import { button, byId, el, fill, note, present } from "page/dom.js";
import { chosenLayer, layersOf, lineOf } from "page/layers.js";
import { marksOf, placeBand } from "page/marks.js";
import { originMatcher } from "page/match.js";
import { key, nameView } from "page/parts.js";
import { onWidth, plot, stairsOf } from "page/plot.js";
import { choose, chosen, watch } from "page/state.js";
import { bytesText, countText, shortName } from "page/text.js";
import {
  axisOf, chosenPeak, chosenTrack, chosenZoom, MOMENT_KEYS, momentChoice, nearestMoment, PEAK_CHOICE, POOL_KEYS,
  selection, spanText, timeAndStepText, timeWithin, zoomChoice,
} from "page/view.js";

const HEIGHT = 340;
const SIDE_HEIGHT = 110;
const COLUMN_WIDTH = 3; // pixels
const SHORTEST_DRAG = 5; // pixels

const selectedBand = el("div", { class: "band selected" });
const levelAt = (points, time) => points.findLast((point) => point.time <= time)?.last ?? 0;
const stairs = (track, points) =>
  stairsOf(points, track.moments.at(-1).until, chosenZoom(track), byId("chart").clientWidth / COLUMN_WIDTH);
const medianPeak = (peak) =>
  report.ranks.find((ranks) => !ranks.step && ranks.rows.some((row) => samePool(row, peak)));

function linesOf(track, span) {
  const picked = chosenLayer(track);
  const median = medianPeak(chosenPeak());
  const matches = originMatcher();
  const layers = layersOf(track).map((layer) =>
    ({ ...lineOf(track, layer.top), fill: !picked || layer === picked ? layer.colour : "library", stroke: picked && "card", width: 0.5 }));
  return present([
    layers.reverse(),
    { ...stairs(track, track.points), stroke: "quiet", width: 1 },
    { ...stairs(track, track.reserved), stroke: "reserved" },
    median && { xs: span, ys: span.map(() => median.median_bytes), stroke: "quiet", width: 1, dash: [4, 3] },
    matches && {
      ...lineOf(track, bytesByMoment(track, track.cohorts.filter(({ origin }) => matches(origin)))),
      stroke: "match", width: 3,
    },
  ]);
}

function tipText(track, index, time, layer) {
  const moment = track.moments[index];
  const shown = timeWithin(moment, time);
  return present([
    timeAndStepText(track, shown),
    `allocated ${bytesText(moment.bytes)}`,
    track.reserved.length && `reserved ${bytesText(levelAt(track.reserved, shown))}`,
    layer && `${bytesText(layer.bytes[index])}: ${shortName(layer.name)}`,
  ]).join("\n");
}

// A click picks a moment and the layer under it. A drag picks a range and zooms to it.
function followPointer(over, track, [from, to], top) {
  const [band, tip] = [el("div", { class: "band", hidden: "" }), el("div", { class: "tip", hidden: "" })];
  let pressed;
  const placeOf = ({ clientX, clientY }) => {
    const box = over.getBoundingClientRect();
    const x = Math.min(Math.max(clientX - box.left, 0), box.width);
    const time = Math.round(from + (x / box.width) * (to - from));
    const index = nearestMoment(track, time);
    const bytes = ((box.bottom - clientY) / box.height) * top;
    return { x, time, index, width: box.width, layer: layersOf(track).find((layer) => layer.top[index] > bytes) };
  };
  over.append(band, tip);
  over.onpointerdown = (event) => {
    if (event.button) return;
    pressed = placeOf(event);
    over.setPointerCapture(event.pointerId);
  };
  over.onpointermove = (event) => {
    const { x, time, index, width, layer } = placeOf(event);
    placeBand(band, [from, to], (pressed ?? { time }).time, time);
    Object.assign(tip, { hidden: false, textContent: tipText(track, index, time, layer) });
    tip.style.left = `${Math.max(x > width / 2 ? x - tip.offsetWidth - 10 : Math.min(x + 10, width - tip.offsetWidth), -60)}px`;
  };
  over.onpointerleave = over.onpointercancel = () => {
    band.hidden = tip.hidden = true;
    pressed = undefined;
  };
  over.onpointerup = (event) => {
    const [start, end] = [pressed, placeOf(event)];
    pressed = undefined;
    if (!start) return;
    const range = [start.time, end.time].sort((a, b) => a - b);
    choose(Math.abs(end.x - start.x) >= SHORTEST_DRAG
      ? { ...PEAK_CHOICE, ...zoomChoice(track, ...range), range: spanText(range) }
      : { ...momentChoice(track, end.index, end.time), layer: end.layer?.name });
  };
}

function sideCurves(track) {
  const use = track.deviceUse;
  const size = use?.total_bytes ? ` (${bytesText(use.total_bytes)})` : "";
  return [
    { id: "device-chart", points: use?.points, title: `What all traced processes take of ${track.device}${size}` },
    { id: "host-chart", points: track.resident, title: "The resident memory of this process on the host" },
  ];
}

function drawSide(track, { id, points }, span) {
  byId(id).hidden = !points?.length;
  if (byId(id).hidden) return;
  const lines = [{ ...stairs(track, points), stroke: "accent", fill: "accent-soft" }];
  const { over } = plot(byId(id).lastElementChild, { lines, span, height: SIDE_HEIGHT, axis: axisOf(track) });
  over.append(el("div", { class: "band selected" }));
}

function draw() {
  const track = chosenTrack();
  byId("plots").hidden = !track;
  byId("no-chart").hidden = Boolean(track);
  if (!track) return;
  const span = chosenZoom(track);
  const { over, top } =
    plot(byId("chart"), { lines: linesOf(track, span), span, height: HEIGHT, axis: axisOf(track), top: 40 });
  over.append(...present(marksOf(track, span, top, byId("chart").clientWidth)), selectedBand);
  followPointer(over, track, span, top);
  for (const curve of sideCurves(track)) drawSide(track, curve, span);
  showValues();
}

function layerKey(layer, index) {
  const picked = layer.name === chosen("layer");
  return button(layer.name,
    { class: "layer", "aria-pressed": picked, onclick: () => choose({ layer: picked ? null : layer.name, frame: null }) },
    el("i", { style: { background: `var(--${layer.colour})` } }),
    nameView(layer.name),
    el("span", { class: "amount" }, bytesText(layer.bytes[index] ?? 0)));
}

// The values at the chosen moment are text, so they can be read without a mouse.
function showValues() {
  const { peak, track, index, time, since, isPeak } = selection();
  if (!track) return;
  const median = medianPeak(peak);
  const about = track.sampled ? "about " : "";
  for (const band of byId("plots").querySelectorAll(".selected")) placeBand(band, chosenZoom(track), since ?? time, time);
  fill(byId("values"),
    el("b", {}, `${isPeak ? "The peak, at" : "At"} ${timeAndStepText(track, time)}`),
    key("allocated", `allocated ${about}${bytesText(track.moments[index]?.bytes ?? 0)}`),
    track.reserved.length && key("reserved", `reserved ${bytesText(levelAt(track.reserved, time))}`),
    median && key("peer", `median peak of all ${median.unit}s`),
    originMatcher() && key("match", "matches the search"));
  fill(byId("legend"), layersOf(track).map((layer) => layerKey(layer, index)).reverse());
  for (const { id, points, title } of sideCurves(track))
    if (points?.length) fill(byId(id).firstElementChild, title, ": ", el("b", {}, `${bytesText(levelAt(points, time))} then`));
  fill(byId("thinned"), track.moments.length < track.events &&
    note(`The layers are drawn through ${countText(track.moments.length)} of this pool's ${countText(track.events)} events: `,
      "the highest of each interval, and those before a pause. The thin line shows the total in more detail."));
}

export function showChart() {
  watch([...POOL_KEYS, "zoom", "by", "layer", "search"], draw);
  addEventListener("themechange", draw);
  watch(MOMENT_KEYS, showValues);
  onWidth(byId("time"), draw);
}
