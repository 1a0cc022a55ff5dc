// SPDX-License-Identifier: Apache-2.0
// Splits a pool into the layers of its chart, by line or by a label of its blocks.
import { bytesByMoment, highestOf, labelGroup, report, sharesOf, UNKNOWN_ORIGIN } from "page/data.js";
import { chosen } from "page/state.js";

const LAYERS = 9; // the style sheet has a colour for each
const BY_LINE = "line";
const NOT_FOR_STACKING = ["estimated"];

export function stackings(track) {
  return [BY_LINE, ...[...track.labelKeys].filter((key) => key !== BY_LINE && !NOT_FOR_STACKING.includes(key)).sort()];
}

export const chosenStacking = (track) => (track && stackings(track).includes(chosen("by")) ? chosen("by") : BY_LINE);

export const layerName = (origin, by) =>
  by === BY_LINE || origin === UNKNOWN_ORIGIN ? origin.line : labelGroup(by, origin.labels.get(by) ?? "") || `no ${by}`;

function layerOf(track, name, cohorts) {
  const bytes = bytesByMoment(track, cohorts);
  const [area, allocated] = cohorts.reduce(
    ([a, b], cohort) => [a + cohort.bytes * (cohort.to - cohort.from), b + cohort.bytes], [0, 0]);
  return { name, bytes, weight: highestOf(bytes) + area / bytes.length, lifetime: area / (allocated || 1) };
}

// Long-lived layers lie lowest, so that a leak's growth shows against a flat base.
function makeLayers(track, by) {
  const growing = report.groups.filter(({ topic, pool }) => topic === "growth" && pool === track.pool)
    .slice(0, LAYERS / 3).map(({ line }) => line);
  const all = sharesOf(track.cohorts, (origin) => [layerName(origin, by)])
    .map(({ name, items }) => ({ ...layerOf(track, name, items), items }))
    .sort((a, b) => growing.includes(b.name) - growing.includes(a.name) || b.weight - a.weight);
  // The first colour is red, so a layer that does not grow gets it last.
  const skipped = growing.includes(all[0]?.name) ? 0 : 1;
  const layers = all.slice(0, LAYERS).map((layer, at) => ({ ...layer, colour: `layer-${((at + skipped) % LAYERS) + 1}` }))
    .sort((a, b) => b.lifetime - a.lifetime);
  const rest = all.slice(LAYERS);
  if (rest.length)
    layers.push({ ...layerOf(track, `${rest.length} more`, rest.flatMap(({ items }) => items)), colour: "layer-rest" });
  let below = new Float64Array(track.moments.length);
  for (const layer of layers) {
    layer.names = layer.items ? [layer.name] : rest.map(({ name }) => name);
    below = layer.top = below.map((bytes, at) => bytes + layer.bytes[at]);
  }
  return layers;
}

let latest = {};

export function layersOf(track) {
  const by = chosenStacking(track);
  if (latest.track !== track || latest.by !== by) latest = { track, by, layers: makeLayers(track, by) };
  return latest.layers;
}

export const chosenLayer = (track) => track && layersOf(track).find(({ name }) => name === chosen("layer"));

// A value for each moment as a line: level while the moment is known to last, then straight on.
export const lineOf = (track, bytes) => ({
  xs: track.moments.flatMap(({ time, until }) => [time, until]),
  ys: [...bytes].flatMap((value) => [value, value]),
});
