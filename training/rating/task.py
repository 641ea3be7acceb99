"""The rating model as a task."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.ads import Ad
from core.events import Event
from core.rating import RatingBundle, RatingPredictor
from core.settings import Settings
from core.settings.rating import RatingRecipe
from core.settings.trainer import Trainer
from core.times import DAY_MS
from training.loop import Progress
from training.metrics import Reals
from training.rating import faults, train
from training.rating.chart import stages_chart
from training.rating.evaluate import RatingReport, evaluate
from training.rating.examples import RatingExamples, label
from training.rating.metrics import RATING_FIGURES, rating_metrics
from training.rating.search import RatingSearch
from training.task import BaseTask, Breakdown, Chart, Predictions, by_history, with_device
from training.trainer.evidence import ERRORS, Check, ratio


class RatingTask(BaseTask[RatingExamples, RatingRecipe, RatingBundle]):
    name = "rating"
    loss_name = "Squared error"
    evidence_name = "ratings"
    event_types = ("rating",)
    search = RatingSearch()

    def recipe(self, settings: Settings) -> RatingRecipe:
        return with_device(settings.rating, settings)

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
        return Predictions(np.arange(len(examples)), predicted, bundle.design.scale.clipped(examples.stars))

    def losses(self, predicted: Reals, observed: Reals) -> Reals:
        errors: Reals = np.square(predicted - observed)
        return errors

    def calibration(
        self, bundle: RatingBundle, predictions: Predictions, users: NDArray[Any], rules: Trainer
    ) -> Check:
        errors = predictions.predicted - predictions.observed
        bias = ratio(errors, np.ones(len(errors)), users)
        limit = rules.max_miscalibration * bundle.design.scale.deviation
        return Check(
            "Calibration",
            bias.low(ERRORS) <= limit and bias.high(ERRORS) >= -limit,
            f"On average it predicts {bias.value:+.3f} against the ratings given "
            f"(standard error {bias.error:.3f}). Up to {limit:.3f} either way is allowed.",
        )

    def figures(self, bundle: RatingBundle, predictions: Predictions) -> dict[str, float | None]:
        _, predicted, observed = predictions
        metrics = rating_metrics(np.asarray(predicted, np.float64), observed, bundle.design.scale)
        return {title: getattr(metrics, name) for name, title in RATING_FIGURES.items()}

    def window_ms(self, settings: Settings) -> float:
        return settings.rating.window_days * DAY_MS

    def survey(
        self, examples: RatingExamples, rules: Trainer, current: RatingBundle | None
    ) -> tuple[RatingExamples, Sequence[Check]]:
        sound, check = faults.survey(examples, rules)
        return examples.take(sound), [check]

    def charts(self, bundle: RatingBundle, predictions: Mapping[str, Predictions]) -> Sequence[Chart]:
        summary = bundle.summary
        stages = ", ".join(f"{title} {rmse:.4f}" for title, rmse in summary.rmse_by_stage.items())
        note = (
            f"RMSE on its {summary.validation_examples:,} validation ratings, before it learned from them: "
            f"{stages}. What LSTM-SC gains or loses against LSTM is due to its split-convolution modules."
        )
        return [Chart("What each part adds", note, stages_chart(summary.rmse_by_stage))]

    def breakdowns(self, examples: RatingExamples) -> Sequence[Breakdown]:
        return [by_history("Earlier ratings", examples.histories.end - examples.histories.start)]


RATING = RatingTask()
