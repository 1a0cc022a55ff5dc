// SPDX-License-Identifier: Apache-2.0
// A pool's bytes over time. A point holds the extremes and the last value of a stretch of events.

const [TIME, LOW, HIGH, LAST, RESERVED_HIGH, RESERVED_LAST] = [0, 1, 2, 3, 4, 5];
const PLOT = { left: 76, right: 14, top: 44, bottom: 296, height: 320 };
const NARROWEST_SPAN = 10; // microseconds

function timeText(micros, resolution) {
  const [unit, size] = [["h", 3.6e9], ["min", 6e7], ["s", 1e6], ["ms", 1e3], ["µs", 1]]
    .find(([, each]) => resolution >= each / 2 || each === 1);
  return `${countText(Number((micros / size).toFixed(1)))} ${unit}`;
}

// About `count` round values between the two, from a list of round steps.
function ticks(from, to, count, steps) {
  const step = steps.find((each) => each * count >= to - from) ?? steps.at(-1);
  const first = Math.ceil(from / step);
  const values = Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
  return { step, values };
}

const BYTE_STEPS = Array.from({ length: 64 }, (_, power) => 2 ** power);
const TIME_STEPS = [
  ...[1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((unit) => [unit, 2 * unit, 5 * unit]),
  ...[10, 30, 60, 120, 300, 600, 1800].map((seconds) => seconds * 1e6),
  ...Array.from({ length: 24 }, (_, power) => 3.6e9 * 2 ** power),
];

class Chart {
  constructor(node) {
    this.node = node;
    this.tip = el("div", { class: "tip", hidden: "" });
    furnish(node, {
      onpointerdown: (event) => this.press(event),
      onpointermove: (event) => this.hover(event),
      onpointerup: (event) => this.release(event),
      onpointerleave: () => this.draw(),
      ondblclick: () => this.zoomAll(),
      onkeydown: (event) => this.type(event),
    }, []);
    new ResizeObserver(() => node.clientWidth !== this.width && this.draw()).observe(document.body);
  }

  show(peak) {
    this.peak = peak;
    this.track = series.tracks.find((track) => samePool(track, peak));
    if (!this.track) {
      fill(byId("legend"));
      fill(this.node, el("p", { class: "quiet" }, "Only the largest pools of a run have a chart."));
      return;
    }
    this.steps = series.steps.find((steps) => steps.process === peak.process);
    this.failures = series.failures.filter((failure) => sameDevice(failure, peak));
    this.median = report.ranks.find((ranks) => ranks.rows.some((row) => samePool(row, peak)));
    const start = this.track.points[0][TIME];
    const end = Math.max(this.track.end_time, ...this.failures.map((failure) => failure.time));
    const margin = Math.max((end - start) / 100, NARROWEST_SPAN);
    this.whole = [start - margin, end + margin];
    fill(byId("legend"),
      key("allocated", "allocated"),
      peak.reserved_bytes && key("reserved", "reserved by the pool"),
      this.median && key("peer", `median peak of all ${this.median.unit}s`));
    this.zoomAll();
  }

  zoomAll() {
    this.zoomTo(-Infinity, Infinity);
  }

  zoomTo(from, to) {
    if (!this.track) return;
    const [start, end] = this.whole;
    const span = Math.min(Math.max(to - from, NARROWEST_SPAN), end - start);
    this.from = Math.min(Math.max(from, start), end - span);
    this.to = this.from + span;
    this.draw();
  }

  zoomBy(factor, centre = (this.from + this.to) / 2) {
    const half = ((this.to - this.from) * factor) / 2;
    this.zoomTo(centre - half, centre + half);
  }

  zoomToPeak() {
    this.zoomBy(1 / 8, this.track?.peak_time);
  }

  type(event) {
    const shift = (this.to - this.from) / 5;
    const action = {
      "+": () => this.zoomBy(0.5),
      "=": () => this.zoomBy(0.5),
      "-": () => this.zoomBy(2),
      ArrowLeft: () => this.zoomTo(this.from - shift, this.to - shift),
      ArrowRight: () => this.zoomTo(this.from + shift, this.to + shift),
      Escape: () => this.zoomAll(),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  get plotWidth() {
    return this.width - PLOT.left - PLOT.right;
  }

  x(time) {
    const x = PLOT.left + ((time - this.from) / (this.to - this.from)) * this.plotWidth;
    return Math.min(Math.max(x, PLOT.left), this.width - PLOT.right);
  }

  y(bytes) {
    return PLOT.bottom - (bytes / this.top) * (PLOT.bottom - PLOT.top);
  }

  timeAt(event) {
    const x = event.clientX - this.node.getBoundingClientRect().left;
    return this.from + ((x - PLOT.left) / this.plotWidth) * (this.to - this.from);
  }

  pointAt(time) {
    return this.track.points.findLast((point) => point[TIME] <= time);
  }

  inView(time) {
    return time >= this.from && time <= this.to;
  }

  press(event) {
    this.anchor = this.timeAt(event);
    this.node.setPointerCapture(event.pointerId);
  }

  release(event) {
    const [anchor, time] = [this.anchor, this.timeAt(event)];
    this.anchor = undefined;
    if (Math.abs(this.x(time) - this.x(anchor)) > 4)
      this.zoomTo(Math.min(anchor, time), Math.max(anchor, time));
  }

  hover(event) {
    if (!this.track) return;
    const time = this.timeAt(event);
    const [x, other] = [this.x(time), this.x(this.anchor ?? time)];
    furnish(this.brush, { x: Math.min(x, other), width: Math.max(Math.abs(x - other), 1) }, []);
    const point = this.pointAt(time);
    this.tip.hidden = !point;
    if (!point) return;
    const step = this.steps?.starts.findLast(([start]) => start <= time)?.[1];
    const stride = this.steps?.stride;
    this.tip.textContent = present([
      timeText(time, (this.to - this.from) / 100),
      step && (stride > 1 ? `steps ${step} to ${step + stride - 1}` : `step ${step}`),
      `allocated ${bytesText(point[LAST])}`,
      point[LOW] < point[HIGH] && `(${bytesText(point[LOW])} to ${bytesText(point[HIGH])} nearby)`,
      point[RESERVED_LAST] && `reserved ${bytesText(point[RESERVED_LAST])}`,
    ]).join("\n");
    this.tip.style.left = `${x > this.width / 2 ? x - this.tip.offsetWidth - 10 : x + 10}px`;
  }

  // The points in view, after one that carries the level in from the left.
  visiblePoints() {
    const points = this.track.points.filter((point) => this.inView(point[TIME]));
    const before = this.track.points.findLast((point) => point[TIME] < this.from);
    if (!before) return points;
    const [level, reserved] = [before[LAST], before[RESERVED_LAST]];
    return [[this.from, level, level, level, reserved, reserved], ...points];
  }

  path(points, fields) {
    const stairs = points.map((point) =>
      `H${this.x(point[TIME]).toFixed(1)}` +
      fields.map((field) => `V${this.y(point[field] ?? 0).toFixed(1)}`).join(""));
    const end = this.x(Math.max(this.track.end_time, points.at(-1)[TIME]));
    return `M${this.x(points[0][TIME])},${PLOT.bottom}${stairs.join("")}H${end}`;
  }

  rule(y, name) {
    return svg("line", { class: name, x1: PLOT.left, x2: this.width - PLOT.right, y1: y, y2: y });
  }

  post(x, name, top = PLOT.top) {
    return svg("line", { class: name, x1: x, x2: x, y1: top, y2: PLOT.bottom });
  }

  axes() {
    const times = ticks(Math.max(this.from, 0), this.to, this.plotWidth / 110, TIME_STEPS);
    return [
      ticks(0, this.top, 7, BYTE_STEPS).values.map((bytes) => [
        this.rule(this.y(bytes), "grid"),
        svg("text", { x: PLOT.left - 8, y: this.y(bytes) + 4, "text-anchor": "end" }, bytesText(bytes)),
      ]),
      times.values.map((time) =>
        svg("text", { x: this.x(time), y: PLOT.bottom + 18, "text-anchor": "middle" },
          timeText(time, times.step))),
    ];
  }

  stepMarks() {
    let free = -Infinity;
    const starts = (this.steps?.starts ?? []).filter(([time]) => this.inView(time));
    const marks = starts.map(([time, number]) => {
      const x = this.x(time);
      if (x < free) return null;
      free = x + 22 + 8 * String(number).length;
      return [this.post(x, "step", 4), svg("text", { x: x + 3, y: 14 }, String(number))];
    });
    return starts.length && [svg("text", { x: PLOT.left - 8, y: 14, "text-anchor": "end" }, "step"), marks];
  }

  label(x, y, name, text) {
    const leftward = x > this.width / 2;
    return svg("text",
      { class: `mark ${name}`, x: x + (leftward ? -8 : 8), y, "text-anchor": leftward ? "end" : "start" },
      text);
  }

  eventMarks() {
    const [x, y] = [this.x(this.track.peak_time), this.y(this.peak.bytes)];
    const failures = this.failures.filter((failure) => this.inView(failure.time));
    const last = failures.at(-1);
    const held = last && this.pointAt(last.time)?.[LAST];
    return [
      failures.map((failure) => this.post(this.x(failure.time), "oom", 20)),
      last && this.label(this.x(last.time), 32, "oom",
        last.bytes ? `out of memory: ${bytesText(last.bytes)} refused` : "out of memory?"),
      held !== undefined && held < 0.9 * this.peak.bytes && [
        svg("circle", { class: "mark", cx: this.x(last.time), cy: this.y(held), r: 4 }),
        this.label(this.x(last.time), this.y(held) + 4, "held", `${bytesText(held)} allocated then`),
      ],
      this.inView(this.track.peak_time) && [
        svg("circle", { class: "mark", cx: x, cy: y, r: 4 }),
        this.label(x, y - 7, "peak", `peak ${bytesText(this.peak.bytes)}`),
      ],
    ];
  }

  curves(points) {
    const allocated = this.path(points, [HIGH, LOW, LAST]);
    return [
      svg("path", { class: "area", d: `${allocated}V${PLOT.bottom}` }),
      svg("path", { class: "allocated", d: allocated }),
      this.peak.reserved_bytes &&
        svg("path", { class: "reserved", d: this.path(points, [RESERVED_HIGH, RESERVED_LAST]) }),
    ];
  }

  draw() {
    if (!this.track) return;
    this.width = this.node.clientWidth;
    const points = this.visiblePoints();
    const median = this.median?.median_bytes ?? 0;
    const highs = points.map((point) => Math.max(point[HIGH], point[RESERVED_HIGH] ?? 0));
    this.top = 1.08 * Math.max(1, median, ...highs, this.inView(this.track.peak_time) ? this.peak.bytes : 0);
    this.brush = svg("rect", { class: "brush", y: PLOT.top, height: PLOT.bottom - PLOT.top });
    this.tip.hidden = true;
    fill(this.node,
      svg("svg", { width: this.width, height: PLOT.height },
        this.axes(), this.stepMarks(), points.length && this.curves(points),
        median && this.rule(this.y(median), "peer"), this.eventMarks(), this.brush),
      this.tip);
  }
}
