/**
 * Draws a timeline's lanes from the bars' times, so that zooming stretches the time
 * axis alone, and names appear as bars grow. Bars closer than a pixel are drawn as one.
 */

import { clamp, make, now } from "./state.js";

/**
 * @typedef {object} Lane Its bars are in columns, in the order of their starts.
 * @property {string} name
 * @property {string} color
 * @property {[number, number][]} knots Times and their places on the axis, with lines between.
 * @property {number[]} gaps From the start of the bar before.
 * @property {number[]} lengths
 * @property {number[]} sorts
 * @property {Record<number, number>} steps For the bars that have one.
 *
 * @typedef {object} Clock All times are whole numbers of `unit` seconds.
 * @property {number} unit
 * @property {number} span
 * @property {boolean} isEven False if compiling is squeezed.
 * @property {[string, string][]} paints Each kind's colour and tint. Later kinds lie on top.
 * @property {[number, ...number[]][]} sorts A kind, then texts: a label, a title and details.
 * @property {string[]} texts
 * @property {Lane[]} lanes
 *
 * @typedef {{row: number, index: number, kind: number, start: number, from: number, to: number}} Bar
 */

const [BAR_HEIGHT, LABEL_FONT] = [28, "13px system-ui, sans-serif"];
const SVG = make("div", { innerHTML: "<svg></svg>" }).children[0].namespaceURI;
const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

/** @param {string} text */
function widthOf(text) {
  ruler.font = LABEL_FONT;
  return ruler.measureText(text).width;
}

/** The text, cut to a width, or nothing if too little would be left. @param {string} text @param {number} room */
function shortened(text, room) {
  if (widthOf(text) <= room) return text;
  let count = Math.min(text.length, Math.floor(room / 4));
  while (count > 2 && widthOf(`${text.slice(0, count)}…`) > room) count--;
  return count > 2 ? `${text.slice(0, count)}…` : "";
}

/** @param {number} seconds */
export function timeText(seconds, digits = 3) {
  const [unit, factor] = seconds >= 1 ? ["s", 1] : seconds >= 1e-3 ? ["ms", 1e3] : ["µs", 1e6];
  return `${Number((seconds * factor).toPrecision(digits))} ${unit}`;
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
function shape(tag, attributes, text = "") {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.textContent = text;
  return node;
}

/** @param {[number, number][]} knots @param {number} time */
function placeOf(knots, time) {
  let at = 1;
  while (at < knots.length - 1 && knots[at][0] < time) at++;
  const [[t0, p0], [t1, p1]] = [knots[at - 1], knots[at]];
  return p0 + ((time - t0) * (p1 - p0)) / (t1 - t0 || 1);
}

export class LanePicture {
  /** @param {HTMLElement} node @param {Clock} clock */
  constructor(node, clock) {
    this.node = node;
    this.clock = clock;
    /** The part of the axis that shows. */
    this.from = 0;
    this.span = clock.span;
    /** Where it shows, in pixels. */
    this.layout = { left: 0, width: 1, top: 0, pitch: 1 };
    /** @type {Bar | undefined} */
    this.selected = undefined;
    /** @type {Bar[][]} */
    this.bars = clock.lanes.map(({ knots, gaps, lengths, sorts }, row) => {
      let start = 0;
      return gaps.map((gap, index) => {
        start += gap;
        const [from, to] = [placeOf(knots, start), placeOf(knots, start + lengths[index])];
        return { row, index, kind: clock.sorts[sorts[index]][0], start, from, to };
      });
    });
  }

  /** @param {number} place */
  xOf(place) {
    const { left, width } = this.layout;
    return left + width * clamp((place - this.from) / this.span, 0, 1);
  }

  /** @param {number} row */
  yOf(row) {
    return this.layout.top + this.layout.pitch * row;
  }

  /** A bar's label, title and details. @param {Bar} bar */
  wordsOf({ row, index }) {
    const { sorts, lanes, texts } = this.clock;
    return sorts[lanes[row].sorts[index]].slice(1).map((text) => texts[text]);
  }

  barsOfStep() {
    return this.clock.lanes.flatMap(({ steps }, row) =>
      Object.entries(steps).filter(([, step]) => step === now.step).map(([index]) => this.bars[row][Number(index)]),
    );
  }

  draw() {
    const { lanes } = this.clock;
    const whole = this.node.clientWidth;
    if (!whole) return;
    // Names go above their lanes where they would take too much of the width.
    const names = Math.max(...lanes.map(({ name }) => widthOf(name))) + 24;
    const isAbove = names > whole / 6;
    const left = isAbove ? 0 : names;
    this.layout = { left, width: whole - left - 1, top: isAbove ? 20 : 4, pitch: BAR_HEIGHT + (isAbove ? 24 : 8) };
    const bottom = this.yOf(lanes.length - 1) + BAR_HEIGHT + 2;
    const picture = shape("svg", { height: bottom + 38, role: "img", "aria-label": "Bars along a time axis" });
    const stepping = this.barsOfStep();
    picture.append(...this.outlines(stepping, 4, "fill:var(--marker)"));
    lanes.forEach(({ name, color }, row) => {
      const y = this.yOf(row);
      const middle = isAbove ? y - 10 : y + BAR_HEIGHT / 2;
      picture.append(
        shape("rect", { y: middle - 7, width: 8, height: 14, rx: 2, fill: color }),
        shape("text", { x: 13, y: middle + 4.5 }, shortened(name, whole - 14)),
        shape("path", { d: `M${left} ${y + BAR_HEIGHT}H${whole}`, stroke: "var(--line)" }),
        ...this.lane(row),
      );
    });
    picture.append(
      ...this.outlines(stepping, 0, "fill:none;stroke:var(--ink);stroke-width:2"),
      ...this.outlines(this.selected ? [this.selected] : [], 2, "fill:none;stroke:var(--accent);stroke-width:3"),
      ...this.link(stepping),
      ...this.axis(bottom),
    );
    this.node.replaceChildren(picture);
  }

  /** @param {Bar} bar */
  shows({ from, to }) {
    return to >= this.from && from <= this.from + this.span;
  }

  /** @param {Bar[]} bars @param {number} margin @param {string} style */
  outlines(bars, margin, style) {
    return bars.filter((bar) => this.shows(bar)).map(({ row, from, to }) => {
      const [x, y, width] = [this.xOf(from) - margin, this.yOf(row) - margin, Math.max(2, this.xOf(to) - this.xOf(from))];
      return shape("rect", { x, y, width: width + 2 * margin, height: BAR_HEIGHT + 2 * margin, rx: margin, style });
    });
  }

  /** A line from a step's launch on the host to its work on the device. @param {Bar[]} bars */
  link(bars) {
    const [launch, work] = [bars[0], bars.find(({ row }) => row !== bars[0].row)];
    if (!work || ![launch, work].every((bar) => bar.from >= this.from && this.shows(bar))) return [];
    const d = `M${this.xOf(launch.from) + 1} ${this.yOf(launch.row) + BAR_HEIGHT}L${this.xOf(work.from) + 1} ${this.yOf(work.row)}`;
    return [shape("path", { d, stroke: "var(--ink)", "stroke-width": 2 })];
  }

  /** @param {number} row */
  lane(row) {
    const y = this.yOf(row);
    /** @type {{left: number, right: number, bar: Bar}[][]} */
    const kinds = this.clock.paints.map(() => []);
    for (const bar of this.bars[row]) {
      if (!this.shows(bar) || bar.to === bar.from) continue;
      const [left, right, last] = [this.xOf(bar.from), this.xOf(bar.to), kinds[bar.kind].at(-1)];
      if (last && left - last.right < 1 && right - last.left < 3) last.right = Math.max(last.right, right);
      else kinds[bar.kind].push({ left, right, bar });
    }
    /** @type {[number, number][]} */
    const taken = [];
    const labels = kinds.flat().reverse().flatMap(({ left, right, bar }) => {
      const isFree = right - left > 24 && taken.every(([a, b]) => right <= a + 1 || left >= b - 1);
      if (right - left > 4) taken.push([left, right]);
      const label = isFree ? shortened(this.wordsOf(bar)[0], right - left - 6) : "";
      return label ? [shape("text", { x: (left + right) / 2, y: y + 18.5, "text-anchor": "middle", class: "bar" }, label)] : [];
    });
    const paths = kinds.flatMap((boxes, kind) => [false, true].map((isWide) => {
      const [color, tint] = this.clock.paints[kind];
      const d = boxes.filter(({ left, right }) => right - left > 4 === isWide)
        .map(({ left, right }) => `M${left} ${y}H${Math.max(right, left + 1)}v${BAR_HEIGHT}H${left}z`);
      return shape("path", { d: d.join(""), style: isWide ? `fill:${tint};stroke:${color}` : `fill:${color}` });
    }));
    return [...paths, ...labels.reverse()];
  }

  /** Round times, or a scale bar if the axis is uneven. Below them, the part that shows. @param {number} y */
  axis(y) {
    const [{ left, width }, { unit, isEven, span }] = [this.layout, this.clock];
    const least = (this.span * 90) / width;
    const power = 10 ** Math.floor(Math.log10(least));
    const gap = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
    const first = isEven ? Math.ceil(this.from / gap) * gap : this.from;
    const parts = [];
    for (let count = 0; first + count * gap <= this.from + this.span && (isEven || count < 2); count++) {
      const x = this.xOf(first + count * gap);
      // Far along the axis, times differ only in their last digits, so they count from the first.
      const time = first + count * gap;
      let text = count && first > 20 * gap ? `+${timeText(count * gap * unit)}` : time ? timeText(time * unit, 9) : "0";
      if (!isEven) text = count ? "" : timeText(gap * unit);
      const half = isEven ? widthOf(text) / 2 : left + (gap * width) / this.span / 2;
      parts.push(
        shape("path", { d: `M${x} ${y}v6`, stroke: "var(--muted)" }),
        shape("text", { x: clamp(x, half, left + width - half), y: y + 19, "text-anchor": "middle", fill: "var(--muted)" }, text),
      );
    }
    if (!isEven) parts.push(shape("path", { d: `M${left} ${y + 5}H${this.xOf(first + gap)}`, stroke: "var(--muted)" }));
    const hint = { x: left + width, y: y + 34, "text-anchor": "end", fill: "var(--muted)", "font-size": 12 };
    if (this.span === span) return [...parts, shape("text", hint, "Click a bar. Zoom with +, a pinch or Ctrl and the wheel.")];
    const thumb = Math.max(8, (width * this.span) / span);
    const track = { y: y + 27, height: 6, rx: 3 };
    return [
      ...parts,
      shape("rect", { ...track, x: left, width, fill: "var(--line)" }),
      shape("rect", { ...track, x: left + ((width - thumb) * this.from) / (span - this.span), width: thumb, fill: "var(--accent)" }),
    ];
  }
}
