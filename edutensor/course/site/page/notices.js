// Messages at the foot of the page. Unlike JupyterLab's dialogs, they hold nothing up.

/**
 * Show a message in place of the last one on its topic.
 * @param {string} topic
 * @param {string} text
 * @param {Record<string, () => unknown>} buttons what each button does, by its label
 */
export function tell(topic, text, buttons = {}) {
  if (document.querySelector(`#notice-${topic} p`)?.textContent === text) return;
  withdraw(topic);
  const notice = Object.assign(document.createElement("div"), { id: `notice-${topic}`, role: "alert" });
  notice.append(Object.assign(document.createElement("p"), { textContent: text }));
  for (const [label, act] of Object.entries({ ...buttons, Close: () => {} })) {
    const button = Object.assign(document.createElement("button"), { textContent: label });
    button.onclick = () => {
      notice.remove();
      act();
    };
    notice.append(button);
  }
  element("notices").append(notice);
}

/** @param {string} topic */
export function withdraw(topic) {
  document.getElementById(`notice-${topic}`)?.remove();
}

/** @param {string} name a part of bar.html */
export function element(name) {
  return /** @type {HTMLElement} */ (document.getElementById(`course-${name}`));
}
