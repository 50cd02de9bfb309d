/** Living in a notebook: its theme, and the height of the iframe. */

import { host, make, root } from "./state.js";

export function followTheme() {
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

/**
 * A browser keeps the cell that has the cursor in place. If that is below a view that changes its
 * height, the view would move under the reader's pointer.
 * @param {Document} outside
 */
function suspendAnchoring(outside) {
  const rule = outside.head.appendChild(make("style", {}, "html, div { overflow-anchor: none }"));
  parent.setTimeout(rule.remove.bind(rule), 300);
}

/**
 * The iframe is as high as the page. It does not give up height that is on the screen, though,
 * until the reader scrolls: near a notebook's end, that would pull everything down.
 * @param {HTMLElement} iframe
 */
export function followHeight(iframe) {
  const fitHost = () => {
    const [needed, { top, height }] = [document.body.offsetHeight, iframe.getBoundingClientRect()];
    const kept = isTouched && top + height > 0 ? Math.min(height, parent.innerHeight - top) : 0;
    const wanted = Math.max(needed, kept);
    if (!needed || wanted === height) return;
    if (isTouched) suspendAnchoring(iframe.ownerDocument);
    iframe.style.height = `${wanted}px`;
  };
  let isTouched = false;
  for (const kind of ["pointerdown", "keydown"]) addEventListener(kind, () => (isTouched = true), true);
  new ResizeObserver(() => requestAnimationFrame(fitHost)).observe(document.body);
  // Once it is out of sight, the spare height can go.
  new IntersectionObserver(([{ isIntersecting }]) => {
    isTouched &&= isIntersecting;
    fitHost();
  }).observe(root);
}
