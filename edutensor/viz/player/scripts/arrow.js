/** The arrow from a row of one panel to a row of another, wherever wrapping has put them. */

import { frame, now } from "./state.js";

/** It takes the same way as `_route` in `flatten.py`. @param {number} zoom */
export function drawArrow(zoom) {
  const arrow = frame.querySelector(".arrow");
  if (!(arrow instanceof SVGElement)) return;
  const [start, end] = [".leaves", ".arrives"].map((row) => frame.querySelector(row)?.getBoundingClientRect());
  const path = /** @type {Element} */ (arrow.firstElementChild);
  if (!start || !end) return path.removeAttribute("d");
  const [gap, beside] = [16 * zoom, Math.max(start.right, end.right) + 8 * zoom];
  let [x0, out, back, x1] = [start.right, beside, beside, end.right - 2 * zoom];
  if (end.left >= start.right) [x0, out, back, x1] = [start.right, start.right + gap, end.left - gap, end.left];
  if (end.right <= start.left) [x0, out, back, x1] = [start.left, start.left - gap, end.right + gap, end.right];
  const [y0, y1] = [start, end].map((row) => row.top + row.height / 2);
  const [across, wing] = [Math.abs(out - back) > gap ? end.top : y1, 6 * zoom];
  const neck = x1 + Math.sign(back - x1) * wing;
  const points = [[x0, y0], [out, y0], [out, across], [back, across], [back, y1], [x1, y1], [neck, y1 - wing], [x1, y1], [neck, y1 + wing]];
  const { left, top } = arrow.getBoundingClientRect();
  path.setAttribute("d", `M${points.map(([x, y]) => `${(x - left) / zoom} ${(y - top) / zoom}`).join("L")}`);
  arrow.style.stroke = JSON.parse(arrow.dataset.colors ?? "{}")[now.step];
}
