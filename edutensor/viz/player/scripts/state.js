/** What all parts of the player share: the page's data, its elements, and where the reader is. */

/**
 * @typedef {object} Target Something to click: a box or a line of code.
 * @property {string} label
 * @property {string[]} about
 * @property {number[]} steps
 * @property {number | null} opens A page.
 * @property {import("./inspector.js").Card[]} cards
 *
 * @typedef {object} Scene
 * @property {string} sidebar
 * @property {string} main Of a drawing, one SVG for each layout, the widest first.
 * @property {boolean} flows Whether `main` is blocks, which wrap, and not one drawing.
 * @property {[number, number]} least The scales below which the sidebar and `main` are illegible.
 * @property {import("./lane_picture.js").Clock[]} lanes
 * @property {string} dark Style rules for a dark theme.
 * @property {string[]} sentences
 * @property {number[]} moments For each step, the latest event of the recording that it shows.
 * @property {Record<number, [number, number]>[]} focus For each layout, where each step happens.
 * @property {Target[]} targets
 *
 * @typedef {object} Place A page, and on it a step and a mark.
 * @property {number} page
 * @property {number} [step]
 * @property {number} [target]
 * @property {string} [words] The whole text of the label to outline.
 * @property {boolean} [isBar] Whether to choose the step's bar in a timeline.
 *
 * @typedef {object} Page
 * @property {string} name
 * @property {number | null} parent None for a tab.
 * @property {[number, string][]} words What the search can find: a target or a link, and its words.
 * @property {Place[]} links Where each of its cards leads.
 * @property {string} scene Gzipped JSON, in base64.
 */

/** @param {string} id */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {object} properties
 * @param {...(Node | string)} children
 */
export function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @type {{first: number, step: number, interval: number, pages: Page[]}} */
export const data = JSON.parse(element("data").textContent ?? "");
export const root = document.documentElement;
export const [frame, sidebar, inspector] = ["frame", "sidebar", "inspector"].map(element);
export const host = /** @type {HTMLElement | null} */ (window.frameElement);

export const now = {
  page: 0,
  step: 0,
  /** The event that the reader last stepped to, at which every page opens. */
  moment: Infinity,
  scene: /** @type {Scene} */ ({}),
  /** A drawing's layouts. The frame holds one of them. */
  layouts: /** @type {SVGSVGElement[]} */ ([]),
  layout: 0,
};

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** The pages from a tab down to this one. @param {number | null} index @returns {number[]} */
export const trail = (index) => (index === null ? [] : [...trail(data.pages[index].parent), index]);
