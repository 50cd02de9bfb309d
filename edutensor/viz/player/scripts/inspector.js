/** The panel with the details of whatever was clicked. */

import { resize } from "./sizing.js";
import { element, frame, inspector, make, root } from "./state.js";

/**
 * @typedef {object} Thumbnail
 * @property {number} rows
 * @property {number} columns
 * @property {number} channels
 * @property {number} low
 * @property {number} high
 * @property {string} levels A hex digit for each value, or "x" for one that is not finite.
 *
 * @typedef {object} Card The numbers of one tensor or gradient, already in words.
 * @property {string} title
 * @property {boolean} is_gradient
 * @property {string} alarm
 * @property {string[]} lines
 * @property {[string, string][]} facts
 * @property {number[]} histogram
 * @property {[string, string]} ends
 * @property {Thumbnail | null} thumbnail
 */

/**
 * @param {string} label
 * @param {string[]} about
 * @param {[string, () => unknown][]} actions A button for each.
 * @param {Card[]} cards
 * @param {Element} after Where the panel goes: beside the picture, or under a part of it.
 */
export function inspect(label, about, actions, cards, after = element("main")) {
  const pressed = inspector.contains(document.activeElement) ? document.activeElement?.textContent : null;
  const buttons = actions.map(([words, onclick]) => make("button", { onclick }, words));
  inspector.replaceChildren(
    make("h2", {}, label, make("button", { onclick: closeInspector }, "Close")),
    ...about.map((line) => make("p", {}, line)),
    make("nav", {}, ...buttons),
    ...cards.map(drawCard),
  );
  after.after(inspector);
  inspector.hidden = false;
  buttons.find((button) => button.textContent === pressed)?.focus({ preventScroll: true });
  resize();
  if (root.classList.contains("narrow")) inspector.scrollIntoView({ block: "nearest" });
}

export function closeInspector() {
  inspector.hidden = true;
  resize();
  frame.focus({ preventScroll: true });
}

/** @param {Card} card */
function drawCard(card) {
  const section = make("section", { className: card.is_gradient ? "gradient" : "" }, make("h3", {}, card.title));
  if (card.alarm) section.append(make("p", { className: "alarm" }, card.alarm));
  if (card.lines.length) section.append(make("pre", {}, card.lines.join("\n")));
  section.append(make("dl", {}, ...card.facts.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)])));
  const pictures = section.appendChild(make("div", { className: "pictures" }));
  if (card.histogram.length) pictures.append(drawHistogram(card));
  if (card.thumbnail) pictures.append(drawThumbnail(card.thumbnail));
  return section;
}

/** @param {Card} card */
function drawHistogram({ histogram, ends }) {
  const most = Math.max(...histogram);
  const bars = histogram.map((count) =>
    make("div", { title: `${count} values`, style: `height:${count && Math.max(2, (100 * count) / most)}%` }),
  );
  const chart = make("div", { className: "bars", role: "img", ariaLabel: `Histogram: ${histogram.join(", ")}` }, ...bars);
  return make("figure", {}, chart, make("figcaption", {}, ...ends.map((end) => make("span", {}, end))));
}

/** Colour or grey for an image. With both signs, blue is below 0 and orange above. @param {Thumbnail} thumbnail */
function drawThumbnail({ rows, columns, channels, low, high, levels }) {
  const properties = { width: columns, height: rows, role: "img", ariaLabel: "Thumbnail" };
  const canvas = /** @type {HTMLCanvasElement} */ (make("canvas", properties));
  const image = new ImageData(columns, rows);
  for (let pixel = 0; pixel < rows * columns; pixel++) {
    const shares = [...levels.slice(pixel * channels, (pixel + 1) * channels)].map((digit) => parseInt(digit, 16) / 15);
    let color = [0, 1, 2].map((channel) => 255 * shares[channel % channels]);
    if (channels === 1 && low < 0 && high > 0) {
      const signed = (low + shares[0] * (high - low)) / Math.max(-low, high);
      color = (signed < 0 ? [0, 114, 178] : [213, 94, 0]).map((full) => 255 - (255 - full) * Math.abs(signed));
    }
    image.data.set([...(shares.some(Number.isNaN) ? [255, 0, 255] : color), 255], 4 * pixel);
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return make("figure", {}, canvas);
}
