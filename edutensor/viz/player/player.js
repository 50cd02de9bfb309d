/**
 * The player of every view, in a notebook and in a saved page.
 *
 * Python lays a scene out once, as SVG whose groups list the steps at which they show. So a step
 * only hides and shows. Each tab, and the inside of each module, is a page with a scene of its own.
 * Text from the user's program goes in through `textContent`, or is escaped within the SVG.
 */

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
 *
 * @typedef {object} Target Something to click: a box or a line of code.
 * @property {string} label
 * @property {string[]} about
 * @property {number[]} steps
 * @property {number | null} opens A page.
 * @property {Card[]} cards
 *
 * @typedef {object} Scene
 * @property {string} sidebar
 * @property {string} main
 * @property {string} dark Style rules for a dark theme.
 * @property {string[]} sentences
 * @property {number[]} moments For each step, the latest event of the recording that it shows.
 * @property {Record<number, [number, number]>} focus Where each step happens.
 * @property {Target[]} targets
 *
 * @typedef {object} Page
 * @property {string} name
 * @property {number | null} parent None for a tab.
 * @property {[number, string][]} words What the search can find: a target, and its words.
 * @property {string} scene Gzipped JSON, in base64.
 */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {object} properties
 * @param {...(Node | string)} children
 */
function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @type {{step: number, interval: number, pages: Page[]}} */
const data = JSON.parse(element("data").textContent ?? "");
const root = document.documentElement;
const [frame, sidebar, inspector] = ["frame", "sidebar", "inspector"].map(element);
const slider = /** @type {HTMLInputElement} */ (element("slider"));
const search = /** @type {HTMLInputElement} */ (element("search"));
const host = /** @type {HTMLElement | null} */ (window.frameElement);

let page = 0;
let step = 0;
let moment = Infinity; // the event that the reader last stepped to, at which every page opens
let timer = 0;
let scale = 1;
/** @type {number | null} The reader's own zoom, if any. */
let zoom = null;
/** @type {Scene} */
let scene;
/** @type {{node: SVGElement, runs: number[][], shows: boolean}[]} */
let groups = [];

// Steps

/** @param {number} wanted */
function show(wanted) {
  const count = scene.sentences.length;
  step = Math.max(0, Math.min(count - 1, wanted));
  for (const group of groups) {
    const shows = group.runs.some(([start, stop]) => start <= step && step < stop);
    if (shows !== group.shows) group.node.style.display = shows ? "" : "none";
    group.shows = shows;
  }
  slider.valueAsNumber = step;
  const parts = scene.sentences[step].split(/(\(\d[\d, ]*\))/); // a shape stays on one line
  element("sentence").replaceChildren(
    count > 1 ? make("b", {}, `Step ${step + 1} of ${count}`) : "",
    " ",
    ...parts.map((part, index) => (index % 2 ? make("span", {}, part) : part)),
  );
  if (step in scene.focus) bringIntoSight(...scene.focus[step]);
}

/** @param {number} wanted */
function advance(wanted) {
  show(wanted);
  moment = isAtEnd() ? Infinity : scene.moments[step];
}

/** A step by the reader, which stops Play. @param {number} wanted */
function go(wanted) {
  pause();
  advance(wanted);
}

const isAtEnd = () => step === scene.sentences.length - 1;

function pause() {
  clearInterval(timer);
  timer = 0;
  element("play").textContent = "Play";
}

function play() {
  if (isAtEnd()) advance(0);
  element("play").textContent = "Pause";
  timer = setInterval(() => {
    advance(step + 1);
    if (isAtEnd()) pause();
  }, data.interval);
}

// Pages

/** @param {string} packed @returns {Promise<Scene>} */
function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** The pages from a tab down to this one. @param {number | null} index @returns {number[]} */
const trail = (index) => (index === null ? [] : [...trail(data.pages[index].parent), index]);

/** @param {number} index */
async function open(index) {
  pause();
  page = index;
  const unpacked = await unpack(data.pages[index].scene);
  if (page !== index) return; // the reader has already asked for another
  scene = unpacked;
  const hadFocus = document.hasFocus();
  sidebar.innerHTML = scene.sidebar;
  frame.innerHTML = scene.main;
  frame.setAttribute("aria-label", data.pages[index].name);
  element("dark").textContent = scene.dark;
  groups = [...document.querySelectorAll("[data-steps]")].map((node) => ({
    node: /** @type {SVGElement} */ (node),
    runs: (node.getAttribute("data-steps") ?? "").split(" ").map((run) => run.split("-").map(Number)),
    shows: true,
  }));
  slider.max = String(scene.sentences.length - 1);
  slider.hidden = element("stepping").hidden = scene.sentences.length === 1;
  inspector.hidden = true;
  zoom = null;
  showTrail();
  resize();
  frame.scrollTo(0, 0);
  show(scene.moments.findLastIndex((each) => each <= moment));
  if (hadFocus && document.activeElement === document.body) frame.focus({ preventScroll: true });
}

/** Go up to an outer page, and to the box that was opened there. @param {number} inner */
async function leave(inner) {
  await open(data.pages[inner].parent ?? inner);
  point(scene.targets.findIndex((target) => target.opens === inner));
}

function showTrail() {
  const path = trail(page);
  for (const tab of element("tabs").querySelectorAll("button")) {
    tab.setAttribute("aria-selected", String(Number(tab.value) === path[0]));
  }
  const links = path.slice(1).flatMap((inner, at) => [
    make("button", { onclick: () => leave(inner) }, (at ? "" : "↑ ") + data.pages[path[at]].name),
    "›",
  ]);
  element("trail").replaceChildren(...links, ...(links.length ? [make("b", {}, data.pages[page].name)] : []));
}

// Size, zoom and pan

/** @param {HTMLElement} pane */
const boxOf = (pane) => pane.querySelector("svg")?.viewBox.baseVal ?? new DOMRect();

/** @param {HTMLElement} pane @param {number} factor */
function setScale(pane, factor) {
  const { width, height } = boxOf(pane);
  pane.querySelector("svg")?.setAttribute("style", `width:${width * factor}px;height:${height * factor}px`);
}

/** Size the picture: as large as fits, but never too small to read. Returns the scale that fits. */
function resize() {
  const [side, main] = [boxOf(sidebar), boxOf(frame)];
  const isNarrow = root.classList.toggle("narrow", innerWidth < 700);
  const above = element("stage").offsetTop;
  const room = host ? Math.min(900, Math.max(440, parent.innerHeight - 150 - above)) : Math.max(320, innerHeight - above - 12);
  root.style.setProperty("--room", `${room}px`);
  const width = element("stage").clientWidth - (inspector.hidden || isNarrow ? 0 : inspector.offsetWidth + 6);
  const beside = isNarrow ? 0 : side.width;
  const [across, down] = [(width - 1) / (beside + main.width), (room - 1) / main.height];
  // A tall scene scrolls, which takes room for a scroll bar.
  const wished = down < 0.8 ? Math.min(1.1, across - 16 / (beside + main.width)) : Math.min(1.6, across, down);
  const reading = Math.max(0.78, wished);
  scale = zoom ?? reading;
  setScale(sidebar, isNarrow ? Math.max(0.78, Math.min(1, width / side.width)) : reading);
  setScale(frame, scale);
  frame.style.width = isNarrow ? "" : `${Math.ceil(scale * main.width) + (scale > down ? 16 : 0)}px`;
  return Math.min(reading, (width - beside * reading - 1) / main.width, down);
}

/** Zoom, keeping one point of the frame where it is. @param {number | null} wanted */
function zoomTo(wanted, x = frame.clientWidth / 2, y = frame.clientHeight / 2) {
  const [left, top] = [(frame.scrollLeft + x) / scale, (frame.scrollTop + y) / scale];
  zoom = wanted && Math.max(0.02, Math.min(5, wanted));
  resize();
  frame.scrollTo(left * scale - x, top * scale - y);
}

function fit() {
  const whole = resize();
  zoomTo(zoom === whole ? null : whole);
  if (step in scene.focus) bringIntoSight(...scene.focus[step]);
}

/** Scroll only if a point of the scene is out of sight. @param {number} x @param {number} y */
function bringIntoSight(x, y) {
  const [left, top] = [(x - boxOf(frame).x) * scale, y * scale];
  const [width, height] = [frame.clientWidth, frame.clientHeight];
  if (Math.abs(left - frame.scrollLeft - width / 2) > 0.3 * width) frame.scrollLeft = left - width / 2;
  if (Math.abs(top - frame.scrollTop - height / 2) > 0.35 * height) frame.scrollTop = top - height / 2;
}

let dragged = 0; // how far the pointer has moved since it went down
frame.onpointerdown = () => (dragged = 0);
frame.addEventListener("pointermove", (event) => {
  if (event.buttons !== 1 || event.pointerType !== "mouse") return; // a finger scrolls by itself
  dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
  frame.scrollBy(-event.movementX, -event.movementY);
});
frame.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  const { left, top } = frame.getBoundingClientRect();
  zoomTo(scale * Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
});

// Clicking on boxes and lines

/** Outline a target, and scroll to it. @param {number} index */
function point(index) {
  document.querySelector(".chosen")?.classList.remove("chosen");
  const node = frame.querySelector(`[data-target="${index}"]`);
  if (!(node instanceof SVGRectElement)) return;
  node.classList.add("chosen");
  bringIntoSight(node.x.baseVal.value + node.width.baseVal.value / 2, node.y.baseVal.value);
}

/** Open a module. Or go to a target's next step, and show its numbers. @param {number} index */
function choose(index) {
  const target = scene.targets[index];
  if (target.opens !== null) return open(target.opens);
  if (target.cards.length) inspect(target);
  if (target.steps.length) go(target.steps.find((each) => each > step) ?? target.steps[0]);
  point(index);
}

/** @param {Event} event */
function targetOf(event) {
  const index = /** @type {Element} */ (event.target).getAttribute("data-target");
  return index === null ? null : Number(index);
}

element("stage").onclick = (event) => {
  const index = targetOf(event);
  if (index !== null && (dragged < 6 || !frame.contains(/** @type {Node} */ (event.target)))) choose(index);
};

// The inspector

/** @param {Target} target */
function inspect(target) {
  inspector.replaceChildren(
    make("h2", {}, target.label, make("button", { onclick: closeInspector }, "Close")),
    ...target.about.map((line) => make("p", {}, line)),
    ...target.cards.map(drawCard),
  );
  inspector.hidden = false;
  resize();
  if (root.classList.contains("narrow")) inspector.scrollIntoView({ block: "nearest" });
}

function closeInspector() {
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

// Search

function find() {
  const terms = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const hits = data.pages.flatMap((each, index) => {
    const place = trail(index).map((outer) => data.pages[outer].name).join(" ").toLowerCase();
    return each.words
      .map(([target, words]) => ({ index, target, words, lower: words.toLowerCase() }))
      .filter(({ lower }) => terms.some((term) => lower.includes(term)))
      .filter(({ lower }) => terms.every((term) => lower.includes(term) || place.includes(term)));
  });
  /** Whole words first, so that "blocks.1" comes before "blocks.10". @param {string} lower */
  const exact = (lower) => terms.filter((term) => lower.split(/[\s=(),]+/).includes(term)).length;
  hits.sort((a, b) => exact(b.lower) - exact(a.lower));
  const rows = hits.slice(0, 50).map(({ index, target, words }) => {
    const place = trail(index).slice(1).slice(-2).map((outer) => data.pages[outer].name).join(" › ");
    return make("button", { onclick: () => reveal(index, target) }, words, make("small", {}, place && ` in ${place}`));
  });
  const note = hits.length ? `and ${hits.length - rows.length} more` : "Nothing has that name.";
  element("found").replaceChildren(...rows, hits.length && rows.length === hits.length ? "" : make("small", {}, note));
  element("found").hidden = !terms.length;
}

/** @param {number} index @param {number} target */
async function reveal(index, target) {
  element("found").hidden = true;
  await open(index);
  if (scene.targets[target].opens === null) step = -1; // so that it goes to the first of its steps
  await choose(target);
  frame.focus({ preventScroll: true });
}

function closeSearch() {
  element("found").hidden = true;
  frame.focus({ preventScroll: true });
}

search.oninput = search.onfocus = find;
element("finder").onkeydown = (event) => {
  event.stopPropagation();
  const rows = [search, ...element("found").querySelectorAll("button")];
  const at = rows.findIndex((row) => row === event.target);
  if (event.key === "Enter" && at === 0) rows[1]?.click();
  else if (event.key === "ArrowDown") rows[at + 1]?.focus();
  else if (event.key === "ArrowUp") rows[at - 1]?.focus();
  else if (event.key === "Escape") closeSearch();
  else return;
  event.preventDefault();
};
document.onpointerdown = (event) => {
  if (!element("finder").contains(/** @type {Node} */ (event.target))) element("found").hidden = true;
};

// Controls, and keys that work wherever the focus is, as a lecturer expects of slides

/** @type {[string, string[], () => unknown][]} */
const controls = [
  ["first", ["Home"], () => go(0)],
  ["back", ["ArrowLeft", "ArrowUp", "PageUp"], () => go(step - 1)],
  ["play", [" "], () => (timer ? pause() : play())],
  ["next", ["ArrowRight", "ArrowDown", "PageDown"], () => go(step + 1)],
  ["last", ["End"], () => go(Infinity)],
  ["smaller", ["-"], () => zoomTo(scale / 1.25)],
  ["larger", ["+", "="], () => zoomTo(scale * 1.25)],
  ["fit", ["0"], fit],
];
for (const [id, , action] of controls) element(id).onclick = action;
slider.oninput = () => go(slider.valueAsNumber);
document.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const [target, control] = [targetOf(event), controls.find(([, keys]) => keys.includes(event.key))];
  if (control) control[2]();
  else if (event.key === "Enter" && target !== null) choose(target);
  else if (event.key === "/") search.focus();
  else if (event.key === "Escape" && !inspector.hidden) closeInspector();
  else if (["Escape", "Backspace"].includes(event.key) && data.pages[page].parent !== null) leave(page);
  else return;
  event.preventDefault();
};
document.onkeyup = (event) => {
  // Firefox presses the focused button when Space comes up.
  if (event.key === " " && event.target !== search) event.preventDefault();
};

// Start

function followTheme() {
  // How JupyterLab, Colab and VS Code say that the theme is dark.
  const signs = '[data-jp-theme-light="false"], [theme="dark"], .vscode-dark';
  const [system, outside] = [matchMedia("(prefers-color-scheme: dark)"), host?.ownerDocument];
  const apply = () => root.classList.toggle("dark", host ? !!host.closest(signs) : system.matches);
  system.onchange = apply;
  for (const node of outside ? [outside.documentElement, outside.body] : []) {
    new MutationObserver(apply).observe(node, { attributes: true });
  }
  apply();
}

const tabs = [...data.pages.keys()].filter((index) => data.pages[index].parent === null);
for (const index of tabs.length > 1 ? tabs : []) {
  const tab = make("button", { value: index, onclick: () => open(index) }, data.pages[index].name);
  element("tabs").appendChild(tab).setAttribute("role", "tab");
}
element("finder").hidden = data.pages.every((each) => !each.words.length);
root.classList.toggle("embedded", !!host);
followTheme();
await open(0);
advance(data.step);
onresize = resize;
if (host) {
  const fitHost = () => (host.style.height = `${document.body.offsetHeight}px`);
  new ResizeObserver(() => document.body.offsetHeight && requestAnimationFrame(fitHost)).observe(document.body);
}
