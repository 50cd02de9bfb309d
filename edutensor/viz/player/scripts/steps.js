/** Steps. Each element lists the steps at which it shows or is marked, so a step only sets classes. */

import { followStep } from "./lanes.js";
import { fitBlocks, showFocus } from "./sizing.js";
import { clamp, data, element, make, now } from "./state.js";

export const slider = /** @type {HTMLInputElement} */ (element("slider"));
let timer = 0;
/** @type {{node: Element, name: string, runs: number[][], isSet: boolean}[]} */
let switches = [];

/** Read the lists of a page that has just been opened. */
export function readSteps() {
  switches = ["steps", "marked", "wrong", "leaves", "arrives"].flatMap((name) =>
    [...document.querySelectorAll(`[data-${name}]`)].map((node) => ({
      node,
      name: name === "steps" ? "off" : name,
      runs: (node.getAttribute(`data-${name}`) ?? "").split(" ").map((run) => run.split("-").map(Number)),
      isSet: false,
    })),
  );
  slider.max = String(now.scene.sentences.length - 1);
  slider.hidden = element("stepping").hidden = now.scene.sentences.length === 1;
}

/** Hide and show for a step, without measuring anything. @param {number} wanted */
export function setStep(wanted) {
  const { sentences } = now.scene;
  const step = (now.step = clamp(wanted, 0, sentences.length - 1));
  for (const each of switches) {
    const isSet = each.runs.some(([start, stop]) => start <= step && step < stop) !== (each.name === "off");
    if (isSet !== each.isSet) each.node.classList.toggle(each.name, isSet);
    each.isSet = isSet;
  }
  document.querySelector(".pointed")?.classList.remove("pointed");
  slider.valueAsNumber = step;
  const parts = sentences[step].split(/(\(\d[\d, ]*\)|\d (?:[KMGT]i)?B\b|\d [mµ]?s\b)/); // a shape or a unit stays on its line
  element("sentence").replaceChildren(
    sentences.length > 1 ? make("b", {}, `Step ${step + 1} of ${sentences.length}`) : "",
    " ",
    ...parts.map((part, index) => (index % 2 ? make("span", {}, part) : part)),
  );
}

/** Bring what happens at the step into sight. */
export function follow() {
  showFocus();
  followStep();
  if (now.scene.flows) fitBlocks();
}

/** @param {number} wanted */
function advance(wanted) {
  setStep(wanted);
  follow();
  now.moment = isAtEnd() ? Infinity : now.scene.moments[now.step];
}

/** A step by the reader, which stops Play. @param {number} wanted */
export function go(wanted) {
  pause();
  advance(wanted);
}

const isAtEnd = () => now.step === now.scene.sentences.length - 1;

export function pause() {
  clearInterval(timer);
  timer = 0;
  element("play").textContent = "Play";
}

export function playOrPause() {
  if (timer) return pause();
  if (isAtEnd()) advance(0);
  element("play").textContent = "Pause";
  timer = setInterval(() => {
    advance(now.step + 1);
    if (isAtEnd()) pause();
  }, data.interval);
}
