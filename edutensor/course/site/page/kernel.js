// Says why Python does not start, and makes Stop useful.

import { tell, withdraw } from "./notices.js";

const PATIENCE_SECONDS = 120;
const RELOAD = { Reload: () => location.reload() };

/**
 * What is wrong with the way that the host serves one of Python's files, if anything.
 * @param {string} name
 */
async function faultOf(name) {
  const answer = await fetch(`../static/pyodide/${name}`, { method: "HEAD" }).catch(() => null);
  if (!answer || [405, 501].includes(answer.status)) return undefined; // these say nothing of the file
  if (!answer.ok) return `the host answers ${answer.status} for ${name}. It must serve every file of the site.`;
  const type = answer.headers.get("Content-Type") ?? "no type";
  const needed = name.endsWith(".mjs") ? "text/javascript" : name.endsWith(".wasm") ? "application/wasm" : "";
  if (type.includes(needed.replace(/.*\//, ""))) return undefined;
  return `the host serves ${name} as ${type}. It must serve .${name.split(".").at(-1)} files as ${needed}.`;
}

/**
 * @param {any} session the notebook's session context
 * @param {string[]} files the names of Python's files
 */
export async function explainStart(session, files) {
  if (!("WebAssembly" in window)) {
    return tell("kernel", "Python cannot start: WebAssembly is turned off in this browser, as in Lockdown Mode.");
  }
  const [fault] = (await Promise.all(files.map(faultOf))).filter(Boolean);
  if (fault) return tell("kernel", `Python cannot start: ${fault} Please tell your instructor.`);

  // The kernel reports a failure to start only as a rejected promise, whose reason is a string.
  /** @param {unknown} reason */
  const fail = (reason) => tell("kernel", `Python cannot start: ${String(reason).trim().split("\n").at(-1)}`, RELOAD);
  const slow = "Python has not started yet. It downloads about 25 MB, so check your connection.";
  const timer = setTimeout(() => tell("kernel", slow, RELOAD), 1000 * PATIENCE_SECONDS);
  addEventListener("unhandledrejection", ({ reason }) => {
    if (typeof reason !== "string" || reason.endsWith("was disposed")) return;
    clearTimeout(timer);
    fail(reason);
  });

  // Pyodide starts without a package whose download broke off. This import also saves the first cell its wait.
  await session.ready;
  const request = { code: "__import__('edutensor') and None", silent: true, store_history: false };
  const { content } = await session.session.kernel.requestExecute(request).done.finally(() => clearTimeout(timer));
  if (content.status === "ok" || content.ename === "Kernel Interrupt") withdraw("kernel");
  else fail(`edutensor cannot be imported (${content.evalue}). A download may have broken off.`);
}

/**
 * Python in a tab takes no signals, so Stop only cancels the cells that wait.
 * @param {any} commands
 * @param {any} session
 */
export function offerRestartOnStop(commands, session) {
  const text =
    "A running cell can be stopped only by restarting Python. Your text is kept. " +
    "Variables are lost, so run the earlier cells again.";
  commands.commandExecuted.connect((/** @type {unknown} */ _, /** @type {{id: string}} */ { id }) => {
    if (id === "notebook:interrupt-kernel" && session.kernelDisplayStatus === "busy") {
      tell("stop", text, { "Restart Python": () => session.restartKernel() });
    }
  });
  session.statusChanged.connect(() => session.kernelDisplayStatus === "busy" || withdraw("stop"));
}
