// What the site adds to Jupyter's pages: a bar with the course's links, saving, and messages.

import { carriedOver, typed } from "./documents.js";
import { explainStart, offerRestartOnStop } from "./kernel.js";
import { element, tell } from "./notices.js";
import { Keeper } from "./storing.js";

/**
 * Jupyter announces neither its start nor its first document to a script outside it.
 * @param {() => any} get
 */
async function awaited(get) {
  while (!get()) await new Promise((resume) => setTimeout(resume, 20));
  return get();
}

/**
 * @param {Keeper} keeper
 * @param {import("./documents.js").Notebook} lesson as the host has it now
 */
function offerCorrections(keeper, lesson) {
  const mine = () => /** @type {typeof lesson} */ (keeper.content);
  if (mine().metadata.edition === lesson.metadata.edition || typed(mine()) === typed(lesson)) return;
  const text =
    "The site has a newer version of this lesson. Updating carries your work over, except in cells " +
    "that were corrected, and keeps a copy of what you have now.";
  tell("edition", text, {
    async Update() {
      await keeper.setAside(mine(), "The lesson is updated. Your earlier version");
      keeper.content = carriedOver(lesson, mine());
    },
  });
}

/** @param {string} path from the root of JupyterLite */
async function fetched(path) {
  return (await fetch(`../${path}`)).json();
}

/**
 * @param {Keeper} keeper
 * @param {{file: string, title: string}[]} lessons
 */
async function presentLesson(keeper, lessons) {
  const index = lessons.findIndex(({ file }) => file === keeper.context.path);
  if (index < 0) return;
  const [lesson, next] = lessons.slice(index);
  element("title").textContent = lesson.title;
  if (next) {
    Object.assign(element("next"), { hidden: false, title: next.title, href: `?path=${encodeURIComponent(next.file)}` });
  }
  offerCorrections(keeper, await fetched(`files/${encodeURIComponent(lesson.file)}`));
}

const [site, listing] = await Promise.all([fetched("page/site.json"), fetched("api/contents/all.json")]);
const app = await awaited(() => Reflect.get(window, "jupyterapp"));
await app.started;

if (["notebooks", "edit"].includes(document.body.dataset.notebook ?? "")) {
  const context = await awaited(() => app.shell.currentWidget?.context);
  await context.ready;
  element("title").textContent = context.path;
  const keeper = new Keeper(app.serviceManager.contents, context, listing.content);
  if (keeper.format !== "base64") {
    await keeper.start();
    Object.assign(element("download"), { hidden: false, onclick: () => keeper.download() });
  }
  if (keeper.format === "json") {
    offerRestartOnStop(app.commands, context.sessionContext);
    explainStart(context.sessionContext, site.runtime);
    presentLesson(keeper, site.lessons);
  }
}
element("loading").remove();
