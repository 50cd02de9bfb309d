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
const fetched = async (path) => (await fetch(`../${path}`)).json();

/** @type {[{lessons: {file: string, title: string}[], runtime: string[]}, any]} */
const [{ lessons, runtime }, listing] = await Promise.all([fetched("page/site.json"), fetched("api/contents/all.json")]);
const app = await awaited(() => Reflect.get(window, "jupyterapp"));
await app.started;
element("loading").remove();

if (["notebooks", "edit"].includes(document.body.dataset.notebook ?? "")) {
  const context = await awaited(() => app.shell.currentWidget?.context);
  await context.ready;
  const keeper = new Keeper(app.serviceManager.contents, context, listing.content);
  if (keeper.format !== "base64") {
    keeper.start();
    Object.assign(element("download"), { hidden: false, onclick: () => keeper.download() });
  }
  element("title").textContent = context.path;

  if (keeper.format === "json") {
    offerRestartOnStop(app.commands, context.sessionContext);
    explainStart(context.sessionContext, runtime);
    const index = lessons.findIndex(({ file }) => file === context.path);
    if (index >= 0) {
      element("title").textContent = lessons[index].title;
      const next = lessons[index + 1];
      if (next) Object.assign(element("next"), { hidden: false, title: next.title, href: `?path=${encodeURIComponent(next.file)}` });
      offerCorrections(keeper, await fetched(`files/${encodeURIComponent(context.path)}`));
    }
  }
}
