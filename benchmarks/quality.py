"""How well the default model predicts: clicks beside LightGBM and DIN, and interest beside LightGBM."""

import time
from collections.abc import Iterator
from statistics import mean
from typing import Any, NamedTuple

from benchmarks import quality_rivals as rivals
from benchmarks.datasets import msnbc_events
from benchmarks.quality_ablations import ablations
from benchmarks.quality_pages import counts_and_last_page, next_pages
from benchmarks.quality_setup import ATTRIBUTION_MS, KUAIRAND_CUT_MS, before, kuairand_events, seeds, show
from clickwake.simulator import Traffic, simulate
from core.labels import Examples, label
from core.predictor import Predictor
from core.recipe import Recipe
from core.times import DAY_MS
from training.metrics import Reals, click_metrics, interest_metrics, interest_outcomes
from training.train import fit

_SIMULATED = Traffic(users=10_000, events=500_000)
_SIMULATED_CUT_MS = _SIMULATED.start_ms + 5 * DAY_MS
_MSNBC_VIEWS, _QUICK_MSNBC_VIEWS = 600_000, 15_000
_MSNBC_TEST_SHARE = 0.25


class Clicks(NamedTuple):
    model: str
    seed: int
    auc: float
    log_loss: float
    predicted_over_observed: float
    cpu_s: float


class Interest(NamedTuple):
    model: str
    log_loss: float
    accuracy: float


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is the default model's mean AUC on KuaiRand over the better rival's, `margin` their difference.

    A quick run has one seed, an eighth of KuaiRand's users, few of MSNBC's, and no ablations.
    """
    kuairand = label(kuairand_events(quick), ATTRIBUTION_MS)
    runs = list(clicks(kuairand, quick))
    ours, *others = (mean(run.auc for run in runs if run.model == model) for model in _MODELS)
    figures = {
        "ratio": round(ours / max(others), 4),
        "margin": round(ours - max(others), 4),
        "clicks": show("Clicks on KuaiRand's test days", runs),
        "interest": show("The next page's category on MSNBC", interest(quick)),
    }
    if not quick:
        parts = [
            *ablations("KuaiRand", kuairand, KUAIRAND_CUT_MS),
            *ablations("simulated", label(simulate(_SIMULATED), ATTRIBUTION_MS), _SIMULATED_CUT_MS),
        ]
        figures["ablations"] = show("With parts taken away, and beside counting alone", parts)
    return figures


def clicks(examples: Examples, quick: bool) -> Iterator[Clicks]:
    learned, judged = before(examples, KUAIRAND_CUT_MS), examples.take(examples.times_ms >= KUAIRAND_CUT_MS)
    for model, predict in _MODELS.items():
        for seed in seeds(quick):
            started_s = time.process_time()
            p = predict(learned, judged, seed)
            cpu_s = round(time.process_time() - started_s, 1)
            found = click_metrics(p, p > 0.5, judged.clicked)
            yield Clicks(model, seed, found.auc, found.log_loss, found.predicted_over_observed, cpu_s)


def interest(quick: bool) -> list[Interest]:
    """The file lists user after user, so the judged pages are those of users whom no model has met."""
    examples = next_pages(msnbc_events(), _QUICK_MSNBC_VIEWS if quick else _MSNBC_VIEWS)
    cut = round(len(examples) * (1 - _MSNBC_TEST_SHARE))
    learned, judged = examples.take(slice(cut)), examples.take(slice(cut, None))
    predictor = Predictor(fit(learned, Recipe()))
    learned, judged = learned.take(learned.clicked), judged.take(judged.clicked)

    vocabulary = predictor.features.vocabulary
    known, wanted = (vocabulary.columns(part.advertised()[:, 0]) for part in (learned, judged))
    tables = (counts_and_last_page(part.impressions.histories) for part in (learned, judged))
    scores = {
        "default": predictor.campaign_scores(judged.impressions.histories),
        "LightGBM": [(slice(None), rivals.lightgbm_classes(*tables, known, vocabulary.campaigns + 1))],
    }
    found = {model: interest_metrics(interest_outcomes(own, wanted)) for model, own in scores.items()}
    return [Interest(model, metrics.log_loss, metrics.accuracy) for model, metrics in found.items()]


def _default(learned: Examples, judged: Examples, seed: int) -> Reals:
    return Predictor(fit(learned, Recipe(), seed=seed)).clicks(judged.impressions)[0]


_MODELS = {"default": _default, "LightGBM": rivals.lightgbm_clicks, "DIN": rivals.din_clicks}
