// SPDX-License-Identifier: Apache-2.0
// What the address means: a pool, the time in view, and a moment or a range in it.
import { liveAt, originOf, report, trackOf } from "page/data.js";
import { byId } from "page/dom.js";
import { choose, chosen } from "page/state.js";
import { countText, secondsText, timeAxis } from "page/text.js";

export const POOL_KEYS = ["process", "pool", "device"];
export const MOMENT_KEYS = [...POOL_KEYS, "at", "earlier", "range"];
const NARROWEST_SPAN = 2000; // ns
const TICK_SPACING = 120; // pixels

// The first pool of a process is its most important.
export function chosenPeak() {
  const ofProcess = report.peaks.filter((peak) => String(peak.process) === chosen("process"));
  const candidates = ofProcess.length ? ofProcess : report.peaks;
  const alike = candidates.filter((peak) => peak.pool === (chosen("pool") ?? report.peaks[0].pool));
  return alike.find((peak) => peak.device === chosen("device")) ?? alike[0] ?? candidates[0];
}

export const chosenTrack = () => trackOf(chosenPeak());
export const poolChoice = ({ process, pool, device }) => ({ process, pool, device, frame: null });

// Chooses a pool from elsewhere on the page, and brings its chart into view.
export function goToPool(peak, changes = {}) {
  choose({ ...poolChoice(peak), ...changes });
  byId("time").scrollIntoView();
}

function timesOf(key) {
  const times = (chosen(key) ?? "").split("-").map((text) => Math.round(parseFloat(text) * 1e9));
  return times.every(Number.isFinite) ? times : [];
}

export const spanText = (span) => span.map((time) => secondsText(Math.max(time, 0))).join("-");

function wholeSpan(track) {
  const last = track.moments.at(-1);
  // A pool that has become empty has nothing to show while its process shuts down.
  const [start, end] = [track.moments[0].time, Math.max(last.bytes ? last.until : last.time, track.refusals.at(-1)?.time ?? 0)];
  const margin = Math.max((end - start) / 100, NARROWEST_SPAN);
  return [start - margin, end + margin];
}

export function chosenZoom(track) {
  const [from, to] = timesOf("zoom");
  return to > from ? [from, Math.max(to, from + NARROWEST_SPAN)] : wholeSpan(track);
}

export function zoomChoice(track, from, to) {
  const [start, end] = wholeSpan(track);
  const span = Math.max(to - from, NARROWEST_SPAN);
  const first = Math.min(Math.max(from, start), end - span);
  return { zoom: span >= end - start ? null : spanText([first, first + span]) };
}

export const axisOf = (track) => timeAxis(chosenZoom(track), Math.max(byId("time").clientWidth / TICK_SPACING, 3));
export const momentBefore = (track, time) => track.moments.findLastIndex((moment) => moment.time <= time);

export function nearestMoment(track, time) {
  const before = momentBefore(track, time);
  const next = track.moments[before + 1];
  return before < 0 || (next && next.time - time < time - track.moments[before].until) ? before + 1 : before;
}

// Where the page lacks the time that was asked for, it names the time that it has.
export const timeWithin = (moment, time) => (!moment || (time >= moment.time && time <= moment.until) ? time : moment.time);

export const PEAK_CHOICE = { at: null, earlier: null, range: null, frame: null };

// Moments may share a time, and `earlier` counts back from the last of them.
export function momentChoice(track, index, time = track.moments[index].time) {
  const moment = track.moments[index];
  const at = time > moment.time && time < moment.until ? time : moment.time;
  return { ...PEAK_CHOICE, at: secondsText(at), earlier: momentBefore(track, at) - index || null };
}

// The chosen moment, or the end of the chosen range, and the cohorts that it `held`.
export function selection() {
  const [peak, track] = [chosenPeak(), chosenTrack()];
  if (!track) return { peak, isPeak: true, held: reportedAtPeak(peak) };
  const [[start, end], [at]] = [timesOf("range"), timesOf("at")];
  const isRange = end > start;
  const wanted = isRange ? end : at;
  const index = wanted === undefined ? track.peak
    : isRange ? momentBefore(track, end)
      : Math.max(nearestMoment(track, at) - Math.max(parseInt(chosen("earlier")) || 0, 0), 0);
  const before = isRange ? momentBefore(track, start) : -1;
  return {
    peak, track, index,
    isPeak: !isRange && index === track.peak,
    time: timeWithin(track.moments[index], wanted),
    since: isRange ? timeWithin(track.moments[before], start) : undefined,
    held: liveAt(track.cohorts, index).filter(({ from }) => from > before),
  };
}

export function reportedAtPeak(peak) {
  const rest = peak.other_sites ? [{ site: `${countText(peak.other_sites)} other lines`, bytes: peak.other_bytes }] : [];
  return [...peak.sites, ...rest].map(({ site, bytes }) => ({ origin: originOf(site), bytes }));
}

// Such as "in step 3", or nothing before the first step.
export function stepText({ steps: { steps, stride, last_step: last, last_step_end: end } }, time) {
  const step = steps.findLast(([start]) => start <= time)?.[1];
  if (!step) return "";
  if (time > end) return `after step ${last}`;
  const through = Math.min(step + stride - 1, last);
  return through > step ? `in steps ${step} to ${through}` : `in step ${step}`;
}

export const timeAndStepText = (track, time) => `${axisOf(track).text(time)} ${stepText(track, time)}`.trim();
