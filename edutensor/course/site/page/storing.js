// Keeps the open document in the browser's storage. This replaces JupyterLab's saving, which waits
// for seconds, stores a lesson that nobody edited, and stops at a dialog if two saves overlap.

import { typed, withOutputsOf } from "./documents.js";
import { element, tell, withdraw } from "./notices.js";

/** @typedef {import("./documents.js").Content} Content */

const DELAY_MILLISECONDS = 250;

export class Keeper {
  /**
   * @param {any} files JupyterLab's contents manager
   * @param {any} context the open document's context, once it is ready
   * @param {{path: string, last_modified: string}[]} onHost the files that the site hands out
   */
  constructor(files, context, onHost) {
    this.onHost = onHost;
    this.files = files;
    this.context = context;
    this.format = context.contentsModel.format;
    /** What the storage held when this tab last read or wrote it: its time, and its typed text. */
    this.modified = context.contentsModel.last_modified;
    this.base = typed(this.content);
    /** @type {string | undefined} */
    this.beingWritten = undefined;
    this.draftKey = this.draftPrefix + Math.random();
    this.queue = Promise.resolve();
    this.timer = 0;
    this.isWaiting = false;
    this.hasFailed = false;
  }

  async start() {
    this.context.save = () => this.sync(true);
    const store = () => {
      this.timer = 0;
      if (!this.isWaiting) this.sync();
      this.leaveDraft();
    };
    this.context.model.contentChanged.connect(() => (this.timer ||= setTimeout(store, DELAY_MILLISECONDS)));
    for (const moment of ["focus", "visibilitychange", "pagehide"]) addEventListener(moment, store);
    addEventListener("beforeunload", (event) => this.hasFailed && event.preventDefault());
    await this.recoverDrafts().catch((error) => this.fail(error));
  }

  /** @returns {Content} */
  get content() {
    return this.format === "json" ? this.context.model.toJSON() : this.context.model.toString();
  }

  set content(content) {
    if (typeof content === "string") this.context.model.fromString(content);
    else this.context.model.fromJSON(content);
  }

  /** Outputs alone do not turn a file of the host's into a private copy. */
  get isFromHost() {
    return this.onHost.some((file) => file.path === this.context.path && file.last_modified === this.modified);
  }

  get draftPrefix() {
    return `draft of ${new URL("..", location.href).pathname}${this.context.path}\n`;
  }

  /** Bring the document and the storage into agreement. Saves take turns, also between tabs. */
  sync(isAskedFor = false) {
    const turn = async () => {
      this.isWaiting = false;
      await this.followOtherTabs();
      await this.write(isAskedFor);
    };
    this.isWaiting = true;
    this.queue = this.queue
      .then(async () => await (navigator.locks?.request(this.draftPrefix, turn) ?? turn())) // HTTP has no locks
      .catch((error) => this.fail(error));
    return this.queue;
  }

  /** @param {Error} error */
  fail(error) {
    [this.hasFailed, this.isWaiting] = [true, false];
    element("state").textContent = "Not saved";
    const text = `This browser cannot store your work (${error.message || error}). Download it before you leave.`;
    tell("storage", text, { Download: () => this.download() });
  }

  /** Take over what another tab stored. If both tabs have edits, the other's go into a copy. */
  async followOtherTabs() {
    const path = this.context.path;
    const found = await this.files.get(path, { content: false }).catch(() => null); // it may be deleted
    if (!found || found.last_modified === this.modified) return;
    const stored = await this.files.get(path, { content: true, format: this.format });
    const [theirs, mine] = [typed(stored.content), typed(this.content)];
    if (theirs !== this.base && theirs !== mine) {
      if (mine === this.base) {
        this.content = stored.content;
        this.context.model.dirty = false;
      } else {
        await this.setAside(stored.content, "This file was changed in another tab too. That version");
      }
    }
    [this.base, this.modified] = [theirs, stored.last_modified];
  }

  /** @param {boolean} isAskedFor */
  async write(isAskedFor) {
    const { model, path, contentsModel } = this.context;
    const content = this.content;
    const text = typed(content);
    const isDue = isAskedFor || this.hasFailed || text !== this.base || (model.dirty && !this.isFromHost);
    model.dirty = false;
    if (!isDue) return localStorage.removeItem(this.draftKey);
    this.beingWritten = text;
    const saved = await this.files.save(path, { type: contentsModel.type, format: this.format, content });
    [this.base, this.modified, this.beingWritten, this.hasFailed] = [text, saved.last_modified, undefined, false];
    if (!element("state").textContent) navigator.storage?.persist?.(); // Firefox asks, so not before an edit
    element("state").textContent = "Saved";
    withdraw("storage");
    if (typed(this.content) === text) localStorage.removeItem(this.draftKey);
  }

  /** A page that is closing cannot wait for IndexedDB. localStorage is immediate, but too small for outputs. */
  leaveDraft() {
    const content = withOutputsOf(this.content);
    const bases = [this.base, this.beingWritten ?? this.base];
    if (bases.every((base) => base === typed(content))) localStorage.removeItem(this.draftKey);
    else localStorage.setItem(this.draftKey, JSON.stringify({ bases, content }));
  }

  async recoverDrafts() {
    for (const key of Object.keys(localStorage).filter((each) => each.startsWith(this.draftPrefix))) {
      const { bases, content } = JSON.parse(localStorage[key]);
      const now = typed(this.content);
      if (bases.includes(now)) this.content = withOutputsOf(content, this.content);
      else if (typed(content) !== now) await this.setAside(content, "A tab closed with edits of its own. Its version");
      await this.sync();
      if (!this.hasFailed) localStorage.removeItem(key);
    }
  }

  /**
   * Store a version under a name of its own, and say so.
   * @param {Content} content
   * @param {string} subject the start of the message
   */
  async setAside(content, subject) {
    const { path, contentsModel } = this.context;
    let [copy, number] = ["", 0];
    do copy = path.replace(/(\.[^./]*)?$/, (/** @type {string} */ ending) => ` (copy ${++number})${ending}`);
    while (await this.files.get(copy, { content: false }).catch(() => null));
    await this.files.save(copy, { type: contentsModel.type, format: this.format, content });
    tell("copy", `${subject} is kept as “${copy}”, under Files on the front page.`, {
      "Open it": () => open(`?path=${encodeURIComponent(copy)}`),
    });
  }

  /** It comes from the page and not from the storage, so it works when that has failed. */
  download() {
    const content = this.content;
    const text = typeof content === "string" ? content : `${JSON.stringify(content, null, 1)}\n`;
    const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: this.context.path.split("/").at(-1) }).click();
  }
}
