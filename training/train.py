"""From a log to a bundle: learn from the earlier impressions, stop and calibrate on the later ones."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy.special import expit

from core.bundle import Arrays, Bundle, Calibration, Design, Summary
from core.consent import DEFAULT_RULES, Rules
from core.errors import ClickwakeError
from core.events import Event
from core.kernel import EncoderSpec
from core.labels import Examples, label
from core.predictor import Predictor
from core.recipe import Recipe
from core.steps import Indices
from training.calibration import click_losses, intercept_for, level_rows, slope_for, threshold_for
from training.dataset import Dataset, kept_share
from training.learner import Learner
from training.loop import OnCheck, Progress, batches, earlier_and_later, seeded, until_no_better
from training.losses import learner_of, whole_loss
from training.metrics import Reals, click_metrics, interest_outcomes
from training.network import Network
from training.refiner import refined
from training.regression import regressed

MIN_OF_EACH_LABEL = 10


def train(
    events: Iterable[Event],
    recipe: Recipe,
    *,
    until_ms: int | None = None,
    rules: Rules = DEFAULT_RULES,
    seed: int = 0,
    on_progress: Progress | None = None,
) -> Bundle:
    """Read the events once, in any order. The same events, recipe and seed give the same bundle."""
    examples = label(events, recipe.attribution_ms, until_ms, rules)
    return fit(examples, recipe, seed=seed, on_progress=on_progress)


def fit(
    examples: Examples,
    recipe: Recipe,
    *,
    seed: int = 0,
    on_progress: Progress | None = None,
    on_check: OnCheck | None = None,
) -> Bundle:
    if not examples.impressions.histories.lengths.any():
        # An encoder that has never seen a history would add noise to any that it met when serving.
        recipe = recipe.model_copy(update={"encoder": False})
    with seeded(seed, recipe.threads, recipe.gpu):
        return Run(examples, recipe, seed, on_progress or (lambda _: None)).finish(on_check)


def design_of(recipe: Recipe) -> Design:
    spec = EncoderSpec(**recipe.model_dump(include=set(EncoderSpec.__struct_fields__)))
    return Design(
        windows=recipe.windows,
        encoder=spec if recipe.encoder else None,
        activation=recipe.activation,
        categories_only=recipe.categories_only,
        max_age_ms=recipe.max_age_ms,
        attribution_ms=recipe.attribution_ms,
    )


class Run:
    """One training run. Its parts must be called within `seeded`."""

    def __init__(self, examples: Examples, recipe: Recipe, seed: int, report: Progress) -> None:
        self.examples, self.recipe, self.report = examples, recipe, report
        self.earlier, self.later = _split(examples, recipe)
        self.data = Dataset(examples, recipe)
        self.random = np.random.default_rng(seed)
        share = kept_share(examples.clicked[self.earlier].mean(), recipe.min_click_share)
        self.oversampled = share < 1 and recipe.imbalance != "down-sampling"
        self.kept_share = 1.0 if self.oversampled else share
        self.ratio: float | None = None
        """Of clicked to unclicked rows when oversampling, once it is chosen."""
        # Sampling and the click weight raise the log-odds that the network learns by this much.
        self.inflation = math.log(recipe.click_weight / self.kept_share)

    def finish(self, on_check: OnCheck | None) -> Bundle:
        clicked, later = self.examples.clicked, self.later
        self.report(f"Learning from {len(clicked):,} impressions and {clicked.sum():,} clicks")
        learner, epochs = self._learn_until_no_better(on_check)

        predictor = self._finished(learner, self.earlier)
        raw = self._log_odds(predictor, later)
        slope = slope_for(raw, clicked[later])
        log_odds = slope * raw + intercept_for(slope * raw, clicked[later].mean())
        threshold = threshold_for(log_odds, clicked[later])
        metrics = click_metrics(expit(log_odds), log_odds > threshold, clicked[later])
        summary = Summary(
            examples=len(clicked),
            clicks=int(clicked.sum()),
            through_ms=self.examples.end_ms,
            epochs=round(epochs, 2),
            validation_examples=len(later),
            auc=metrics.auc,
            log_loss=metrics.log_loss,
            interest_log_loss=float(self._interest_losses(predictor, later).mean()),
        )
        if self.recipe.refit:
            self.report("Learning from the validation data too")
            # Earlier rows are mixed in, so that the last hours of the log do not displace the rest.
            mixed = np.append(later, self.random.choice(self.earlier, len(later)))
            self.learn(learner, self.data.sample(mixed, self.kept_share, self.random))
            predictor = self._finished(learner, np.arange(len(clicked)))
        calibration = Calibration(slope, self._intercept(predictor, slope), threshold)
        bundle = self._refined(predictor) if self.recipe.refit else predictor.bundle
        return replace(bundle, calibration=calibration, summary=summary)

    def _refined(self, predictor: Predictor) -> Bundle:
        clicks = np.flatnonzero(self.examples.clicked)
        histories = self.examples.impressions.histories.take(clicks)
        return refined(predictor, histories, self.data.campaigns[clicks], self.random)

    def _learn_until_no_better(self, on_check: OnCheck | None) -> tuple[Learner[Network], float]:
        learner = self.new_learner()
        checked = self.data.sample(self.later, self.kept_share, self.random)
        return until_no_better(
            learner,
            self.epochs(),
            self.learn,
            lambda learner: self._loss(self.predictor(learner.averaged()), checked),
            patience=self.recipe.patience,
            section="training",
            on_progress=self.report,
            on_check=on_check,
        )

    def new_learner(self) -> Learner[Network]:
        """A network that starts as a logistic regression, and knows each campaign's share of clicks."""
        network = Network(design_of(self.recipe), self.recipe, self.data.features)
        clicked = self.examples.clicked[self.earlier]
        clicks, unclicked = self.earlier[clicked], self.earlier[~clicked]
        direct, intercept = regressed(self.data, clicks, unclicked, self.random)
        engaged = self.examples.engaged[self.earlier].sum(axis=0) + 0.5
        by_campaign = np.bincount(self.data.campaigns[clicks], minlength=len(network.popularity)) + 0.5
        with torch.no_grad():
            network.direct.copy_(torch.as_tensor(direct))
            network.bias.fill_(intercept + self.inflation)
            network.engagement_bias.copy_(
                torch.as_tensor(np.log(engaged / len(self.earlier) / self.kept_share))
            )
            network.popularity.copy_(torch.as_tensor(np.log(by_campaign / by_campaign.sum())))
        return learner_of(network, self.recipe)

    def epochs(self) -> Iterator[Indices]:
        """The rows of each, shuffled. Each draws its own unclicked impressions."""
        for _ in range(self.recipe.epochs):
            yield self.data.sample(self.earlier, self.kept_share, self.random)

    def learn(self, learner: Learner[Network], rows: Indices) -> None:
        for part in batches(rows, self.recipe.batch_size):
            learner.descend(whole_loss(learner.network, self.data.batch(part, self.random), self.recipe))

    def _finished(self, learner: Learner[Network], rows: Indices) -> Predictor:
        """The model of a learner that has met these rows."""
        if not self.oversampled:
            return self.predictor(learner.averaged())
        # Imported late, as it brings in Optuna, and tuning imports this module.
        from training.rebalancing import Rebalancer

        heads = Rebalancer(
            learner.settled(), self.recipe, self.data, rows, self.ratio or 1.0, self.random, self.report
        )
        if self.ratio is None:
            self.ratio = heads.best_ratio(self.later)
            self.report(f"Oversampling to {self.ratio:.3f} clicks for each unclicked impression")
        return self.predictor(heads.taught(self.ratio).averaged())

    def predictor(self, weights: Arrays) -> Predictor:
        features = self.data.features
        arrays = weights | {
            "vocabulary": features.vocabulary.keys,
            "rates.keys": features.rates.vocabulary.keys,
            "rates.tallies": features.rates.tallies,
        }
        # `evaluate --folds` trains by this record, perhaps on a machine with no GPU.
        record = self.recipe.model_dump(mode="json", exclude={"gpu"})
        return Predictor(
            Bundle(design_of(self.recipe), self.data.campaign_names, arrays, record, Calibration(), Summary())
        )

    def _loss(self, predictor: Predictor, rows: Indices) -> float:
        """The loss that training lowers, for the members' mean."""
        clicked = self.examples.clicked[rows]
        losses = click_losses(self._log_odds(predictor, rows), clicked)
        click = losses @ np.where(clicked, self.recipe.click_weight, 1)
        interest = self._interest_losses(predictor, rows).sum()
        return float(click + self.recipe.interest_weight * interest) / len(rows)

    def _log_odds(self, predictor: Predictor, rows: Indices) -> Reals:
        members = predictor.log_odds(self.examples.impressions.take(rows), self.data.rates[rows])
        return members.mean(axis=1, dtype=np.float64)  # type: ignore[no-any-return]

    def _interest_losses(self, predictor: Predictor, rows: Indices) -> Reals:
        clicks = rows[self.examples.clicked[rows]]
        scores = predictor.campaign_scores(self.examples.impressions.histories.take(clicks))
        return interest_outcomes(scores, self.data.campaigns[clicks])[:, 0]

    def _intercept(self, predictor: Predictor, slope: float) -> float:
        rows, click_rate = level_rows(self.examples.clicked, self.later[0])
        # These are scored as they would be served: the frozen rates are surer than any that training saw.
        raw = predictor.log_odds(self.examples.impressions.take(rows)).mean(axis=1, dtype=np.float64)
        return intercept_for(slope * raw, click_rate)


def _split(examples: Examples, recipe: Recipe) -> tuple[Indices, Indices]:
    clicks = int(examples.clicked.sum())
    if min(clicks, len(examples) - clicks) < MIN_OF_EACH_LABEL:
        raise ClickwakeError(
            f"Of {len(examples):,} usable impressions, {clicks:,} were clicked. Training needs at least "
            f"{MIN_OF_EACH_LABEL} clicks and as many impressions without one. Give a longer log, and check "
            f"that each click names its impression's id and follows it within {recipe.attribution_ms:,} ms "
            "(training.attribution_ms)."
        )
    earlier, later = earlier_and_later(len(examples), recipe.validation_share)
    for name, rows in (("earliest", earlier), ("latest", later)):
        if np.ptp(examples.clicked[rows].view(np.uint8)) == 0:
            raise ClickwakeError(
                f"{'All' if examples.clicked[rows[0]] else 'None'} of the {name} {len(rows):,} impressions "
                "were clicked, so the model cannot be validated. Check that impressions and clicks cover the "
                "same period, or change training.validation_share."
            )
    return earlier, later
