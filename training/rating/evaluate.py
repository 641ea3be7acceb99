"""Judge a rating model on later ratings, beside baselines and beside itself with parts left out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from msgspec import Struct, structs

from core.consent import DEFAULT_RULES, Rules
from core.errors import ClickwakeError
from core.events import Event
from core.rating import RatingBundle, RatingPredictor
from core.rating.bundle import Gains, Stars
from core.rating.predictor import WITHOUT_SC
from core.times import format_time
from training.evaluation import Comparison
from training.rating.examples import RatingExamples, label
from training.rating.first_stage import with_best_gains
from training.rating.metrics import RATING_FIGURES, RatingMetrics, rating_metrics
from training.trainer.evidence import ratio


class Gain(Struct, frozen=True):
    """The share of the squared error that a part removes."""

    share: float
    error: float
    """Its standard error, over users."""


class RatingReport(Struct, frozen=True):
    ratings: int
    off_scale: int
    """How many of them were beyond the model's scale, and count as its ends."""
    mean: RatingMetrics
    biases: RatingMetrics
    """The item's bias, and the user's recent level."""
    first_stage: RatingMetrics
    without_sc: RatingMetrics | None
    model: RatingMetrics
    gains: dict[str, Gain]
    """By part."""

    def judged(self) -> str:
        clipped = f", of which {self.off_scale:,} are off its scale and count as the nearer end"
        return f"{self.ratings:,} ratings{clipped if self.off_scale else ''}"

    def contenders(self) -> dict[str, RatingMetrics]:
        titled = {
            "Mean": self.mean,
            "Biases": self.biases,
            "First stage": self.first_stage,
            "LSTM": self.without_sc,
            "LSTM-SC": self.model,
        }
        return {title: metrics for title, metrics in titled.items() if metrics}

    def comparisons(self) -> Sequence[Comparison]:
        figures = {"share": "Share of squared error removed", "error": "Standard error"}
        return [
            Comparison("Ratings", RATING_FIGURES, self.contenders()),
            Comparison("What each part adds", figures, self.gains),
        ]


def evaluate(
    events: Iterable[Event], bundle: RatingBundle, *, from_ms: int | None = None, rules: Rules = DEFAULT_RULES
) -> RatingReport:
    """Judge the ratings from `from_ms` on: by default, those after the bundle's training data."""
    from_ms = bundle.summary.through_ms + 1 if from_ms is None else from_ms
    examples = label(events, rules=rules)
    judged = examples.take(examples.times_ms >= from_ms)
    if not len(judged):
        raise ClickwakeError(
            f"There is no rating to judge from {format_time(from_ms)} on. "
            "Give later events, or start from an earlier time."
        )
    return judge(judged, bundle)


def judge(examples: RatingExamples, bundle: RatingBundle) -> RatingReport:
    design, asked = bundle.design, (examples.histories, examples.items)
    observed, predictor = design.scale.clipped(examples.stars), RatingPredictor(bundle)
    # This baseline's one setting is chosen on the judged ratings, which flatters it.
    tasteless = structs.replace(design, gains=Gains(0, 0, 0))
    tasteless = with_best_gains(tasteless, predictor.features.items, examples, ["level"])
    biases = RatingPredictor(replace(bundle, design=tasteless)).first_stage_each(*asked)
    first, whole = predictor.first_stage_each(*asked), predictor.predict_each(*asked)
    plain = RatingPredictor(bundle, WITHOUT_SC).predict_each(*asked) if bundle.part(WITHOUT_SC) else None

    def metrics(predicted: Stars) -> RatingMetrics:
        return rating_metrics(predicted, observed, design.scale)

    def gain(before: Stars, after: Stars) -> Gain:
        old, new = np.square(before - observed), np.square(after - observed)
        return Gain(*ratio(old - new, old, examples.users)) if old.any() else Gain(0, 0)

    gains = {"Item factors": gain(biases, first)}
    if plain is None:
        gains |= {"LSTM-SC": gain(first, whole)}
    else:
        gains |= {"LSTM": gain(first, plain), "Split convolutions": gain(plain, whole)}
    return RatingReport(
        ratings=len(examples),
        off_scale=int(np.sum(observed != examples.stars)),
        mean=metrics(np.full(len(observed), design.scale.mean)),
        biases=metrics(biases),
        first_stage=metrics(first),
        without_sc=None if plain is None else metrics(plain),
        model=metrics(whole),
        gains=gains,
    )
