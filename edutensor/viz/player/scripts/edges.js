/** Whatever scrolls has a button on each edge beyond which there is more, so it never looks whole. */

import { make } from "./state.js";

/** @type {[string, string, number, number][]} */
const EDGES = [["left", "‹", -1, 0], ["right", "more ›", 1, 0], ["up", "▴", 0, -1], ["down", "more ▾", 0, 1]];

/** @param {Element} pane */
function markEdgesOf(pane) {
  const { scrollLeft, scrollTop, scrollWidth, scrollHeight, clientWidth, clientHeight } = pane;
  const beyond = [scrollLeft, scrollWidth - clientWidth - scrollLeft, scrollTop, scrollHeight - clientHeight - scrollTop];
  const outer = /** @type {HTMLElement} */ (pane.parentElement);
  EDGES.forEach(([side, words, across, down], index) => {
    const sign = outer.querySelector(`:scope > .${side}`);
    if (beyond[index] < 4) return sign?.remove();
    const onclick = () => pane.scrollBy(0.7 * across * pane.clientWidth, 0.7 * down * pane.clientHeight);
    const button = { onclick, tabIndex: -1, ariaLabel: `Scroll ${side}` };
    if (!sign) outer.append(make("div", { className: `more ${side}` }, make("button", button, words)));
  });
}

export function markEdges() {
  for (const pane of document.querySelectorAll(".scrolls")) if (pane.checkVisibility()) markEdgesOf(pane);
}

document.addEventListener("scroll", ({ target }) => {
  if (target instanceof Element && target.matches(".scrolls")) markEdgesOf(target);
}, true);
