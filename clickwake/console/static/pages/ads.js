// The catalogue's ads, a page at a time.

import { api } from "../lib/api.js";
import { button, field, form, input, submit, toast } from "../lib/controls.js";
import { ask } from "../lib/dialogs.js";
import { badge, card, chips, columns, data, h, muted, row, table } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { empty, Feed } from "../lib/states.js";

const PAGE = 10;

const pathOf = (id) => `ads/${encodeURIComponent(id)}`;

export function ads(signal) {
  let filter = {};
  let cursors = [];

  async function load() {
    const asked = api.get("ads", { ...filter, after: cursors.at(-1), limit: PAGE });
    const [page, counts] = await Promise.all([asked, api.get("catalogue")]);
    return { ...page, total: counts.ads, filter, pages: cursors.length + 1 };
  }

  function turn(to) {
    cursors = to;
    return feed.refresh();
  }

  const changing = (act) => async () => {
    if (await act()) await feed.refresh();
  };

  function render({ items, next, total, pages }) {
    if (!total)
      return empty("No ads yet", "Add one here, or import a file with `clickwake catalogue import-ads`.");
    const shown = [
      { title: "Ad", kind: "lead", cell: wording },
      { title: "Campaign", cell: ({ campaign }) => data(campaign) },
      { title: "Status", kind: "short", cell: status },
      { kind: "actions", cell: (ad) => actions(ad, changing) },
    ];
    return [
      items.length ? table(shown, items) : empty("No ad matches"),
      h(
        "div",
        { class: "row pager" },
        muted(`Page ${format.count(pages)} · ${format.counted(total, "ad")} in the catalogue`),
        button("Previous", () => turn(cursors.slice(0, -1)), { disabled: pages === 1 }),
        button("Next", () => turn([...cursors, next]), { disabled: !next }),
      ),
    ];
  }

  async function search(values) {
    filter = values;
    await turn([]);
  }

  const feed = new Feed({ load, render, signal });
  const tools = button("Add an ad", changing(add), { class: "primary" });
  return card(
    { title: "Ads", note: "A change reaches ranking within seconds", tools },
    form(
      search,
      { class: "inline", role: "search" },
      field("Words", input({ name: "search", type: "search", maxlength: 200 })),
      field("In campaign", input({ name: "campaign", type: "search" })),
      submit("Search", ""),
    ),
    feed.element,
  );
}

function wording({ id, text, keywords }) {
  return [
    h("p", { class: "clamp", dir: "auto" }, text ?? muted("No text")),
    row(muted(data(id)), chips(keywords)),
  ];
}

function status({ paused, starts, ends }) {
  if (paused) return badge("Paused", "warn");
  if (ends !== null && ends <= Date.now()) return badge("Ended");
  return starts > Date.now() ? badge("Scheduled", "info") : badge("Active", "good");
}

function actions({ id, paused }, changing) {
  const action = (verb, act, key = verb) =>
    button(verb, changing(act), { "aria-label": `${verb} ${id}`, "data-key": `${key} ${id}` });
  return row(
    action("Edit", () => edit(id)),
    action(paused ? "Resume" : "Pause", () => pause(id, !paused), "Pause"),
    action("Delete", () => remove(id)),
  );
}

// These two start from the ad as it is now: someone else may have changed it since it was listed.
async function pause(id, paused) {
  await api.put("ads", [{ ...(await api.get(pathOf(id))), paused }]);
  toast(`Ad ${id} is ${paused ? "paused" : "resumed"}.`);
  return true;
}

async function edit(id) {
  return editor("Edit the ad", await api.get(pathOf(id)), (ad) => api.put("ads", [ad]));
}

const add = () => editor("Add an ad", {}, (ad) => api.post("ads", ad));

function remove(id) {
  async function act() {
    await api.delete(pathOf(id));
    toast(`Ad ${id} is deleted.`);
  }
  const warning = h(
    "p",
    {},
    "Ad ",
    data(id),
    " is no longer ranked, and cannot be brought back. Its clicks stay.",
  );
  return ask({ title: "Delete this ad?", verb: "Delete", tone: "danger", act }, warning);
}

function editor(title, ad, save) {
  const list = (texts = []) => h("textarea", { rows: 3 }, texts.join("\n"));
  const date = (ms) => input({ type: "datetime-local", value: ms && localTime(ms) });
  const controls = {
    id: [input({ value: ad.id, required: true, readonly: "id" in ad }), String],
    campaign: [input({ value: ad.campaign, required: true }), String],
    text: [h("textarea", { rows: 3, dir: "auto", autofocus: "id" in ad }, ad.text), (text) => text || null],
    keywords: [list(ad.keywords), lines],
    categories: [list(ad.categories), lines],
    starts: [date(ad.starts), epochMs],
    ends: [date(ad.ends), epochMs],
  };
  const labelled = (name, label, hint) => field(label, controls[name][0], hint);

  async function act() {
    // What was not touched is kept exactly: a control would round a time, or split a keyword.
    const touched = Object.entries(controls).filter(
      ([, [control]]) => control.value !== control.defaultValue,
    );
    const changed = {
      ...ad,
      ...Object.fromEntries(touched.map(([name, [{ value }, read]]) => [name, read(value)])),
    };
    if (changed.ends && changed.ends <= changed.starts) throw new Error("An ad must end after it starts.");
    await save(changed);
    toast(`Ad ${changed.id} is saved.`);
  }

  return ask(
    { title, verb: "Save", act },
    columns(labelled("id", "Id"), labelled("campaign", "Campaign")),
    labelled("text", "Text"),
    columns(
      labelled("keywords", "Keywords", "one a line"),
      labelled("categories", "Categories", "one a line"),
    ),
    columns(labelled("starts", "Starts", "optional"), labelled("ends", "Ends", "optional")),
  );
}

const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
const epochMs = (text) => (text ? new Date(text).getTime() : null);
const localTime = (ms) => new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
