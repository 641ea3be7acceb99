"""The content model on simulated traffic in which few impressions record their keywords."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.quality_setup import ATTRIBUTION_MS, seeds, show
from clickwake.simulator import Traffic, simulate
from core.content import SHOWN_KEYWORDS
from core.events import Impression
from core.settings.content import ContentRecipe
from training.content.evaluate import popularity, predict
from training.content.examples import worded
from training.content.train import fit
from training.metrics import probability_metrics
from training.score import wordings

_TRAFFIC = Traffic(users=2_000, events=120_000, click_rate=0.15, keyword_share=0.05)
_JUDGED_EVENTS = 30_000
_RECIPES = {
    "main-only": ContentRecipe(schedule="main-only"),
    # So few labels make few batches, so the baseline also gets a second try with smaller ones.
    "main-only, batches of 64": ContentRecipe(schedule="main-only", batch_size=64),
    "pretrain": ContentRecipe(schedule="pretrain"),
    "alternate": ContentRecipe(schedule="alternate"),
}
POPULAR, FIXED, BEST = "most popular", "best fixed pair", "best possible"


class Figures(NamedTuple):
    attraction: float
    """What the chosen keywords add to the true log-odds of a click, above a pair drawn at random."""
    auc: float | None = None
    log_loss: float | None = None
    training_cpu_s: float | None = None


class _Row(NamedTuple):
    method: str
    auc: float | None
    log_loss: float | None
    attraction: float
    lowest_attraction: float
    training_cpu_s: float | None


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is the least, over the seeds, of the default schedule's two leads.

    One is the better main-only log loss over its own. The other is the odds of a click with its keywords
    over those with each ad's best fixed pair.
    """
    traffic = replace(_TRAFFIC, users=1_000, events=60_000) if quick else _TRAFFIC
    judged_events = _JUDGED_EVENTS // (5 if quick else 1)
    runs = [compare(replace(traffic, seed=seed), _RECIPES, judged_events) for seed in seeds(quick)]
    leads = []
    for figures in runs:
        own = figures[ContentRecipe().schedule]
        alone = min(each.log_loss for name, each in figures.items() if name.startswith("main-only"))
        leads += [alone / own.log_loss, math.exp(own.attraction - figures[FIXED].attraction)]
    rows = []
    for method in runs[0]:
        attractions, *rest = zip(*(figures[method] for figures in runs), strict=True)
        auc, log_loss, cpu_s = (None if None in column else fmean(column) for column in rest)
        rows.append(_Row(method, auc, log_loss, fmean(attractions), min(attractions), cpu_s))
    return {"ratio": round(min(leads), 4), "methods": show(f"Simulated wording, {len(runs)} seeds", rows)}


def compare(traffic: Traffic, recipes: Mapping[str, ContentRecipe], judged_events: int) -> dict[str, Figures]:
    """Learn from this traffic. Judge on other users of the same ads, all of whose keywords are recorded."""
    learned = simulate(traffic)
    users = traffic.users * judged_events // traffic.events
    fresh = simulate(
        replace(traffic, users=users, events=judged_events, keyword_share=1, seed=traffic.seed + 100)
    )
    examples, judged = (worded(log, log.ads, ATTRIBUTION_MS) for log in (learned, fresh))
    shown = [event for event in fresh if isinstance(event, Impression)]
    truth = {event.id: fresh.attraction(event.id) for event in shown}

    def gain(impression: str, keywords: Sequence[str]) -> float:
        return sum(truth[impression][each] - fmean(truth[impression].values()) for each in keywords)

    def best_by(impression: Impression, worth: Mapping[str, float]) -> float:
        return gain(
            impression.id, sorted(truth[impression.id], key=lambda each: -worth[each])[:SHOWN_KEYWORDS]
        )

    figures = {}
    for name, recipe in recipes.items():
        started_s = time.process_time()
        bundle = fit(examples, recipe, seed=traffic.seed)
        cpu_s = time.process_time() - started_s
        found = probability_metrics(*predict(bundle, judged)[1:])
        chosen = wordings(fresh, fresh.ads, bundle, name)
        attraction = fmean(gain(each.impression, [k.keyword for k in each.keywords]) for each in chosen)
        figures[name] = Figures(attraction, found.auc, found.log_loss, cpu_s)

    rates = defaultdict(examples.clicked.mean, zip(examples.texts, popularity(examples), strict=True))
    found = probability_metrics(
        np.array([rates[text] for text in judged.texts])[judged.keywords.values],
        judged.clicked[judged.keywords.owners],
    )
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    # No real system could know these: each keyword's true attraction, summed over all the training traffic.
    for event in learned:
        if isinstance(event, Impression):
            totals[event.ad].update(learned.attraction(event.id))
    return figures | {
        POPULAR: Figures(fmean(best_by(event, rates) for event in shown), found.auc, found.log_loss),
        FIXED: Figures(fmean(best_by(event, totals[event.ad]) for event in shown)),
        BEST: Figures(fmean(best_by(event, truth[event.id]) for event in shown)),
    }
