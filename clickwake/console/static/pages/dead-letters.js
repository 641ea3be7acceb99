import { api, session } from "../lib/api.js";
import { bars } from "../lib/charts.js";
import { button } from "../lib/controls.js";
import { present } from "../lib/dialogs.js";
import { card, data, facts, h, muted, prose, table } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { empty, Feed } from "../lib/states.js";

export function deadLetters(signal) {
  const feed = new Feed({ load: () => api.get("dead-letters"), render, everyMs: 5000, signal });
  const note = session.may("privacy")
    ? "Messages that workers refused. Opening one is recorded in the ledger."
    : "Messages that workers refused. Opening one needs the privacy right.";
  return card({ title: "Dead letters", note }, feed.element);
}

function render({ retained, fields, latest }) {
  if (!retained) return empty("Nothing has been refused");
  const faults = Object.entries(fields).map(([field, value]) => ({
    name: field || "whole message",
    value,
    text: format.count(value),
    tone: "second",
  }));
  const sampled = faults.reduce((sum, { value }) => sum + value, 0);
  const shown = [
    { title: "Reason", kind: "lead", cell: ({ reason }) => data(prose(reason)) },
    { title: "Refused", kind: "short", cell: ({ ts }) => muted(format.time(ts)) },
    session.may("privacy") && { kind: "actions", cell: opener },
  ];
  const scope = sampled < retained ? `the latest ${format.count(sampled)} of` : "all";
  return h(
    "div",
    { class: "aside" },
    h("div", {}, h("h3", {}, `The field at fault, in ${scope} ${format.count(retained)}`), bars(faults)),
    h("div", { class: "scroll" }, table(shown, latest)),
  );
}

function opener({ partition, offset }) {
  async function open() {
    const letter = await api.get(`dead-letters/${partition}/${offset}`);
    const binary = letter.value_base64 !== undefined;
    present("Refused message", [
      facts([
        ["Reason", data(letter.reason)],
        ["From", `${letter.topic}, partition ${letter.partition}, offset ${letter.offset}`],
      ]),
      h("pre", { tabindex: 0 }, letter.value ?? letter.value_base64 ?? "(no value)"),
      binary && muted("It is not UTF-8, so this is Base64."),
      letter.truncated && muted("Only its start was kept."),
    ]);
  }
  return button("Open", open, { "aria-label": `Open dead letter ${partition}/${offset}` });
}
