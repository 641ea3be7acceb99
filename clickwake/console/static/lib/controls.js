// Buttons and forms. One that starts a call shows that it is busy, and ignores a second press meanwhile.

import { fill, h, prose } from "./dom.js";

const TOAST_MS = 6000;

/** A failure of `act` becomes a toast. */
export function button(text, act, attributes = {}) {
  const onclick = ({ currentTarget }) =>
    busy(currentTarget, act).catch((error) => toast(error.message, "bad"));
  return h("button", { type: "button", onclick, ...attributes }, text);
}

export const submit = (text, tone = "primary") => h("button", { type: "submit", class: tone }, text);

/** `act` gets the form's values by name. What it returns, or its failure, is shown at the form's end. */
export function form(act, attributes, ...content) {
  const outcome = h("div", { class: "outcome", role: "status" });
  async function onsubmit(event) {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(element, event.submitter));
    await busy(event.submitter ?? element, async () => {
      fill(outcome);
      fill(outcome, await act(values).catch((error) => notice("bad", h("p", {}, prose(error.message)))));
    });
  }
  const element = h("form", { onsubmit, ...attributes }, content, outcome);
  return element;
}

export const input = (attributes) => h("input", { autocomplete: "off", spellcheck: "false", ...attributes });

export function field(label, control, hint) {
  return h("label", { class: "field" }, h("span", {}, label, hint && h("small", {}, hint)), control);
}

export function notice(tone, ...content) {
  return h("div", { class: `notice ${tone}`, role: tone === "bad" && "alert" }, content);
}

/** One of a few choices, given as `{value: label}`. Being radio buttons, they follow the arrow keys. */
export function switcher(name, choices, choose) {
  const options = Object.entries(choices).map(([value, label], index) =>
    h(
      "label",
      {},
      input({ type: "radio", name, value, checked: !index, onchange: () => choose(value) }),
      label,
    ),
  );
  return h("div", { class: "switcher", role: "radiogroup", "aria-label": name }, options);
}

export function toast(text, tone = "good") {
  const element = h("div", { class: `toast ${tone}` }, text);
  document.querySelector("#toasts").replaceChildren(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

// Disabling the control would take the keyboard's focus from it.
async function busy(control, act) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await act();
  } finally {
    control.ariaBusy = null;
  }
}
