/** Pages: the tabs and the insides of modules, and the boxes and lines that can be clicked on them. */

import { inspect } from "./inspector.js";
import { chooseBarOfStep, startLanes } from "./lanes.js";
import { bringIntoSight, camera, resize } from "./sizing.js";
import { data, element, frame, host, inspector, make, now, sidebar, trail } from "./state.js";
import { follow, go, pause, readSteps, setStep } from "./steps.js";

const MOST_STEP_BUTTONS = 6;

/** @param {string} packed @returns {Promise<import("./state.js").Scene>} */
function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** Resolves to false if the reader has asked for another page meanwhile. @param {number} index */
export async function openPage(index) {
  pause();
  now.page = index;
  const scene = await unpack(data.pages[index].scene);
  if (now.page !== index) return false;
  now.scene = scene;
  const focused = document.activeElement;
  sidebar.innerHTML = scene.sidebar;
  frame.innerHTML = scene.main;
  frame.setAttribute("aria-label", data.pages[index].name);
  element("dark").textContent = scene.dark;
  inspector.hidden = true;
  camera.zoom = null;
  showTrail();
  linkCards();
  readSteps();
  now.layouts = /** @type {SVGSVGElement[]} */ ([...frame.children]);
  now.layout = 0;
  setStep(scene.moments.findLastIndex((each) => each <= now.moment));
  startLanes(go);
  resize();
  frame.scrollTo(0, 0);
  follow();
  // Keys must still work when the box that had the focus is gone.
  if (document.hasFocus() && !focused?.isConnected) frame.focus({ preventScroll: true });
  if (host?.dataset.series) tabsOfSeries()[host.dataset.series] = data.pages[trail(index)[0]].name;
  return true;
}

/** The open tab of each series of views. The notebook's window keeps it, as it outlives a view. */
export const tabsOfSeries = () => /** @type {Record<string, string>} */ (Object(parent).edutensorTabs ??= {});

/**
 * Go to a place from anywhere: a page, and on it a target and a step. The step is the target's
 * first, unless one is given.
 * @param {import("./state.js").Place} place
 */
export async function visit({ page, target, step, words, isBar }) {
  if (page !== now.page && !(await openPage(page))) return;
  const wanted = step ?? (target === undefined ? undefined : now.scene.targets[target].steps[0]);
  if (wanted !== undefined) go(wanted);
  element("tabs").scrollIntoView({ block: "nearest" }); // the reader may have scrolled down a long list
  // Beside the code and the details, a narrow page has no room left to show what a step does.
  if (target !== undefined) (step !== undefined && innerWidth < 1100 ? point : select)(target);
  if (words) pointAtWords(words);
  if (isBar) chooseBarOfStep();
}

/** In a list of findings, each card leads to the place that shows it. */
function linkCards() {
  const cards = /** @type {NodeListOf<HTMLElement>} */ (frame.querySelectorAll(".framed"));
  for (const [index, place] of data.pages[now.page].links.entries()) {
    const onclick = () => visit(place);
    const onkeydown = (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && onclick();
    Object.assign(cards[index], { tabIndex: 0, onclick, onkeydown }).setAttribute("role", "link");
  }
}

/** Outline a label, or the row or card that it is in, until the next step. @param {string} words */
function pointAtWords(words) {
  const label = [...frame.querySelectorAll("p > span, text")].find(
    (node) => node.textContent === words && !node.closest(".off") && node.getBoundingClientRect().width,
  );
  const mark = label?.closest("tr, .framed") ?? label;
  mark?.classList.add("pointed");
  mark?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/** Go up to an outer page, and to the box that was opened there. @param {number} inner */
export async function leave(inner) {
  if (await openPage(data.pages[inner].parent ?? inner)) point(now.scene.targets.findIndex((each) => each.opens === inner));
}

function showTrail() {
  const path = trail(now.page);
  for (const tab of element("tabs").querySelectorAll("button")) {
    tab.setAttribute("aria-selected", String(Number(tab.value) === path[0]));
  }
  const links = path.slice(1).flatMap((inner, at) => [
    make("button", { onclick: () => leave(inner) }, (at ? "" : "↑ ") + data.pages[path[at]].name),
    "›",
  ]);
  element("trail").replaceChildren(...links, ...(links.length ? [make("b", {}, data.pages[now.page].name)] : []));
}

/** Outline a target, and scroll to it. @param {number} index */
function point(index) {
  document.querySelector(".chosen")?.classList.remove("chosen");
  const node = frame.querySelector(`[data-target="${index}"]`);
  if (!(node instanceof SVGRectElement)) return;
  node.classList.add("chosen");
  bringIntoSight(node.x.baseVal.value + node.width.baseVal.value / 2, node.y.baseVal.value);
}

/** Show a target's details, with buttons for the steps in which it takes part. @param {number} index */
function select(index) {
  const { label, about, steps, cards } = now.scene.targets[index];
  const offered = steps.length > MOST_STEP_BUTTONS ? [...steps.slice(0, MOST_STEP_BUTTONS - 1), ...steps.slice(-1)] : steps;
  if (about.length || cards.length) inspect(label, about, offered.map((step) => [`Step ${step + 1}`, () => go(step)]), cards);
  point(index);
}

/** A module opens, a box shows its details, and a line of code goes to its next step. @param {number} index */
export function choose(index) {
  const { opens, about, cards, steps } = now.scene.targets[index];
  if (opens !== null) return openPage(opens);
  if (steps.length && !about.length && !cards.length) go(steps.find((each) => each > now.step) ?? steps[0]);
  select(index);
}
