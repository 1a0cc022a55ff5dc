// SPDX-License-Identifier: Apache-2.0
// A pool's segments at a moment, with the blocks that the page knows in their places.
import { largestFirst, liveAt, sumOf } from "page/data.js";
import { el, note } from "page/dom.js";
import { key, segmentScale, segmentView } from "page/parts.js";
import { addressText, bytesText, counted, shortName } from "page/text.js";

const MAX_SEGMENTS = 500;

// In an expandable segment, one block lies across several pieces.
function withBlocks(segment, blocks) {
  const end = segment.address + segment.bytes;
  const used = blocks.filter(({ address, bytes }) => address < end && address + bytes > segment.address)
    .map(({ address, bytes, origin }) => {
      const start = Math.max(address, segment.address);
      return [start - segment.address, Math.min(address + bytes, end) - start, `${bytesText(bytes)}: ${shortName(origin.line)}`];
    });
  return { ...segment, used };
}

export function segmentsView({ track, index, time }) {
  const all = track.segments.filter(({ begin, end, freed }) => begin <= time && (time < end || !freed));
  if (!all.length) return null;
  const blocks = liveAt(track.blocks, index);
  const shown = all.sort(largestFirst).slice(0, MAX_SEGMENTS).sort((a, b) => a.address - b.address);
  const scale = segmentScale(shown);
  const unplaced = (track.moments[index]?.bytes ?? 0) - sumOf(blocks);
  return [
    el("h3", {}, `The pool's ${counted(all.length, "segment")} then: ${bytesText(sumOf(all))}`),
    el("p", {}, key("used", "in use"), key("hole", unplaced ? "free, or in blocks that are not shown" : "free")),
    el("div", { class: "segments" }, shown.map((segment) =>
      segmentView(withBlocks(segment, blocks), scale, `${addressText(segment.address)}: ${bytesText(segment.bytes)}`))),
    unplaced && note(`${bytesText(unplaced)} more is in use, in blocks that the page does not have.`),
    shown.length < all.length && note(`Only the ${MAX_SEGMENTS} largest are drawn.`),
    track.segments_thinned && note("The page lacks some small or short-lived segments of this pool."),
  ];
}
