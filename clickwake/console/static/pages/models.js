import { api } from "../lib/api.js";
import { button, input, switcher } from "../lib/controls.js";
import { badge, card, h, muted, row, table } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { empty, Feed } from "../lib/states.js";
import { actions } from "./model-actions.js";
import { study } from "./study.js";

const TASKS = { click: "Click", content: "Content", rating: "Rating" };

export default {
  title: "Models",
  lead: "Every version in the registry, and the ones that serve.",
  right: "admin",
  render,
};

function render(signal) {
  let task = "click";
  let cursors = [];
  const compared = new Map();

  async function load() {
    const asked = [
      api.get(`models/${task}`, { before: cursors.at(-1) }),
      task === "click" && api.get("results"),
    ];
    const [models, results] = await Promise.all(asked);
    const live = (version) => results?.versions?.find((each) => each.version === version);
    return {
      ...models,
      task,
      versions: models.versions.map((each) => ({ ...each, live: live(each.version) })),
    };
  }

  function turn(to) {
    cursors = to;
    return versions.refresh();
  }

  function toggle(model) {
    if (!compared.delete(model.version)) compared.set(model.version, model);
    versions.redraw();
  }

  function draw(models) {
    if (!models.versions.length) {
      return empty(`No ${models.task} model yet`, `Make one with \`clickwake train --task ${models.task}\`.`);
    }
    return [
      listing(models, compared, toggle, () => versions.refresh()),
      h(
        "div",
        { class: "row pager" },
        muted("Figures are on each model's own validation data. Tick two or more to compare them."),
        cursors.length > 0 && button("Newer", () => turn(cursors.slice(0, -1))),
        models.next && button("Older", () => turn([...cursors, models.next])),
      ),
      compared.size > 1 && comparison([...compared.values()].toSorted((a, b) => a.version - b.version)),
    ];
  }

  function choose(chosen) {
    [task, cursors] = [chosen, []];
    compared.clear();
    versions.restart();
    tuning.restart();
  }

  const versions = new Feed({ load, render: draw, everyMs: 5000, signal });
  const tuning = study(() => task, signal);
  return [
    switcher("Task", TASKS, choose),
    card({ title: "Versions" }, versions.element),
    card({ title: "Tuning", note: "The latest search for a recipe" }, tuning.element),
  ];
}

/** What is known of these models, as columns for a table. */
function measures(models) {
  const titles = new Set(models.flatMap(({ training }) => Object.keys(training?.figures ?? {})));
  const live = models.some((model) => model.live);
  return [
    { title: "Trained through", kind: "short", cell: ({ training }) => format.time(training?.through_ms) },
    { title: "Examples", kind: "number", cell: ({ training }) => format.count(training?.examples) },
    ...[...titles].map((title) => ({
      title,
      kind: "number",
      cell: ({ training }) => format.decimal(training?.figures[title], 4),
    })),
    ...(live
      ? [{ title: "Live AUC", kind: "number", cell: (model) => format.decimal(model.live?.auc, 4) }]
      : []),
  ];
}

function listing(models, compared, toggle, changed) {
  function name(model) {
    const { version, training, fault } = model;
    const tick = input({
      type: "checkbox",
      "aria-label": `Compare model ${version}`,
      checked: compared.has(version),
      disabled: !training,
      onchange: () => toggle(model),
    });
    const remark = fault || training.refusal;
    return [
      row(h("label", { class: "tick" }, tick, h("strong", {}, `Model ${version}`)), role(model, models)),
      remark ? h("p", { class: "remark" }, remark) : null,
    ];
  }
  const shown = [
    { title: "Version", kind: "lead", cell: name },
    ...measures(models.versions),
    { kind: "actions", cell: (model) => actions(model, models, changed) },
  ];
  return table(shown, models.versions);
}

function role({ version, training }, { current, canary }) {
  if (!training) return badge("Unreadable", "bad");
  if (version === current) return badge("Current", "good");
  if (version === canary?.version) return badge(`Canary, ${format.share(canary.share)}`, "info");
  return training.refusal ? badge("Refused", "warn") : null;
}

function comparison(models) {
  const names = new Set(models.flatMap(({ training }) => Object.keys(training.recipe)));
  const differing = [...names]
    .filter((name) => new Set(models.map(({ training }) => JSON.stringify(training.recipe[name]))).size > 1)
    .map((name) => ({
      title: h("code", {}, name),
      cell: ({ training }) => format.setting(training.recipe[name]),
    }));
  const shown = [
    { title: "", kind: "lead", cell: ({ title }) => title },
    ...models.map((model) => ({
      title: `Model ${model.version}`,
      kind: "number",
      cell: ({ cell }) => cell(model),
    })),
  ];
  return h(
    "section",
    { class: "inset", "aria-label": "Comparison" },
    h(
      "h3",
      {},
      differing.length
        ? "Side by side, with the settings that differ"
        : "Side by side: their recipes are the same",
    ),
    table(shown, [...measures(models), ...differing]),
  );
}
