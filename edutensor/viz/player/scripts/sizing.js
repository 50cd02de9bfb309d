/** Fits a page to its frame. Blocks wrap. A drawing shrinks while it is legible, and then scrolls. */

import { drawArrow } from "./arrow.js";
import { markEdges } from "./edges.js";
import { clamp, element, frame, host, inspector, now, root, sidebar } from "./state.js";

export const camera = {
  scale: 1,
  /** The reader's own zoom, if any. */
  zoom: /** @type {number | null} */ (null),
  /** How far the pointer has moved since it went down. */
  dragged: 0,
};

/** @param {HTMLElement} pane */
const boxOf = (pane) => pane.querySelector("svg")?.viewBox.baseVal ?? new DOMRect();

/** @param {HTMLElement} pane @param {number} factor */
function setScale(pane, factor) {
  const { width, height } = boxOf(pane);
  pane.querySelector("svg")?.setAttribute("style", `width:${width * factor}px;height:${height * factor}px`);
}

/** A table that is too wide first wraps its cells, and then its rows. A deck keeps its height. */
export function fitBlocks() {
  for (const table of frame.querySelectorAll("table")) {
    if (!table.checkVisibility()) continue;
    const outer = /** @type {HTMLElement} */ (table.parentElement);
    const room = outer.clientWidth - 2 * parseFloat(getComputedStyle(outer).paddingLeft);
    table.classList.remove("tight", "stacked");
    for (const form of ["tight", "stacked"]) if (table.offsetWidth > room + 1) table.classList.add(form);
  }
  for (const deck of decks()) deck.style.minHeight = `${deck.offsetHeight}px`;
  drawArrow(camera.scale);
  markEdges();
}

const decks = () => /** @type {NodeListOf<HTMLElement>} */ (frame.querySelectorAll(".deck"));

/** Show the widest layout that is legible in this much room, or else the narrowest. @param {number} room */
function chooseLayout(room) {
  const { layouts, scene } = now;
  now.layout = layouts.findIndex((each) => each === layouts.at(-1) || each.viewBox.baseVal.width * scene.least[1] <= room);
  if (frame.children.length === 1 && layouts[now.layout].isConnected) return;
  frame.querySelector(".chosen")?.classList.remove("chosen");
  frame.replaceChildren(layouts[now.layout]);
}

/** The names of a graph's lanes stay at the top. */
function pin() {
  frame.querySelector(".pinned")?.setAttribute("transform", `translate(0 ${frame.scrollTop / camera.scale})`);
}

/** Returns the scale at which all of a drawing shows. */
export function resize() {
  const { flows, least } = now.scene;
  const isNarrow = root.classList.toggle("narrow", innerWidth < 700);
  root.classList.toggle("flows", flows);
  const above = element("stage").offsetTop;
  const room = host ? clamp(parent.innerHeight - 150 - above, 440, 900) : Math.max(320, innerHeight - above - 12);
  root.style.setProperty("--room", `${room}px`);
  let whole = 1;
  if (flows) {
    camera.scale = camera.zoom ?? 1;
    frame.style.width = "";
    for (const deck of decks()) deck.style.minHeight = "";
  } else {
    const side = boxOf(sidebar);
    const beside = isNarrow ? 0 : side.width;
    // The details do not count here, so a box stays where it was clicked.
    chooseLayout(element("stage").clientWidth - beside * least[0] - (isNarrow ? 1 : 17));
    const main = boxOf(frame);
    const width = element("stage").clientWidth - (inspector.hidden || isNarrow ? 0 : inspector.offsetWidth + 6);
    const [across, down] = [(width - 1) / (beside + main.width), (room - 1) / main.height];
    // A tall scene scrolls, which takes room for a scroll bar.
    const wished = down < least[1] ? Math.min(1.1, across - 16 / (beside + main.width)) : Math.min(1.6, across, down);
    const sideScale = Math.max(least[0], isNarrow ? Math.min(1, width / side.width) : wished);
    const left = width - beside * sideScale - 1;
    const reading = Math.max(least[1], Math.min(wished, left / main.width));
    camera.scale = camera.zoom ?? reading;
    setScale(sidebar, sideScale);
    setScale(frame, camera.scale);
    frame.style.width = isNarrow ? "" : `${Math.ceil(camera.scale * main.width) + (camera.scale > down ? 16 : 0)}px`;
    frame.style.maxWidth = "100%";
    whole = Math.min(reading, left / main.width, down < least[1] ? (room - 20) / main.height : down);
  }
  frame.style.zoom = flows ? String(camera.scale) : "";
  element("overview").hidden = !frame.classList.toggle("overview", !flows && camera.scale < least[1] - 1e-6);
  fitBlocks();
  pin();
  return whole;
}

/** Zoom, keeping one point of the frame where it is. @param {number | null} wanted */
export function zoomTo(wanted, x = frame.clientWidth / 2, y = frame.clientHeight / 2) {
  const [left, top] = [(frame.scrollLeft + x) / camera.scale, (frame.scrollTop + y) / camera.scale];
  camera.zoom = wanted && (now.scene.flows ? clamp(wanted, 1, Math.max(1, innerWidth / 380)) : clamp(wanted, 0.02, 5));
  resize();
  frame.scrollTo(left * camera.scale - x, top * camera.scale - y);
  markEdges();
}

/** Show all of a drawing, or go back to reading size. */
export function fitDrawing() {
  const whole = resize();
  zoomTo(camera.zoom === whole ? null : whole);
  showFocus();
}

export function showFocus() {
  const place = now.scene.focus[now.layout][now.step];
  if (place) bringIntoSight(...place);
}

/** From the overview to reading size, at the place that was clicked. @param {MouseEvent} event */
export function readAt({ clientX, clientY }) {
  const { left, top } = /** @type {Element} */ (frame.querySelector("svg")).getBoundingClientRect();
  const [x, y] = [(clientX - left) / camera.scale, (clientY - top) / camera.scale];
  zoomTo(null);
  bringIntoSight(x + boxOf(frame).x, y);
}

/** Scroll only if a point of the scene is out of sight. @param {number} x @param {number} y */
export function bringIntoSight(x, y) {
  const [left, top] = [(x - boxOf(frame).x) * camera.scale, y * camera.scale];
  const [width, height] = [frame.clientWidth, frame.clientHeight];
  if (Math.abs(left - frame.scrollLeft - width / 2) > 0.3 * width) frame.scrollLeft = left - width / 2;
  if (Math.abs(top - frame.scrollTop - height / 2) > 0.35 * height) frame.scrollTop = top - height / 2;
}

frame.onscroll = pin;
frame.onpointerdown = () => (camera.dragged = 0);
frame.addEventListener("pointermove", (event) => {
  if (now.scene.flows || event.buttons !== 1 || event.pointerType !== "mouse") return; // a finger scrolls by itself
  camera.dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
  frame.scrollBy(-event.movementX, -event.movementY);
});
frame.addEventListener("wheel", (event) => {
  if (now.scene.flows || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  const { left, top } = frame.getBoundingClientRect();
  zoomTo(camera.scale * Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
});
