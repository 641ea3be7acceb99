"""The click model as a task, and what any task that is labelled by clicks shares with it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from core.ads import Ad
from core.bundle import Bundle
from core.events import Event
from core.labels import Examples, Flags, label
from core.predictor import Predictor
from core.recipe import Recipe
from core.settings import Settings
from core.settings.trainer import Trainer
from core.vocabulary import CAMPAIGN
from training import train
from training.evaluate import Report, evaluate
from training.loop import Progress
from training.metrics import PROBABILITY_FIGURES, Reals, interest_outcomes, probability_metrics
from training.task import BaseTask, Breakdown, Chart, Kind, Predictions, by_history
from training.trainer import charts, faults
from training.trainer.evidence import ERRORS, Check, losses, ratio
from training.tuning.recipes import CLICK_SEARCH, AnyRecipe

_MAX_CAMPAIGNS = 20

Shown = TypeVar("Shown", bound=Examples)


class ProbabilityTask(BaseTask[Shown, AnyRecipe, Kind]):
    """Its examples are impressions, and it predicts whether they were clicked."""

    loss_name = "Log loss"

    def losses(self, predicted: Reals, observed: Flags) -> Reals:
        return losses(predicted, observed)

    def calibration(
        self, bundle: Kind, predictions: Predictions, users: NDArray[Any], rules: Trainer
    ) -> Check:
        level = ratio(
            predictions.predicted.astype(np.float64), predictions.observed.astype(np.float64), users
        )
        limit = 1 + rules.max_miscalibration
        return Check(
            "Calibration",
            level.low(ERRORS) <= limit and level.high(ERRORS) >= 1 / limit,
            f"It predicts {level.value:.2f} times the clicks observed (standard error {level.error:.2f}). "
            f"From {1 / limit:.2f} to {limit:.2f} is allowed.",
        )

    def figures(self, bundle: Kind, predictions: Predictions) -> dict[str, float | None]:
        _, p_click, clicked = predictions
        metrics = probability_metrics(p_click, clicked) if 0 < clicked.sum() < len(clicked) else None
        return {title: getattr(metrics, name, None) for name, title in PROBABILITY_FIGURES.items()}

    def survey(self, examples: Shown, rules: Trainer, current: Any) -> tuple[Shown, Sequence[Check]]:
        summary = current and current.summary
        earlier_rate = summary.clicks / summary.examples if summary and summary.examples else None
        sound, check = faults.survey(examples, rules, earlier_rate)
        return examples.take(sound), [check]

    def closed(self, examples: Shown, settings: Settings) -> Shown:
        return replace(examples, end_ms=int(examples.times_ms[-1]) + settings.training.attribution_ms)

    def charts(self, bundle: Kind, predictions: Mapping[str, Predictions]) -> Sequence[Chart]:
        scores = {name: own.predicted for name, own in predictions.items()}
        clicked = next(iter(predictions.values())).observed
        tenths = "Tenths of the predictions, with two standard errors."
        return [
            Chart("ROC", "The dashed line is a guess.", charts.roc_chart(scores, clicked)),
            Chart("Calibration", tenths, charts.calibration_chart(scores, clicked)),
        ]

    def breakdowns(self, examples: Shown) -> Sequence[Breakdown]:
        campaigns = examples.advertised()[:, 0]
        keys, counts = np.unique(campaigns, return_counts=True)
        largest = keys[np.argsort(-counts, kind="stable")[:_MAX_CAMPAIGNS]]
        by_campaign = {examples.campaigns[key - CAMPAIGN]: campaigns == key for key in largest.tolist()}
        if rest := len(keys) - len(largest):
            by_campaign[f"{rest:,} more"] = ~np.isin(campaigns, largest)
        noise = "The largest first. A figure that rests on a few dozen clicks is mostly noise."
        return [
            by_history("Earlier steps", examples.impressions.histories.lengths),
            Breakdown("By campaign", "Campaign", by_campaign, noise),
        ]


class ClickTask(ProbabilityTask[Examples, Recipe, Bundle]):
    name = "click"
    evidence_name = "clicks"
    search = CLICK_SEARCH

    def recipe(self, settings: Settings) -> Recipe:
        return settings.training

    def examples(
        self, events: Iterable[Event], ads: Iterable[Ad], settings: Settings, until_ms: int | None = None
    ) -> Examples:
        return label(events, settings.training.attribution_ms, until_ms, settings.rules())

    def fit(
        self, examples: Examples, recipe: Recipe, *, seed: int = 0, on_progress: Progress | None
    ) -> Bundle:
        return train.fit(examples, recipe, seed=seed, on_progress=on_progress)

    def evaluate(
        self,
        events: Iterable[Event],
        ads: Iterable[Ad],
        settings: Settings,
        bundle: Bundle,
        from_ms: int | None,
    ) -> Report:
        return evaluate(events, bundle, from_ms=from_ms, rules=settings.rules())

    def predict(self, bundle: Bundle, examples: Examples) -> Predictions:
        p_click, _ = Predictor(bundle).clicks(examples.impressions)
        return Predictions(np.arange(len(examples)), p_click, examples.clicked)

    def evidence(self, examples: Examples) -> Flags:
        return examples.clicked

    def other_checks(
        self, candidate: Bundle, current: Bundle, held_out: Examples, rules: Trainer
    ) -> Sequence[Check]:
        """Interest, among the campaigns that both know, since each lumps the rest together in its own way."""
        models = Predictor(candidate), Predictor(current)
        new, old = (model.features.vocabulary for model in models)
        shared, *columns = np.intersect1d(
            new.keys[: new.campaigns], old.keys[: old.campaigns], return_indices=True
        )
        clicks = held_out.take(held_out.clicked & np.isin(held_out.advertised()[:, 0], shared))
        if len(shared) < 2 or not len(clicks):
            return []
        wanted, histories = shared.searchsorted(clicks.advertised()[:, 0]), clicks.impressions.histories
        own, theirs = (
            interest_outcomes(
                ((rows, scores[:, kept]) for rows, scores in model.campaign_scores(histories)), wanted
            )[:, 0]
            for model, kept in zip(models, columns, strict=True)
        )
        change = ratio(own - theirs, theirs, clicks.users)
        passed = change.low(ERRORS) <= rules.tolerance
        reading = (
            "clearly better"
            if change.high(ERRORS) < 0
            else "not clearly worse"
            if passed
            else "clearly worse"
        )
        return [Check("Interest", passed, f"Log loss is {change} against the current model: {reading}.")]


CLICK = ClickTask()
