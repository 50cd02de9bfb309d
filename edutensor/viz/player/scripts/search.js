/** The search box, which finds targets on all pages. */

import { openPage, visit } from "./pages.js";
import { data, element, frame, make, now, trail } from "./state.js";

export const search = /** @type {HTMLInputElement} */ (element("search"));

function findAll() {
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
  const link = data.pages[index].links[target];
  if (!(await openPage(link?.page ?? index))) return;
  const opens = link ? null : now.scene.targets[target].opens;
  await visit(link ?? (opens === null ? { page: index, target } : { page: opens }));
  frame.focus({ preventScroll: true });
}

function closeSearch() {
  element("found").hidden = true;
  frame.focus({ preventScroll: true });
}

search.oninput = search.onfocus = findAll;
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
