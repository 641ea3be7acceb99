import { api } from "../lib/api.js";
import { chart, fromZero } from "../lib/charts.js";
import { card, columns, figure, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { empty, Feed } from "../lib/states.js";
import { deadLetters } from "./dead-letters.js";

const STATES = { ok: "Healthy", warn: "Needs a look", down: "Down", off: "Not in use" };
const TIME = {
  title: "Time",
  time: true,
  steps: [60, 120],
  format: (seconds) => format.clock(seconds * 1000),
  tick: (seconds) => format.clock(seconds * 1000).slice(0, -3),
};

export default {
  title: "Overview",
  lead: "All workers together, live.",
  right: "admin",
  render: (signal) => [traffic(signal), columns(quality(signal), services(signal)), deadLetters(signal)],
};

function traffic(signal) {
  const throughput = chart(
    {
      label: "Events and predictions per second over the last five minutes",
      x: TIME,
      y: { format: format.rate, tick: format.compact, range: fromZero },
      lines: [
        { label: "Events", tone: "accent", area: true },
        { label: "Predictions", tone: "second", area: true },
      ],
    },
    signal,
  );
  const latency = chart(
    {
      label: "Median and 99th percentile latency over the last five minutes",
      x: TIME,
      y: { format: format.duration, range: (plot, low, high) => fromZero(plot, low, Math.max(high, 10)) },
      lines: [
        { label: "Median", tone: "accent", area: true },
        { label: "p99", tone: "second" },
      ],
    },
    signal,
  );

  function render({ moments, lag }) {
    const now = moments.at(-1);
    const series = (...names) => [
      moments.map(({ ts }) => ts / 1000),
      ...names.map((name) => moments.map((moment) => moment[name])),
    ];
    const tail =
      now.p99_ms === null ? "nothing finished just now" : `median; p99 ${format.duration(now.p99_ms)}`;
    return [
      h(
        "div",
        { class: "tiles" },
        figure("Events", format.rate(now.events_per_s), "per second"),
        figure("Predictions", format.rate(now.predictions_per_s), "per second"),
        figure("Lag", format.count(lag), "events not yet committed"),
        figure("Latency", format.duration(now.median_ms), tail),
      ),
      columns(
        card(
          { title: "Throughput", note: "Per second" },
          throughput(series("events_per_s", "predictions_per_s")),
        ),
        card({ title: "Latency", note: "From event to prediction" }, latency(series("median_ms", "p99_ms"))),
      ),
    ];
  }
  return new Feed({ load: () => api.get("traffic"), render, everyMs: 2000, signal }).element;
}

function quality(signal) {
  const calibration = chart(
    {
      label: "Observed against predicted click rate, for each tenth of the impressions",
      x: { title: "Predicted", format: format.percent, tick: format.share, range: fromZero },
      y: { format: format.percent, tick: format.share, range: fromZero },
      lines: [
        { label: "Observed", tone: "accent", dots: true },
        { label: "Perfect calibration", tone: "muted", width: 1, dash: [5, 5], value: () => "" },
      ],
    },
    signal,
  );

  async function load() {
    const [results, { current }] = await Promise.all([api.get("results"), api.get("models/click")]);
    const judged = results.versions.filter(({ auc }) => auc !== null);
    return judged.find(({ version }) => version === current) ?? judged.at(-1) ?? null;
  }

  function render(result) {
    if (!result) {
      return empty("No final labels yet", "The trainer measures these once attribution windows have closed.");
    }
    const { impressions, predicted, clicks } = result.tally;
    const [expected, observed] = ["predicted", "observed"].map((side) =>
      result.calibration.map((bin) => bin[side]),
    );
    return [
      h(
        "div",
        { class: "figures" },
        figure("AUC", format.decimal(result.auc, 3), `model ${result.version}`),
        figure("Calibration", format.decimal(predicted / clicks, 2), "predicted / observed"),
        figure("Clicks", format.compact(clicks), `of ${format.compact(impressions)} shown`),
      ),
      calibration([expected, observed, expected]),
    ];
  }
  const feed = new Feed({ load, render, everyMs: 5000, signal });
  return card({ title: "Live quality", note: "Observed click rates against those predicted" }, feed.element);
}

function services(signal) {
  const line = ({ service, state, detail }) =>
    h(
      "li",
      {},
      h("span", { class: `light ${state}`, role: "img", "aria-label": STATES[state], title: STATES[state] }),
      h("strong", {}, service),
      h("span", { class: state }, detail),
    );
  const render = (all) => h("ul", { class: "services" }, all.map(line));
  return card(
    { title: "Services" },
    new Feed({ load: () => api.get("health"), render, everyMs: 5000, signal }).element,
  );
}
