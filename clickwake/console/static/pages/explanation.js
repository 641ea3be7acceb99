// Why an ad gets its score: the ensemble's members, and the events of the user's past.

import { bars, gauge } from "../lib/charts.js";
import { badge, chips, data, figure, h, muted, row, table } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { empty } from "../lib/states.js";

const MOVERS = 5;
const KINDS = { browse: ["Browsed", ""], impression: ["Shown", "info"], click: ["Clicked", "good"] };

export function explanation({ ad, model, p_click, p_click_without_history, members, timeline: events }) {
  const scores = members.map(({ window, p_click: value }) => ({
    name: `Last ${window} steps`,
    value,
    text: format.percent(value),
  }));
  const movers = events
    .filter(({ effect }) => effect)
    .toSorted((a, b) => Math.abs(b.effect) - Math.abs(a.effect))
    .slice(0, MOVERS);
  const mover = (event) => h("li", {}, kind(event), subject(event), effect(event, largest(events)));
  return [
    h(
      "div",
      { class: "figures" },
      figure("Chance of a click", format.percent(p_click), [data(ad), `, by model ${model}`]),
      figure("Without history", format.percent(p_click_without_history), "as for a stranger"),
    ),
    h("div", {}, h("h3", {}, "Each member's score"), bars(scores)),
    movers.length > 0 &&
      h(
        "div",
        {},
        h("h3", {}, "Events that moved it most"),
        h("ol", { class: "list movers" }, movers.map(mover)),
      ),
  ];
}

export function timeline({ timeline: events }) {
  if (!events.length) return empty("No history", "This user is new or unknown, has refused, or was erased.");
  const most = largest(events);
  const shown = [
    { title: "Event", kind: "lead", cell: (event) => row(kind(event), subject(event)) },
    { title: "Time", kind: "short", cell: ({ ts }) => muted(format.time(ts)) },
    { title: "Effect on the score", kind: "number", cell: (event) => effect(event, most) },
  ];
  return h("div", { class: "scroll" }, table(shown, events.toReversed()));
}

const largest = (events) => Math.max(...events.map((event) => Math.abs(event.effect)));
const kind = ({ type }) => badge(...KINDS[type]);

function subject({ ad, campaign, categories, dwell_ms, converted }) {
  return row(
    ad && h("span", {}, data(ad), campaign && muted(" · ", data(campaign))),
    !ad && chips(categories),
    dwell_ms !== null && muted(`stayed ${format.duration(dwell_ms)}`),
    converted && badge("Converted", "good"),
  );
}

function effect({ effect: change }, most) {
  return gauge(Math.abs(change) / most, format.points(change), change < 0 ? "second" : "");
}
