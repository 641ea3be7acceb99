// Loading, empty and failed states, and data that keeps its part of the page up to date.

import { button } from "./controls.js";
import { fill, h, prose } from "./dom.js";

export const loading = () => h("div", { class: "state loading", role: "status" }, "Loading…");

export function empty(title, advice) {
  return h("div", { class: "state" }, h("strong", {}, title), advice && h("p", {}, prose(advice)));
}

export function failure(error, retry) {
  const words = [h("strong", {}, "This could not be loaded"), h("p", {}, prose(error.message))];
  return h("div", { class: "state failed", role: "alert" }, words, button("Try again", retry));
}

/** `element` shows `render(await load())`: at once, and then `everyMs` until `signal` aborts. */
export class Feed {
  element = h("div", { class: "feed" }, loading());
  #options;
  #turn = 0;
  #timer;
  #shown;
  #draw = loading;

  constructor(options) {
    this.#options = options;
    options.signal.addEventListener("abort", () => clearTimeout(this.#timer));
    this.refresh();
  }

  /** An answer to an earlier question is dropped, if it comes after a later one was asked. */
  async refresh() {
    const { load, render, signal } = this.#options;
    const turn = ++this.#turn;
    clearTimeout(this.#timer);
    const [state, draw] = await load().then(
      (found) => [JSON.stringify(found), () => render(found)],
      (error) => [error.message, () => failure(error, () => this.refresh())],
    );
    if (turn !== this.#turn || signal.aborted) return;
    this.#draw = draw;
    if (state !== this.#shown) this.redraw();
    this.#shown = state;
    this.#schedule();
  }

  /** Shows that it is loading, for when the question has changed and the old answer would mislead. */
  restart() {
    this.#shown = undefined;
    this.#draw = loading;
    this.redraw();
    return this.refresh();
  }

  redraw() {
    fill(this.element, this.#draw());
  }

  // A dialog gives the focus back to the button that opened it, so that button must still be there.
  #schedule() {
    if (!this.#options.everyMs) return;
    const resting = () => document.hidden || document.querySelector("dialog");
    this.#timer = setTimeout(() => (resting() ? this.#schedule() : this.refresh()), this.#options.everyMs);
  }
}
