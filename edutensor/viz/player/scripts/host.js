/** Living in a notebook: its theme, and the height of the iframe. */

import { host, root } from "./state.js";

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
 * The iframe is as high as the page. It does not give up height that is on the screen, though,
 * until the reader scrolls: near a notebook's end, that would pull everything down.
 * @param {HTMLElement} iframe
 */
export function followHeight(iframe) {
  const fitHost = () => {
    const [needed, { top, height }] = [document.body.offsetHeight, iframe.getBoundingClientRect()];
    const kept = isTouched && top + height > 0 ? Math.min(height, parent.innerHeight - top) : 0;
    if (needed) iframe.style.height = `${Math.max(needed, kept)}px`;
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
