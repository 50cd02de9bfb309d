// Two changes to the browser's own functions, which must be made before Jupyter starts.

// Static hosts send no Cache-Control, and a browser then guesses how long a file stays valid. It
// would go on showing a lesson that has been corrected. So each fetch checks with the host.
const plainFetch = window.fetch;
window.fetch = (what, options) => plainFetch(what, { cache: "no-cache", ...options });

// Python sends a message for each write. A loop that prints sends them faster than the page can
// draw, and then even Stop cannot be pressed. So they are joined, and a cell's text has a limit.
const MOST_CHARACTERS = 100_000;
window.Worker = class extends Worker {
  /** @type {any} the kernel's message that is held back, with all the text since */
  #held = null;
  #request = "";
  #printed = 0;

  /** @param {ConstructorParameters<typeof Worker>} args */
  constructor(...args) {
    super(...args);
    this.addEventListener("message", (event) => {
      if (!event.isTrusted) return; // it comes from #release
      const message = event.data?._kernelMessage;
      if (message?.type === "clear_output") this.#printed = 0;
      if (message?.type !== "stream") return this.#release();
      event.stopImmediatePropagation();
      this.#hold(message);
    });
  }

  /** @param {{bundle: {name: string, text: string}, parentHeader?: {msg_id: string}}} message */
  #hold(message) {
    const { bundle, parentHeader: { msg_id: request = "" } = {} } = message;
    if (request !== this.#request || bundle.name !== this.#held?.bundle.name) this.#release();
    if (request !== this.#request) [this.#request, this.#printed] = [request, 0];
    const room = MOST_CHARACTERS - this.#printed;
    if (room < 0) return;
    this.#printed += bundle.text.length;
    if (bundle.text.length > room) {
      bundle.text = `${bundle.text.slice(0, room)}\n[A cell's text is cut off after ${MOST_CHARACTERS} characters.]\n`;
    }
    if (this.#held) {
      this.#held.bundle.text += bundle.text;
    } else {
      this.#held = message;
      setTimeout(() => this.#release(), 100);
    }
  }

  #release() {
    const data = { _kernelMessage: this.#held };
    this.#held = null;
    if (data._kernelMessage) this.dispatchEvent(new MessageEvent("message", { data }));
  }
};
