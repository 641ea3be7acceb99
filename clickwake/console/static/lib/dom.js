// Elements. Every string becomes a text node or an attribute, never markup.

/** `on...` attributes are listeners, and `style` is an object. Null, undefined and false are left out. */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes).filter(([, value]) => given(value))) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

/** Gives a container new content, and the focus to whatever has taken the focused control's place. */
export function fill(container, ...content) {
  const focused = container.contains(document.activeElement) && document.activeElement;
  container.replaceChildren(...nodes(content));
  if (!focused) return;
  const controls = [...container.querySelectorAll("a, button:enabled, input, select, summary")];
  const heir = controls.find((control) => identity(control) === identity(focused));
  if (!heir) container.tabIndex = -1;
  (heir ?? container).focus({ preventScroll: true });
}

const given = (value) => value !== null && value !== undefined && value !== false;
const nodes = (children) => children.flat(Infinity).filter(given);
const identity = (control) => control.dataset.key ?? control.ariaLabel ?? control.textContent;

/** Text from outside, which must not turn the direction of the words around it. */
export const data = (text) => h("bdi", {}, text);
/** A message in which, as in the API's, `backticks` mark a name or a command. */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));
export const muted = (...content) => h("span", { class: "muted" }, content);
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
export const chips = (texts) => h("span", { class: "chips" }, texts.map(data));
export const row = (...content) => h("div", { class: "row" }, content);
export const columns = (...content) => h("div", { class: "columns" }, content);

export function card({ title, note, tools }, ...content) {
  const heading = h("div", {}, h("h2", {}, title), note && h("p", {}, note));
  return h("section", { class: "card", "aria-label": title }, h("header", {}, heading, tools), content);
}

/** A large number with its name, and a remark below. */
export function figure(name, value, remark) {
  const parts = [h("span", {}, name), h("strong", {}, value), h("small", {}, remark)];
  return h("div", { class: "figure", role: "group", "aria-label": name }, parts);
}

export function facts(entries) {
  const pairs = entries.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
  return h("dl", { class: "facts" }, pairs);
}

/** Each column is `{title, cell(item), kind}`. On a phone, a row becomes a block with the titles in it. */
export function table(shown, items) {
  const used = shown.filter(Boolean);
  const heads = used.map(({ title, kind }) => h("th", { scope: "col", class: kind }, title));
  const cells = (item) =>
    used.map(({ title, cell, kind }) => h("td", { class: kind, "data-title": title }, cell(item)));
  const body = h(
    "tbody",
    {},
    items.map((item) => h("tr", {}, cells(item))),
  );
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, heads)), body));
}

export function download(name, blob) {
  const url = URL.createObjectURL(blob);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
