"""The rating model as a task."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.ads import Ad
from core.events import Event
from core.labels import Flags
from core.rating import RatingBundle, RatingPredictor
from core.settings import Settings
from core.settings.rating import RatingRecipe
from core.settings.trainer import Trainer
from core.times import DAY_MS
from training.loop import Progress
from training.metrics import Reals
from training.rating import train
from training.rating.chart import stages_chart
from training.rating.evaluate import RatingReport, evaluate
from training.rating.examples import RatingExamples, label
from training.rating.metrics import RATING_FIGURES, rating_metrics
from training.rating.search import RatingSearch
from training.task import BaseTask, Breakdown, Chart, Predictions
from training.trainer.evidence import ERRORS, Check, ratio

_HISTORIES = {"None": 0, "1 to 3": 1, "4 to 15": 4, "16 to 63": 16, "64 or more": 64}


class _Scaled(Predictions):
    """Ratings mean little without their model's scale."""

    bundle: RatingBundle

    def by(self, bundle: RatingBundle) -> "_Scaled":
        self.bundle = bundle
        return self

    def of(self, examples: Flags) -> "_Scaled":
        return _Scaled(*super().of(examples)).by(self.bundle)


class RatingTask(BaseTask[RatingExamples, RatingRecipe, RatingBundle]):
    name = "rating"
    loss_name = "Squared error"
    evidence_name = "ratings"
    search = RatingSearch()

    def recipe(self, settings: Settings) -> RatingRecipe:
        return settings.rating

    def examples(
        self, events: Iterable[Event], ads: Iterable[Ad], settings: Settings, until_ms: int | None = None
    ) -> RatingExamples:
        return label(events, until_ms, settings.rules())

    def fit(
        self, examples: RatingExamples, recipe: RatingRecipe, *, seed: int = 0, on_progress: Progress | None
    ) -> RatingBundle:
        return train.fit(examples, recipe, seed=seed, on_progress=on_progress)

    def evaluate(
        self,
        events: Iterable[Event],
        ads: Iterable[Ad],
        settings: Settings,
        bundle: RatingBundle,
        from_ms: int | None,
    ) -> RatingReport:
        return evaluate(events, bundle, from_ms=from_ms, rules=settings.rules())

    def predict(self, bundle: RatingBundle, examples: RatingExamples) -> Predictions:
        predicted = RatingPredictor(bundle).predict_each(examples.histories, examples.items)
        return _Scaled(np.arange(len(examples)), predicted, bundle.design.scale.clipped(examples.stars)).by(
            bundle
        )

    def losses(self, predicted: Reals, observed: Reals) -> Reals:
        errors: Reals = np.square(predicted - observed)
        return errors

    def calibration(self, predictions: Predictions, users: NDArray[Any], rules: Trainer) -> Check:
        errors = predictions.predicted - predictions.observed
        bias = ratio(errors, np.ones(len(errors)), users)
        limit = rules.max_miscalibration * _bundle_of(predictions).design.scale.deviation
        return Check(
            "Calibration",
            bias.low(ERRORS) <= limit and bias.high(ERRORS) >= -limit,
            f"On average it predicts {bias.value:+.3f} against the ratings given "
            f"(standard error {bias.error:.3f}). Up to {limit:.3f} either way is allowed.",
        )

    def figures(self, predictions: Predictions) -> dict[str, float | None]:
        scale = _bundle_of(predictions).design.scale
        metrics = rating_metrics(predictions.predicted, predictions.observed, scale)
        return {title: getattr(metrics, name) for name, title in RATING_FIGURES.items()}

    def window_ms(self, settings: Settings) -> float:
        return settings.rating.window_days * DAY_MS

    def charts(self, predictions: Mapping[str, Predictions]) -> Sequence[Chart]:
        summary = _bundle_of(next(iter(predictions.values()))).summary
        stages = ", ".join(f"{title} {rmse:.4f}" for title, rmse in summary.rmse_by_stage.items())
        note = (
            f"RMSE on its {summary.validation_examples:,} validation ratings, before it learned from them: "
            f"{stages}. What LSTM-SC gains or loses against LSTM is due to its split-convolution modules."
        )
        return [Chart("What each part adds", note, stages_chart(summary.rmse_by_stage))]

    def breakdowns(self, examples: RatingExamples) -> Sequence[Breakdown]:
        bands = np.digitize(examples.histories.end - examples.histories.start, list(_HISTORIES.values()))
        by_history = {name: bands == band for band, name in enumerate(_HISTORIES, 1) if band in bands}
        return [Breakdown("By history length", "Earlier ratings", by_history)]


def _bundle_of(predictions: Predictions) -> RatingBundle:
    assert isinstance(predictions, _Scaled)
    return predictions.bundle


RATING = RatingTask()
