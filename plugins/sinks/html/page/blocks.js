// SPDX-License-Identifier: Apache-2.0
// The largest single blocks of the time in view, each with its lifetime and stack.
import { largestFirst } from "page/data.js";
import { byId, disclosure, el, fill, firstAndMore, note } from "page/dom.js";
import { chosenLayer, chosenStacking, layerName, layersOf } from "page/layers.js";
import { placeBand } from "page/marks.js";
import { originMatcher } from "page/match.js";
import { factsView, nameView, originView } from "page/parts.js";
import { watch } from "page/state.js";
import { addressText, bytesText, counted, countText, durationText } from "page/text.js";
import { chosenTrack, chosenZoom, POOL_KEYS, timeAndStepText } from "page/view.js";

const ROWS = 8;

function blockView(track, block, layer) {
  const bar = el("i", { style: { background: `var(--${layer?.colour ?? "layer-rest"})` } });
  const summary = el("summary", { class: "block" },
    el("span", { class: "amount" }, bytesText(block.bytes)),
    el("span", { class: "lifetime" }, placeBand(bar, chosenZoom(track), block.begin, block.end), nameView(block.origin.line)));
  return disclosure({}, summary, () => [
    factsView([
      ["allocated", timeAndStepText(track, block.begin)],
      ["freed", block.freed ? `${timeAndStepText(track, block.end)}, after ${durationText(block.end - block.begin)}` : "never"],
      ["size", `${countText(block.bytes)} bytes`],
      ["address", addressText(block.address)],
    ]),
    originView(block.origin),
  ]);
}

function showList() {
  const track = chosenTrack();
  if (!track) return;
  const [from, to] = chosenZoom(track);
  const [picked, by, matches] = [chosenLayer(track), chosenStacking(track), originMatcher()];
  const layers = new Map(layersOf(track).flatMap((layer) => layer.names.map((name) => [name, layer])));
  const layerOf = ({ origin }) => layers.get(layerName(origin, by));
  const inView = (time) => time >= from && time <= to;
  const blocks = track.blocks
    .filter((block) => (inView(block.begin) || (block.freed && inView(block.end))) &&
      (!picked || layerOf(block) === picked) && (!matches || matches(block.origin)))
    .sort((a, b) => largestFirst(a, b) || a.begin - b.begin);
  fill(byId("blocks"),
    el("h3", {}, "The largest blocks that are allocated or freed in view",
      picked && ", of the chosen layer", matches && ", that match the search"),
    firstAndMore(blocks, ROWS, (block) => blockView(track, block, layerOf(block))),
    !blocks.length && note("The page has none."),
    track.sampled && note("This pool is sampled, so a small block represents many."),
    track.blocks.length < track.allocations &&
      note(`The page has ${countText(track.blocks.length)} of this pool's ${counted(track.allocations, "block")}: the largest and longest-lived.`));
}

export const showBlocks = () => watch([...POOL_KEYS, "zoom", "by", "layer", "search"], showList);
