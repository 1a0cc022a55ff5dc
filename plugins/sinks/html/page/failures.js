// SPDX-License-Identifier: Apache-2.0
// A failed request against the pool's segments and their holes, all to one scale.

const FAILURES_IN_VIEW = 3;
const HOLDERS_IN_VIEW = 5;

const listOf = (value) => (Array.isArray(value) ? value : []);

function tiles(details) {
  const figures = [
    ["requested", details.request_bytes || undefined],
    [details.device_total_bytes ? "short" : "short, at most", details.shortfall_bytes || undefined, "problem"],
    ["largest free piece", details.largest_free_bytes],
    ["allocated in the pool", details.allocated_bytes],
    ["reserved by the pool", details.reserved_bytes],
    ["size of the device", details.device_total_bytes],
  ];
  return el("div", { class: "tiles" },
    figures.filter(([, bytes]) => Number.isFinite(bytes)).map(([name, bytes, tone]) =>
      el("div", { class: tone }, el("b", {}, bytesText(bytes)), el("span", { class: "quiet" }, name))));
}

function segmentView(segment, scale) {
  const title = `${segment.address}: ${bytesText(segment.bytes)}, of which ` +
    `${bytesText(segment.free_bytes)} is free; the largest hole is ${bytesText(segment.largest_free_bytes)}`;
  return el("div",
    { class: "segment", role: "img", title, style: { width: widthOf(segment.bytes, scale) } },
    listOf(segment.used).map(([offset, size]) =>
      el("span", { style: { left: widthOf(offset, segment.bytes), width: widthOf(size, segment.bytes) } })));
}

function segmentsView(details) {
  const segments = listOf(details.segments);
  if (!segments.length) return null;
  const request = details.request_bytes ?? 0;
  const total = segments.reduce((sum, segment) => sum + segment.bytes, 0);
  const scale = Math.max(request, total / 8, ...segments.map((segment) => segment.bytes));
  const part = segments.length < details.segment_count ? `The ${segments.length} emptiest of the` : "The";
  return [
    el("h3", {}, `${part} pool's ${countText(details.segment_count ?? segments.length)} `,
      details.segment_count === 1 ? "segment" : "segments",
      details.segments_estimated && ", estimated from the addresses of its blocks"),
    el("p", {}, key("request", "the request"), key("allocated", "in use"), key("hole", "free"),
      el("span", { class: "quiet" }, "All to one scale. A request must fit in one free piece.")),
    request && el("div", { class: "segments" },
      el("div", { class: "segment request", style: { width: widthOf(request, scale) } })),
    el("div", { class: "segments" }, segments.map((segment) => segmentView(segment, scale))),
  ];
}

function holdersView(title, list, field) {
  const holders = listOf(list).filter((holder) => holder[field]);
  const whole = holders.reduce((sum, holder) => sum + holder[field], 0);
  return holders.length && el("div", {}, el("h3", {}, title),
    holders.slice(0, HOLDERS_IN_VIEW).map((holder) => {
      const name = holder.holder ?? `blocks ${holder.site}`.replace(/^blocks at /, "");
      const row = (element) => shareRow(name, holder[field], percentOf(holder[field], whole), { element });
      return holder.stack?.length ? el("details", {}, row("summary"), stackView(holder.stack, name)) : row("div");
    }));
}

function failureView(finding) {
  const { details } = finding;
  return el("div", { class: "failure" },
    el("p", {}, "Cause: ", el("b", {}, String(details.cause ?? "unknown").replace("_", " ")),
      tag(present([finding.pool, finding.device]).join(" on ")), tag(finding.who)),
    tiles(details),
    segmentsView(details),
    el("div", { class: "columns" },
      details.cause === "fragmentation" &&
        holdersView("Free bytes that each line pins", details.pinning_sites, "pinned_bytes"),
      holdersView("Largest holders at that moment", details.top_holders, "bytes"),
      holdersView("Held outside the pool", details.outside_holders, "bytes")));
}

function showFailures() {
  const failures = report.groups.filter((finding) => finding.kind === "oom");
  byId("failures").hidden = !failures.length;
  byId("failures").append(...failures.slice(0, FAILURES_IN_VIEW).map(failureView));
}
