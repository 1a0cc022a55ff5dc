// SPDX-License-Identifier: Apache-2.0
// The report, and the history that data.c wrote.
import { byId } from "page/dom.js";

// Unicode's direction controls are replaced, or a name could reverse the text that follows it.
const dataOf = (id) => JSON.parse(byId(id).textContent.replace(/[\u202a-\u202e\u2066-\u2069]/g, "?"));
export const report = dataOf("report-data");
const history = dataOf("history-data");

export const sameDevice = (a, b) => a.process === b.process && (a.device ?? "") === (b.device ?? "");
export const samePool = (a, b) => sameDevice(a, b) && a.pool === b.pool;
export const peakOf = (item) => report.peaks.find((peak) => samePool(peak, item));
export const sumOf = (items) => items.reduce((sum, { bytes }) => sum + bytes, 0);
export const largestFirst = (a, b) => b.bytes - a.bytes;

export const frames = history.frames.map(([text, path, own]) => ({ text, path, own }));

function framesOf(stack) {
  const list = [];
  for (; stack; stack = history.stacks[stack - 1][0]) list.push(frames[history.stacks[stack - 1][1] - 1]);
  return list;
}

// Only the few blocks that were searched for have these, so their bytes say nothing of a holder.
const HOLDER_LABEL = /^(holder(_name|_type|_scope|_owner|_via)?|stored_at)$/;

// An origin is what blocks are told apart by: a line, its frames (innermost first) and labels.
export const originOf = (line, stack = [], labels = []) =>
  ({ line, frames: stack, labels: new Map(labels.filter(([key]) => !HOLDER_LABEL.test(key))) });

// A module as the digest names it: without the model's class, and with its layers as one.
export const labelGroup = (key, value) =>
  key === "nn_module" ? value.replace(/\.\d+(?=\.|$)/g, ".*").replace(/^[^.#]+\.(?!\*)/, "") : value;
export const UNKNOWN_ORIGIN = originOf("small lines that the page does not tell apart");
const origins = [UNKNOWN_ORIGIN];

function originAt(number) {
  if (!origins[number]) {
    const [line, stack, labels] = history.origins[number - 1];
    origins[number] = line
      ? originOf(history.lines[line - 1], framesOf(stack), history.labels[labels - 1])
      : UNKNOWN_ORIGIN;
  }
  return origins[number];
}

// A point has the extremes and the last value of an interval.
const curveOf = (points) => points.map(([time, low, high = low, last = low]) => ({ time, low, high, last }));

// A cohort or block is live at the moments `from` up to, but not including, `to`.
const lifetimeOf = ([address, bytes, begin, duration, freed, origin = 0, from, to]) =>
  ({ address, bytes, begin, end: begin + duration, freed, origin: originAt(origin), from, to });

function decode(track, peak) {
  const process = history.processes.find((each) => each.process === track.process);
  const device = history.devices.find((each) => each.host === peak.host && each.device === track.device);
  const moments = track.moments.map(([time, duration, bytes]) => ({ time, until: time + duration, bytes }));
  const cohorts = track.cohorts.map(([origin, from, to, bytes]) => ({ origin: originAt(origin), from, to, bytes }));
  return {
    ...track,
    moments,
    peak: moments.reduce((best, { bytes }, at) => (bytes > moments[best].bytes ? at : best), 0),
    points: curveOf(track.points),
    reserved: curveOf(track.reserved),
    cohorts,
    labelKeys: new Set([...new Set(cohorts.map(({ origin }) => origin))].flatMap(({ labels }) => [...labels.keys()])),
    blocks: track.blocks.map(lifetimeOf),
    segments: track.segments.map(lifetimeOf),
    steps: process,
    refusals: process.refusals.filter(([, , name]) => name === track.device).map(([time, bytes]) => ({ time, bytes })),
    resident: curveOf(process.resident),
    deviceUse: device && { ...device, points: curveOf(device.points) },
  };
}

const tracks = new Map();

// The history of one of `report.peaks`, if the page has it.
export function trackOf(peak) {
  if (!tracks.has(peak)) {
    const track = history.tracks.find((each) => samePool(each, peak));
    tracks.set(peak, track && decode(track, peak));
  }
  return tracks.get(peak);
}

export const liveAt = (items, moment) => items.filter(({ from, to }) => from <= moment && moment < to);

// Adds up the items under each of the keys that `keysOf` gives their origin. The largest come first.
export function sharesOf(items, keysOf) {
  const shares = new Map();
  for (const item of items)
    for (const name of keysOf(item.origin)) {
      if (!shares.has(name)) shares.set(name, { name, bytes: 0, items: [] });
      shares.get(name).bytes += item.bytes;
      shares.get(name).items.push(item);
    }
  return [...shares.values()].sort(largestFirst);
}

// What the cohorts hold together at each moment.
export function bytesByMoment(track, cohorts) {
  const bytes = new Float64Array(track.moments.length + 1);
  for (const cohort of cohorts) {
    bytes[cohort.from] += cohort.bytes;
    bytes[cohort.to] -= cohort.bytes;
  }
  for (let at = 1; at < bytes.length; at++) bytes[at] += bytes[at - 1];
  return bytes.subarray(0, -1);
}

export const highestOf = (values) => values.reduce((most, value) => Math.max(most, value), 0);
export const hasRank = (finding, rank) => finding.ranks.some(([first, last]) => first <= rank && rank <= last);
