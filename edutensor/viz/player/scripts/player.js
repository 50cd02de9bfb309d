/**
 * The player of every view, in a notebook and in a saved page: its controls, and its start.
 *
 * Python lays a view out once, as HTML and SVG whose elements list the steps at which they show.
 * Text from the user's program goes in through `textContent`, or is escaped within that markup.
 * `page.py` joins these modules into one script, so their top-level names must all differ, and an
 * import takes one line.
 */

import { followHeight, followTheme } from "./host.js";
import { closeInspector } from "./inspector.js";
import { activeLanes } from "./lanes.js";
import { choose, leave, openPage, tabsOfSeries } from "./pages.js";
import { search } from "./search.js";
import { camera, fitDrawing, readAt, resize, zoomTo } from "./sizing.js";
import { data, element, frame, host, inspector, make, now, root } from "./state.js";
import { go, playOrPause, slider } from "./steps.js";

/** @param {Event} event */
function targetOf(event) {
  const index = /** @type {Element} */ (event.target).getAttribute("data-target");
  return index === null ? null : Number(index);
}

element("stage").onclick = (event) => {
  const [index, isInFrame] = [targetOf(event), frame.contains(/** @type {Node} */ (event.target))];
  if (isInFrame && camera.dragged >= 6) return;
  const stage = /** @type {Element} */ (event.target).closest("[data-go]");
  if (stage) go(Number(stage.getAttribute("data-go")));
  else if (isInFrame && frame.classList.contains("overview")) readAt(event);
  else if (index !== null) choose(index);
};

/** A timeline zooms along its time axis, and anything else as a whole. @param {number} direction */
const zoomBy = (direction) => (activeLanes() ? activeLanes()?.zoom(2 ** direction) : zoomTo(camera.scale * 1.25 ** direction));

// The keys work wherever the focus is, as a lecturer expects of slides.
/** @type {[string, string[], () => unknown][]} */
const controls = [
  ["first", ["Home"], () => go(0)],
  ["back", ["ArrowLeft", "ArrowUp", "PageUp"], () => go(now.step - 1)],
  ["play", [" "], playOrPause],
  ["next", ["ArrowRight", "ArrowDown", "PageDown"], () => go(now.step + 1)],
  ["last", ["End"], () => go(Infinity)],
  ["smaller", ["-", "s"], () => zoomBy(-1)],
  ["larger", ["+", "=", "w"], () => zoomBy(1)],
  ["fit", ["0"], () => (activeLanes() ? activeLanes()?.zoom(0) : fitDrawing())],
  ["", ["a"], () => activeLanes()?.pan(-0.25)],
  ["", ["d"], () => activeLanes()?.pan(0.25)],
  ["", [","], () => activeLanes()?.selectNext(-1)],
  ["", ["."], () => activeLanes()?.selectNext(1)],
];
for (const [id, , action] of controls) if (id) element(id).onclick = action;
slider.oninput = () => go(slider.valueAsNumber);

/** Space presses a tab or another button, except among the controls. @param {KeyboardEvent} event */
const presses = ({ key, target }) => key === " " && target instanceof HTMLButtonElement && !target.closest("#controls");

document.onkeydown = (event) => {
  if (event.key === "Tab") root.classList.add("tabbing");
  if (event.altKey || event.ctrlKey || event.metaKey || presses(event)) return;
  const [target, control] = [targetOf(event), controls.find(([, keys]) => keys.includes(event.key))];
  if (control) control[2]();
  else if (event.key === "Enter" && target !== null) choose(target);
  else if (event.key === "/") search.focus();
  else if (event.key === "Escape" && !inspector.hidden) closeInspector();
  else if (["Escape", "Backspace"].includes(event.key) && data.pages[now.page].parent !== null) leave(now.page);
  else return;
  event.preventDefault();
};
document.onkeyup = (event) => {
  // Firefox presses the focused button when Space comes up.
  if (event.key === " " && event.target !== search && !presses(event)) event.preventDefault();
};

const tabs = [...data.pages.keys()].filter((index) => data.pages[index].parent === null);
for (const index of tabs.length > 1 ? tabs : []) {
  const tab = make("button", { value: index, onclick: () => openPage(index) }, data.pages[index].name);
  element("tabs").appendChild(tab).setAttribute("role", "tab");
}
element("finder").hidden = data.pages.every((each) => !each.words.length);
root.classList.toggle("embedded", !!host);
followTheme();
const remembered = host?.dataset.series && tabsOfSeries()[host.dataset.series];
await openPage(data.first);
go(data.step);
const lastTab = tabs.find((index) => data.pages[index].name === remembered);
if (lastTab) await openPage(lastTab);
let knownWidth = innerWidth;
onresize = () => {
  // An iframe's height follows its page, so only a new width is news there.
  if (!host || innerWidth !== knownWidth) resize();
  knownWidth = innerWidth;
};
if (host) followHeight(host);
