// Modal dialogs. The browser keeps the focus inside one, closes it on Escape, and gives the focus back.

import { button, form, submit } from "./controls.js";
import { h } from "./dom.js";

/** Shows something until it is closed. */
export function present(title, content, kind = "") {
  const close = button("Close", () => dialog.close());
  const dialog = open(title, kind, h("header", {}, h("h2", {}, title), close), content);
}

/** Asks before acting. Resolves to whether `act` was done; while it fails, the dialog stays and says why. */
export function ask({ title, verb, tone, act }, ...content) {
  return new Promise((resolve) => {
    let acting = Promise.resolve(false);
    async function confirm(values) {
      const attempt = act(values);
      acting = attempt.then(() => true).catch(() => false);
      await attempt;
      dialog.close();
    }
    const cancel = button("Cancel", () => dialog.close(), { autofocus: tone === "danger" });
    const buttons = h("footer", {}, cancel, submit(verb, tone));
    const dialog = open(title, "", h("h2", {}, title), form(confirm, {}, content, buttons));
    // Closing it does not call back what was already sent.
    dialog.addEventListener("close", () => resolve(acting));
  });
}

function open(title, kind, ...content) {
  const dialog = h("dialog", { class: kind, "aria-label": title, onclose: () => dialog.remove() }, content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
