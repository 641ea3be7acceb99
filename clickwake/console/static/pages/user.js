import { api, session } from "../lib/api.js";
import { bars } from "../lib/charts.js";
import { button, field, form, input, notice, submit } from "../lib/controls.js";
import { badge, card, chips, columns, data, fill, h, muted, row } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { empty, failure, loading } from "../lib/states.js";
import { explanation, timeline } from "./explanation.js";

const FAINTEST_MARK = 0.3;

export default {
  title: "User",
  lead: "What the models make of one person, and why. Every look is recorded in the ledger.",
  right: "privacy",
  render,
};

function render() {
  const shown = h(
    "div",
    { class: "feed" },
    h("div", { class: "card" }, empty("Nobody is shown", "Enter a user's id, as their events give it.")),
  );
  let turn = 0;

  async function show(question) {
    const mine = ++turn;
    const content = await api.post("privacy/profile", question).then(
      (found) => profile(found, (ad) => show({ ...question, ad })),
      (error) => failure(error, () => show(question)),
    );
    if (mine === turn) fill(shown, content);
  }

  async function lookUp({ user, query }) {
    session.subject = user;
    fill(shown, loading());
    await show({ user, query: query.trim() || null });
  }

  const search = form(
    lookUp,
    { class: "card inline", role: "search" },
    field("User id", input({ name: "user", value: session.subject, required: true, autofocus: true })),
    field("Query", input({ name: "query" }), "optional"),
    submit("Look up"),
  );
  return [search, shown];
}

function profile(found, explain) {
  const part = (name, lack, draw) => (found[name] ? draw(found[name]) : empty(lack, found.absent[name]));
  const why = (draw) => part("explanation", "No score to explain", draw);
  const missed = new Set(
    [found.ranking, found.explanation, found.interests, found.recommendations].flatMap(
      (each) => each?.missed ?? [],
    ),
  );
  return [
    h(
      "div",
      { class: "subject" },
      h("h2", {}, data(found.user)),
      standing(found.consent),
      h("a", { href: "#privacy" }, "Privacy requests"),
    ),
    found.as_of_ms &&
      notice(
        "info",
        `This history is too old to count today, so it is shown as of ${format.time(found.as_of_ms)}.`,
      ),
    missed.size > 0 && notice("warn", `These answers had to do without: ${[...missed].join(", ")}.`),
    columns(
      card(
        {
          title: "Ranked ads",
          note: "Likeliest click first. Marked words drew more than their share of attention.",
        },
        part("ranking", "No ranking", (ranking) => rankedAds(ranking, found, explain)),
      ),
      card({ title: "Why this score", note: "On a page of which nothing is known" }, why(explanation)),
    ),
    columns(
      card(
        { title: "Campaign interests", note: "The chance that their next click is on each" },
        part("interests", "No interests", interests),
      ),
      card(
        { title: "Recommended products", note: "Unrated ones, by the rating predicted" },
        part("recommendations", "No recommendations", products),
      ),
    ),
    card({ title: "Timeline", note: "The steps that the model reads, newest first" }, why(timeline)),
  ];
}

function standing(consent) {
  if (!consent) return badge("Consent unknown", "warn");
  const { personalised, ts } = consent;
  if (personalised === null) return badge("No consent choice yet");
  return badge(`${personalised ? "Agreed" : "Refused"} ${format.time(ts)}`, personalised ? "good" : "warn");
}

function rankedAds(ranking, found, explain) {
  if (!ranking.ads.length) return empty("No active ads", "Add some on the Campaigns page.");
  const texts = new Map(found.ads.map((ad) => [ad.id, ad.text]));
  const item = ({ id, campaign, p_click, words, keywords }) =>
    h(
      "li",
      {},
      h("strong", { class: "number" }, format.percent(p_click)),
      h(
        "div",
        {},
        texts.get(id) && h("p", { dir: "auto" }, highlighted(texts.get(id), words)),
        row(muted(data(id), " · ", data(campaign)), chips(keywords.map(({ keyword }) => keyword))),
      ),
      button("Explain", () => explain(id), {
        "aria-label": `Explain ${id}`,
        "aria-pressed": String(id === found.explanation?.ad),
      }),
    );
  return h("ol", { class: "ranked" }, ranking.ads.map(item));
}

/** Places count code points, and words may overlap, as the pairs of characters in Chinese do. */
function highlighted(text, words) {
  const letters = Array.from(text);
  const strengths = letters.map(() => 0);
  const weights = words.map(({ weight }) => weight);
  const [even, most] = [
    weights.reduce((sum, weight) => sum + weight, 0) / words.length,
    Math.max(...weights),
  ];
  for (const { start, end, weight } of words.toSorted((a, b) => a.weight - b.weight)) {
    const lead = most > even ? (weight - even) / (most - even) : 0;
    if (lead >= 0) strengths.fill(FAINTEST_MARK + (1 - FAINTEST_MARK) * lead, start, end);
  }
  const starts = [...letters.keys()].filter((at) => strengths[at] !== strengths[at - 1]);
  return starts.map((start, index) => {
    const run = letters.slice(start, starts[index + 1]).join("");
    return strengths[start] ? h("mark", { style: { "--share": strengths[start] } }, run) : run;
  });
}

function interests({ campaigns }) {
  if (!campaigns.length)
    return empty("No history", "Interests come from what a user has browsed and clicked.");
  return bars(campaigns.map(({ campaign, p }) => ({ name: campaign, value: p, text: format.percent(p) })));
}

function products({ products: all, personalised }) {
  if (!all.length) return empty("No products to offer");
  const item = ({ id, title, predicted }) =>
    h(
      "li",
      {},
      data(title ?? id),
      title && muted(data(id)),
      h("span", { class: "number" }, format.decimal(predicted, 2)),
    );
  return [
    h("ol", { class: "list" }, all.map(item)),
    !personalised && muted("None of their own ratings went into these."),
  ];
}
