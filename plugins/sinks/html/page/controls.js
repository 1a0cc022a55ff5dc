// SPDX-License-Identifier: Apache-2.0
// The pickers, buttons and keys of the chart.
import { report } from "page/data.js";
import { button, byId, el, fill, present } from "page/dom.js";
import { chosenStacking, stackings } from "page/layers.js";
import { choose, watch } from "page/state.js";
import { bytesText, poolText, processText } from "page/text.js";
import {
  chosenPeak, chosenTrack, chosenZoom, momentChoice, nearestMoment, PEAK_CHOICE, POOL_KEYS, poolChoice, selection,
  spanText, zoomChoice,
} from "page/view.js";

// Of each process, the pool that is like the chosen one, or else its first.
function processChoices(like) {
  const choices = new Map();
  for (const peak of report.peaks)
    if (!choices.has(peak.process) || (peak.pool === like.pool && choices.get(peak.process).pool !== like.pool))
      choices.set(peak.process, peak);
  choices.set(like.process, like);
  const rankOf = (peak) => peak.rank ?? Number.MAX_SAFE_INTEGER;
  return [...choices.values()].sort((a, b) => rankOf(a) - rankOf(b) || b.bytes - a.bytes);
}

function processPicker(current) {
  const choices = processChoices(current);
  const onchange = ({ target }) => choose(poolChoice(choices[target.selectedIndex]));
  // Without `autocomplete`, Back would restore a choice that the address does not have.
  return choices.length > 1 && el("select", { "aria-label": "Process", "data-key": "process", autocomplete: "off", onchange },
    choices.map((peak) => el("option", { selected: peak === current ? "" : null },
      `${present([processText(peak), peak.program]).join(": ")}, ${bytesText(peak.bytes)} in ${peak.pool}`)));
}

function showPickers() {
  const [current, track] = [chosenPeak(), chosenTrack()];
  const keys = track ? stackings(track) : [];
  fill(byId("picker"), processPicker(current),
    report.peaks.filter(({ process }) => process === current.process).map((peak) =>
      button(poolText(peak), { "aria-pressed": peak === current, onclick: () => choose(poolChoice(peak)) },
        poolText(peak), " ", el("span", { class: "quiet" }, bytesText(peak.bytes)))));
  fill(byId("stacking"), keys.length > 1 && ["Stack by", keys.map((by) =>
    button(by, { "aria-pressed": by === chosenStacking(track), onclick: () => choose({ by, layer: null }) }, by))]);
}

function centred(track, time, factor = 1) {
  const [from, to] = chosenZoom(track);
  const half = ((to - from) * factor) / 2;
  return zoomChoice(track, time - half, time + half);
}

// It zooms around the chosen moment, if that is in view.
function zoomBy(track, factor) {
  const [from, to] = chosenZoom(track);
  const { time } = selection();
  return centred(track, time >= from && time <= to ? time : (from + to) / 2, factor);
}

function pan(track, direction) {
  const [from, to] = chosenZoom(track);
  return centred(track, (from + to) / 2 + (direction * (to - from)) / 5);
}

// One moment at least, and about a hundredth of the view.
function moveMoment(track, direction) {
  const [from, to] = chosenZoom(track);
  const { index, time } = selection();
  const near = nearestMoment(track, time + (direction * (to - from)) / 100);
  const next = Math.min(Math.max((near - index) * direction > 0 ? near : index + direction, 0), track.moments.length - 1);
  const then = track.moments[next].time;
  return { ...momentChoice(track, next), ...(then < from || then > to ? centred(track, then) : {}) };
}

const ACTIONS = {
  earlier: (track) => moveMoment(track, -1),
  later: (track) => moveMoment(track, 1),
  left: (track) => pan(track, -1),
  right: (track) => pan(track, 1),
  in: (track) => zoomBy(track, 0.5),
  out: (track) => zoomBy(track, 2),
  peak: (track) => ({ ...PEAK_CHOICE, ...centred(track, track.moments[track.peak].time, 1 / 8) }),
  range: (track) => ({ ...PEAK_CHOICE, range: spanText(chosenZoom(track)) }),
  all: () => ({ ...PEAK_CHOICE, zoom: null, layer: null }),
};
const KEYS = { "+": "in", "=": "in", "-": "out", ArrowLeft: "earlier", ArrowRight: "later", r: "range", Escape: "all" };
const SHIFTED_KEYS = { ...KEYS, ArrowLeft: "left", ArrowRight: "right" };

function act(name, options) {
  if (chosenTrack()) choose(ACTIONS[name](chosenTrack()), options);
}

function onKey(event) {
  const name = (event.shiftKey ? SHIFTED_KEYS : KEYS)[event.key];
  if (!name || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  event.preventDefault();
  act(name, { replace: event.repeat });
}

export function showControls() {
  watch([...POOL_KEYS, "by"], showPickers);
  byId("time").addEventListener("keydown", onKey);
  for (const control of byId("time").querySelectorAll("[data-action]"))
    control.addEventListener("click", () => act(control.dataset.action));
}
