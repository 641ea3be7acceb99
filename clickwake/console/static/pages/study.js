// A tuning study, as it runs.

import { api } from "../lib/api.js";
import { bar, chart } from "../lib/charts.js";
import { badge, facts, figure, h, row } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { empty, Feed } from "../lib/states.js";

const loss = (value) => format.decimal(value, 4);

export function study(task, signal) {
  const losses = chart(
    {
      label: "The validation loss of each trial",
      x: {
        title: "Trial",
        format: format.count,
        steps: [1, 2, 5, 10, 20, 50, 100, 200],
        range: (_plot, first, last) => [first - 0.5, last + 0.5],
      },
      y: { format: loss },
      lines: [
        { label: "Loss", tone: "second", dots: true, paths: () => null },
        { label: "Best so far", tone: "accent", paths: uPlot.paths.stepped({ align: 1 }) },
      ],
    },
    signal,
  );

  function render({ study: found }) {
    if (!found)
      return empty(
        "No study has run",
        "Start one with `clickwake train --tune TRIALS`, or set `trainer.tune_trials`.",
      );
    const { trials, wanted, optimizer, loss_name, updated_ms } = found;
    let best = null;
    const bests = trials.map((trial) => {
      if (trial.value !== null && (best === null || trial.value < best.value)) best = trial;
      return best?.value ?? null;
    });
    const stopped = (state) => `${trials.filter((trial) => trial.state === state).length} ${state}`;
    const finished = trials.length >= wanted;
    return [
      h(
        "div",
        { class: "figures" },
        figure("Trials", `${trials.length} of ${wanted}`, `${stopped("pruned")}, ${stopped("failed")}`),
        figure("Best", loss(best?.value), loss_name),
        figure("Optimizer", optimizer.toUpperCase(), `last heard ${format.time(updated_ms)}`),
      ),
      row(finished ? badge("Finished", "good") : badge("Under way", "info"), bar(trials.length / wanted)),
      best &&
        h(
          "div",
          { class: "aside" },
          h("div", {}, h("h3", {}, "The best trial"), parameters(best)),
          losses([trials.map((_, index) => index + 1), trials.map(({ value }) => value), bests]),
        ),
    ];
  }
  return new Feed({ load: () => api.get(`models/${task()}/study`), render, everyMs: 2000, signal });
}

function parameters(trial) {
  return facts(
    Object.entries(trial.parameters).map(([name, value]) => [h("code", {}, name), format.setting(value)]),
  );
}
