// SPDX-License-Identifier: Apache-2.0
// Amounts, times and names as text.

// Ties go to the even digit, as in the sentences that come from printf().
const ROUNDERS = [0, 1].map((digits) => new Intl.NumberFormat("en-US", {
  minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven", useGrouping: false,
}));
export const rounded = (value, digits) => ROUNDERS[digits].format(value);

export function bytesText(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${rounded(bytes, Number.isInteger(bytes) ? 0 : 1)} ${units[unit]}`;
}

export const countText = (count) => count.toLocaleString("en-US");
export const counted = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percentOf = (part, whole) => (whole ? (100 * part) / whole : 0);
export const widthOf = (part, whole) => `${percentOf(part, whole)}%`;
export const addressText = (address) => `0x${address.toString(16)}`;
export const processText = (item) =>
  Number.isInteger(item.rank) ? `rank ${item.rank}, pid ${item.pid}` : `pid ${item.pid}`;
export const poolText = (item) => (item.device ? `${item.pool} on ${item.device}` : item.pool);

// Times are nanoseconds from the start of the run. The address and `replay --at` take seconds.
export const secondsText = (time) => (time / 1e9).toFixed(9).replace(/\.?0+$/, "");

const TIME_UNITS = [["h", 3.6e12], ["min", 6e10], ["s", 1e9], ["ms", 1e6], ["µs", 1e3]];
const ROUND_TIMES = [
  ...Array.from({ length: 8 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** (power + 2))).flat(),
  ...[10, 30, 60, 120, 300, 600, 1800].map((seconds) => seconds * 1e9),
  ...Array.from({ length: 24 }, (_, power) => 3.6e12 * 2 ** power),
];

const inUnit = (time, [name, size], digits) =>
  `${(time / size).toLocaleString("en-US", { maximumFractionDigits: Math.max(digits, 0) })} ${name}`;

export function durationText(time) {
  const unit = TIME_UNITS.find(([, size]) => time >= size) ?? TIME_UNITS.at(-1);
  return inUnit(time, unit, 1);
}

// The step between about `count` ticks, and the text of any time in the unit of those ticks.
export function timeAxis([from, to], count) {
  const step = ROUND_TIMES.find((each) => each * count >= to - from) ?? ROUND_TIMES.at(-1);
  const unit = TIME_UNITS.find(([, size]) => (size > 1e9 ? step : to) >= size) ?? TIME_UNITS.at(-1);
  const digits = Math.ceil(Math.log10(unit[1] / step) - 1e-9);
  return { step, text: (time) => inUnit(time, unit, digits + 2) };
}

const LONG_NAME = 72;

// A long name loses its template arguments and parameters, and then its end. Its place stays.
export function shortName(name) {
  if (name.length <= LONG_NAME) return name;
  const [whole, place] = splitPlace(name);
  // After a cut, the brackets no longer match.
  let short = whole.replace(/….*/s, "…");
  // From the inside out, \0 replaces each <...> and \x01 each (...).
  for (let before; before !== short;)
    [before, short] = [short, short.replace(/<[^<>]*>/g, "\0").replace(/(?<=\S)\([^()]*\)/g, "\x01")];
  short = short.replace(/<.*…$/s, "\0").replaceAll("\0", "<…>").replaceAll("\x01", "(…)");
  return (short.length > LONG_NAME ? `${short.slice(0, LONG_NAME - 1)}…` : short) + place;
}

// "f (a.c:3)" as "f" and " (a.c:3)".
export function splitPlace(name) {
  const at = name.endsWith(")") ? name.lastIndexOf(" (") : -1;
  return at < 0 ? [name, ""] : [name.slice(0, at), name.slice(at)];
}
