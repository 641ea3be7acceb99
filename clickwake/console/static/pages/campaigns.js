import { api } from "../lib/api.js";
import { gauge } from "../lib/charts.js";
import { button, switcher } from "../lib/controls.js";
import { card, data, h, muted, row, table } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { empty, Feed } from "../lib/states.js";
import { ads } from "./ads.js";

const FEW = 8;
const DWELLS = {
  converted: "Converted",
  browsed: "Browsed and left",
  accidental: "Accidental",
  unknown: "Unknown",
};

export default {
  title: "Campaigns",
  lead: "How predictions held up, and the ads on offer.",
  right: "admin",
  render: (signal) => [results(signal), ads(signal)],
};

function results(signal) {
  const view = { by: "campaign", version: "", all: false };
  const change = (changes) => {
    Object.assign(view, changes);
    feed.redraw();
  };

  function render(found) {
    if (!found.versions.length) {
      return empty("No final labels yet", "The trainer measures these once attribution windows have closed.");
    }
    if (!found.versions.some(({ version }) => version === view.version)) view.version = "";
    const byCampaign = view.by === "campaign";
    const lines = byCampaign ? campaignLines(found, view.version) : versionLines(found);
    const more = () => change({ all: !view.all });
    return [
      row(
        byCampaign && versionChoice(found, view.version, (version) => change({ version })),
        muted(`${format.time(found.from_ms)} to ${format.time(found.through_ms)}`),
        h(
          "span",
          { class: "key" },
          Object.entries(DWELLS).map(([name, label]) => h("span", { class: name }, label)),
        ),
      ),
      comparison(byCampaign ? "Campaign" : "Model", view.all ? lines : lines.slice(0, FEW)),
      lines.length > FEW &&
        row(
          button(view.all ? "Show fewer" : `Show all ${lines.length}`, more, { "data-key": "more" }),
          found.other_campaigns > 0 &&
            muted(`${format.counted(found.other_campaigns, "smaller campaign")} left out`),
        ),
    ];
  }

  const feed = new Feed({ load: () => api.get("results"), render, everyMs: 10_000, signal });
  const tools = switcher("Group results", { campaign: "By campaign", version: "By model" }, (by) =>
    change({ by }),
  );
  const note = "Impressions whose attribution window has closed";
  return card({ title: "Predicted and observed clicks", note, tools }, feed.element);
}

function campaignLines({ campaigns }, version) {
  const tallied = campaigns.map((each) => [each.campaign, version ? each.versions[version] : each.tally]);
  return tallied.filter(([, tally]) => tally).map(([name, tally]) => ({ name, ...tally }));
}

function versionLines({ versions }) {
  return versions.toReversed().map(({ version, tally }) => ({ name: `Model ${version}`, ...tally }));
}

function versionChoice({ versions }, chosen, choose) {
  const options = versions.map(({ version }) =>
    h("option", { value: version, selected: version === chosen }, `Model ${version}`),
  );
  const onchange = ({ target }) => choose(target.value);
  return h(
    "select",
    { "aria-label": "Model version", onchange },
    h("option", { value: "" }, "All models"),
    options,
  );
}

function comparison(title, lines) {
  const most = Math.max(...lines.flatMap(({ predicted, clicks }) => [predicted, clicks]));
  const clicks = (name, tone) => (line) => gauge(line[name] / most, format.count(line[name]), tone);
  const ratio = (line) => format.decimal(line.clicks ? line.predicted / line.clicks : null, 2);
  const shown = [
    { title, kind: "lead", cell: ({ name }) => h("strong", {}, data(name)) },
    { title: "Impressions", kind: "number", cell: ({ impressions }) => format.count(impressions) },
    { title: "Predicted", kind: "number", cell: clicks("predicted", "second") },
    { title: "Observed", kind: "number", cell: clicks("clicks") },
    { title: "Ratio", kind: "number", cell: ratio },
    { title: "Click rate", kind: "number", cell: (line) => format.percent(line.clicks / line.impressions) },
    { title: "Dwell of clicks", kind: "wide", cell: dwell },
  ];
  return table(shown, lines);
}

function dwell({ dwell: classes, clicks }) {
  if (!clicks) return muted("No clicks");
  const present = Object.keys(DWELLS).filter((name) => classes[name]);
  const words = (name) => `${DWELLS[name]}: ${format.count(classes[name])}`;
  const part = (name) =>
    h(
      "span",
      { class: name, title: words(name), style: { "flex-grow": classes[name] } },
      format.count(classes[name]),
    );
  return h(
    "span",
    { class: "stack", role: "img", "aria-label": present.map(words).join(", ") },
    present.map(part),
  );
}
