/** Exploring a timeline: zooming and panning its lanes, and choosing a bar. */

import { inspect } from "./inspector.js";
import { LanePicture, timeText } from "./lane_picture.js";
import { clamp, frame, now } from "./state.js";

/** @typedef {import("./lane_picture.js").Bar} Bar */

class Lanes extends LanePicture {
  /** @param {HTMLElement} node @param {import("./lane_picture.js").Clock} clock @param {(step: number) => void} go */
  constructor(node, clock, go) {
    super(node, clock);
    this.go = go;
    this.listen();
  }

  /** @param {number} from @param {number} span */
  showPart(from, span) {
    this.span = span;
    this.from = clamp(from, 0, this.clock.span - span);
    this.draw();
  }

  /** A factor of 0 shows everything. `share` says which point of the width stays where it is. @param {number} factor */
  zoom(factor, share = this.centre()) {
    const span = clamp(this.span / factor, Math.min(10, this.clock.span), this.clock.span);
    this.showPart(this.from + share * (this.span - span), span);
  }

  /** The chosen bar or the step's, if it shows, or else the middle. */
  centre() {
    const bar = [this.selected, ...this.barsOfStep()].find((each) => each && this.shows(each));
    return bar ? clamp(((bar.from + bar.to) / 2 - this.from) / this.span, 0, 1) : 0.5;
  }

  /** @param {number} share Of the width. */
  pan(share) {
    this.showPart(this.from + share * this.span, this.span);
  }

  /** @param {Bar | undefined} bar */
  reveal(bar) {
    const isInside = !bar || (bar.from >= this.from && bar.to <= this.from + this.span);
    this.showPart(isInside ? this.from : bar.from - Math.max(0.1 * this.span, (this.span - bar.to + bar.from) / 2), this.span);
  }

  /** @param {Bar} bar */
  zoomOnto(bar) {
    const span = Math.min(Math.max(3 * (bar.to - bar.from), 10), this.clock.span);
    this.showPart((bar.from + bar.to - span) / 2, span);
  }

  /** Where an event is, as a share of the width. @param {{clientX: number}} event */
  shareAt({ clientX }) {
    return (clientX - this.node.getBoundingClientRect().left - this.layout.left) / this.layout.width;
  }

  /** The topmost bar under the pointer, or the nearest within a few pixels. @param {MouseEvent} event */
  barAt(event) {
    const row = Math.floor((event.clientY - this.node.getBoundingClientRect().top - this.layout.top + 4) / this.layout.pitch);
    const place = this.from + this.shareAt(event) * this.span;
    /** @type {Bar | undefined} */
    let best;
    let reach = (6 * this.span) / this.layout.width;
    for (const bar of this.bars[row] ?? []) {
      const distance = Math.max(0, bar.from - place, place - bar.to);
      if (distance < reach || (distance === reach && bar.kind >= (best?.kind ?? 0))) [best, reach] = [bar, distance];
    }
    return best;
  }

  /** @param {Bar} bar */
  describe(bar) {
    const [{ unit, lanes }, [, title, ...details]] = [this.clock, this.wordsOf(bar)];
    const { name, lengths } = lanes[bar.row];
    return [title, `${name}, for ${timeText(lengths[bar.index] * unit)} from ${timeText(bar.start * unit, 6)}`, ...details];
  }

  /** @param {Bar} bar */
  select(bar) {
    const [[title, ...about], step] = [this.describe(bar), this.clock.lanes[bar.row].steps[bar.index]];
    this.selected = bar;
    /** @type {[string, () => unknown][]} */
    const actions = [["Earlier", () => this.selectNext(-1)], ["Later", () => this.selectNext(1)], ["Zoom to it", () => this.zoomOnto(bar)]];
    if (step !== undefined) actions.push([`Step ${step + 1}`, () => this.go(step)]);
    inspect(title, about, actions, [], this.node);
    this.draw();
  }

  /** The bar before or after the chosen one in its lane. @param {number} direction */
  selectNext(direction) {
    const { selected, bars } = this;
    const bar = selected ? bars[selected.row][selected.index + direction] : bars.flat().findLast((each) => !each.index);
    if (!bar) return;
    this.select(bar);
    this.reveal(bar);
  }

  listen() {
    const { node } = this;
    /** @type {Map<number, number>} The share of the width at which each finger is. */
    const fingers = new Map();
    let moved = 0;
    node.onpointerdown = (event) => {
      active = this;
      if (!fingers.size) moved = 0;
      fingers.set(event.pointerId, this.shareAt(event));
      node.setPointerCapture(event.pointerId);
    };
    node.onpointermove = (event) => {
      const [was, is] = [fingers.get(event.pointerId), this.shareAt(event)];
      if (was === undefined) {
        const bar = this.barAt(event);
        node.title = bar ? this.describe(bar).join("\n") : "";
        return;
      }
      const other = [...fingers].find(([id]) => id !== event.pointerId)?.[1];
      fingers.set(event.pointerId, is);
      moved += Math.abs(is - was) * this.layout.width;
      if (other === undefined) this.pan(was - is);
      else if (is !== other && was !== other) this.zoom(Math.abs((is - other) / (was - other)), other);
    };
    node.onpointercancel = (event) => fingers.delete(event.pointerId);
    node.onpointerup = (event) => {
      const bar = fingers.delete(event.pointerId) && moved < 6 && this.barAt(event);
      if (bar) this.select(bar);
    };
    node.onwheel = (event) => {
      const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(-event.deltaY / 150), clamp(this.shareAt(event), 0, 1));
      else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) this.pan(sideways / this.layout.width);
      else return;
      active = this;
      event.preventDefault();
    };
  }
}

/** @type {Lanes[]} */
let allLanes = [];
/** @type {Lanes | undefined} The clock that the reader touched last, on which the controls act. */
let active;
const widths = new ResizeObserver(() => requestAnimationFrame(() => allLanes.forEach((each) => each.draw())));

export const activeLanes = () => active;

/** Set up the lanes of a page that has just been opened. @param {(step: number) => void} go */
export function startLanes(go) {
  const nodes = /** @type {NodeListOf<HTMLElement>} */ (frame.querySelectorAll(".lanes"));
  allLanes = now.scene.lanes.map((clock, index) => new Lanes(nodes[index], clock, go));
  active = allLanes[0];
  widths.disconnect();
  nodes.forEach((node) => widths.observe(node));
}

/** Show the details of the bar that the step is about. */
export function chooseBarOfStep() {
  const lanes = allLanes.find((each) => each.barsOfStep().length);
  active = lanes ?? active;
  lanes?.select(lanes.barsOfStep()[0]);
}

export function followStep() {
  for (const each of allLanes) each.reveal(each.barsOfStep().at(-1));
}
