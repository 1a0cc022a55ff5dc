// SPDX-License-Identifier: Apache-2.0
// What the search matches.
import { hasRank, labelGroup } from "page/data.js";
import { chosen } from "page/state.js";

const query = () => (chosen("search") ?? "").trim();

// The query is one phrase, in any case. A number at its end is whole: "a.py:1" is not "a.py:12".
export function textMatcher() {
  if (!query()) return null;
  const phrase = query().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  const pattern = new RegExp(/[\s:.]\d+$/.test(query()) ? `${phrase}(?!\\d)` : phrase, "i");
  return (text) => typeof text === "string" && pattern.test(text);
}

function memoized(test) {
  const known = new Map();
  return (item) => {
    if (!known.has(item)) known.set(item, test(item));
    return known.get(item);
  };
}

export const matchingLabel = ([key, value], matches) => [value, labelGroup(key, value)].find(matches);

export function originMatcher() {
  const matches = textMatcher();
  if (!matches) return null;
  const frameMatches = memoized(({ text, path }) => matches(text) || matches(path));
  return memoized(({ line, frames, labels }) =>
    matches(line) || frames.some(frameMatches) || [...labels].some((label) => matchingLabel(label, matches)));
}

export function findingMatcher() {
  const rank = /^rank\s+(\d+)$/i.exec(query());
  if (rank) return (finding) => hasRank(finding, Number(rank[1]));
  const matches = textMatcher();
  return ({ analyzer, kind, severity, message, remedy, who, pool, device, stack, details }) =>
    !matches || [analyzer, kind, severity, message, remedy, who, pool, device, ...stack, ...Object.values(details)].some(matches);
}
