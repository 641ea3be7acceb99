"""From worded examples to a bundle: learn from the earlier ones, stop and calibrate on the later ones."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.special import expit, logit
from torch.nn import functional

from core.bundle import Calibration, Summary
from core.content import ContentBundle
from core.content.bundle import ContentDesign
from core.errors import ClickwakeError
from core.labels import Flags
from core.settings.content import ContentRecipe
from core.steps import Indices
from training.calibration import click_losses, intercept_for, level_rows, slope_for
from training.content.dataset import Dataset
from training.content.examples import WordedExamples
from training.content.network import LEVELS, ContentNetwork
from training.dataset import kept_share
from training.learner import Learner
from training.loop import OnCheck, Progress, batches, earlier_and_later, seeded, until_no_better
from training.metrics import Reals, probability_metrics
from training.train import MIN_OF_EACH_LABEL

_CHECKED_BATCH = 4096
_MAX_AUXILIARY_CHECKED = 30_000


def fit(
    examples: WordedExamples,
    recipe: ContentRecipe,
    *,
    seed: int = 0,
    on_progress: Progress | None = None,
    on_check: OnCheck | None = None,
) -> ContentBundle:
    """The same examples, recipe and seed give the same bundle."""
    with seeded(seed, recipe.threads, recipe.gpu):
        return _Run(examples, recipe, seed, on_progress or (lambda _: None)).finish(on_check)


class _Run:
    """Rows of both tasks travel in one array, those of the auxiliary task as `~row`, which is negative."""

    def __init__(self, examples: WordedExamples, recipe: ContentRecipe, seed: int, report: Progress) -> None:
        self.examples, self.recipe, self.report = examples, recipe, report
        self.cut = _first_held_out(examples, recipe)
        self.design = ContentDesign(
            recipe.window, recipe.half_life_steps, recipe.max_age_ms, examples.attribution_ms
        )
        self.data, self.random = Dataset(examples, recipe, self.design), np.random.default_rng(seed)
        self.clicked = examples.clicked[self.data.shown_in]
        """By row of the main task."""
        self.earlier, self.later = np.split(
            np.arange(len(self.clicked)), [examples.keywords.offsets[self.cut]]
        )
        self.earlier_ads, self.later_ads = np.split(
            self.data.with_text, [self.data.with_text.searchsorted(self.cut)]
        )
        self.rate = self.clicked[self.earlier].mean()
        self.kept_share = kept_share(examples.clicked[: self.cut].mean(), recipe.min_click_share)

    def finish(self, on_check: OnCheck | None) -> ContentBundle:
        helped = self.recipe.schedule != "main-only" and len(self.earlier_ads) and len(self.later_ads)
        self.report(
            f"Learning from {len(self.clicked):,} keywords shown"
            + (f", and {len(self.data.with_text):,} impressions of ads with text" if helped else " alone")
        )
        network = ContentNetwork(len(self.data.terms), self.recipe)
        for output in (network.main, network.auxiliary):
            torch.nn.init.constant_(output.bias, logit(self.rate))
        if helped and self.recipe.schedule == "pretrain":
            self.report("Pre-training on the ads")
            checked = self.later_ads[:_MAX_AUXILIARY_CHECKED]
            network, _ = self._converged(network, self._auxiliary_epoch, checked, main=False)
            self.report("Fine-tuning on the keywords")
        epoch = self._mixed_epoch if helped and self.recipe.schedule == "alternate" else self._main_epoch
        network, epochs = self._converged(network, epoch, self.later, main=True, on_check=on_check)
        return self._bundle(network, epochs)

    def _converged(
        self,
        network: ContentNetwork,
        epoch: Callable[[], Indices],
        checked: Indices,
        *,
        main: bool,
        on_check: OnCheck | None = None,
    ) -> tuple[ContentNetwork, float]:
        clicked = (self.clicked if main else self.examples.clicked)[checked]
        learner, epochs = until_no_better(
            Learner(network.train(), self.recipe, levels=LEVELS),
            (epoch() for _ in range(self.recipe.epochs)),
            self._learn,
            lambda learner: click_losses(
                self._log_odds(learner.settled(), checked, main=main), clicked
            ).mean(),
            patience=self.recipe.patience,
            section="content",
            on_progress=self.report,
            on_check=on_check,
        )
        return learner.settled(), epochs

    def _main_epoch(self) -> Indices:
        return self._sample(self.earlier, self.clicked)

    def _auxiliary_epoch(self) -> Indices:
        return ~self._sample(self.earlier_ads, self.examples.clicked)

    def _mixed_epoch(self) -> Indices:
        main, auxiliary = self._main_epoch(), self._auxiliary_epoch()
        if k := self.recipe.auxiliary_steps:
            main = np.resize(main, math.ceil(len(auxiliary) / k))
        return self.random.permutation(np.concatenate([main, auxiliary]))

    def _sample(self, rows: Indices, clicked: Flags) -> Indices:
        """Each epoch draws its own unclicked rows."""
        return self.random.permutation(
            rows[clicked[rows] | (self.random.random(len(rows)) < self.kept_share)]
        )

    def _learn(self, learner: Learner[ContentNetwork], rows: Indices) -> None:
        """Each step is of one task, and the two take turns at random."""
        steps = [(part, True) for part in batches(rows[rows >= 0], self.recipe.batch_size)]
        steps += [(part, False) for part in batches(~rows[rows < 0], self.recipe.batch_size)]
        for turn in self.random.permutation(len(steps)):
            part, main = steps[turn]
            batch = self.data.batch(part, main=main, hiding=self.random)
            # Sampling raises the odds by a known factor. Adding it here leaves the network's own true.
            log_odds = learner.network(batch, main=main) - math.log(self.kept_share)
            learner.descend(
                functional.binary_cross_entropy_with_logits(log_odds, torch.as_tensor(batch.clicked).float())
            )

    @torch.no_grad()
    def _log_odds(self, network: ContentNetwork, rows: Indices, *, main: bool) -> Reals:
        parts = [
            network(self.data.batch(part, main=main), main=main) for part in batches(rows, _CHECKED_BATCH)
        ]
        return torch.cat(parts).double().numpy(force=True)

    def _bundle(self, network: ContentNetwork, epochs: float) -> ContentBundle:
        examples, terms, clicked = self.examples, self.data.terms, self.clicked[self.later]
        raw = self._log_odds(network, self.later, main=True)
        slope = slope_for(raw, clicked)
        metrics = probability_metrics(
            expit(slope * raw + intercept_for(slope * raw, clicked.mean())), clicked
        )
        level, rate = level_rows(self.clicked, self.later[0])
        intercept = intercept_for(slope * self._log_odds(network, level, main=True), rate)
        arrays = {name: weight.numpy(force=True) for name, weight in network.state_dict().items()} | {
            "sources": terms.sources.keys,
            "meanings.values": terms.meanings.values,
            "meanings.offsets": terms.meanings.offsets,
        }
        summary = Summary(
            examples=len(examples),
            clicks=int(examples.clicked.sum()),
            through_ms=examples.end_ms,
            epochs=round(epochs, 2),
            validation_examples=len(examples) - self.cut,
            auc=metrics.auc,
            log_loss=metrics.log_loss,
        )
        record = self.recipe.model_dump(mode="json")
        return ContentBundle(
            self.design, self.data.words, arrays, record, Calibration(slope, intercept), summary
        )


def _first_held_out(examples: WordedExamples, recipe: ContentRecipe) -> int:
    keyworded = np.flatnonzero(examples.keyworded)
    earlier, later = (keyworded[part] for part in earlier_and_later(len(keyworded), recipe.validation_share))
    for name, rows, least in (("earliest", earlier, MIN_OF_EACH_LABEL), ("latest", later, 1)):
        clicks = int(examples.clicked[rows].sum())
        if min(clicks, len(rows) - clicks) < least:
            raise ClickwakeError(
                f"Of the {name} {len(rows):,} impressions with keywords, {clicks:,} were clicked. "
                f"Training needs at least {least} with a click and {least} without. Give a longer log, "
                "or change content.validation_share."
            )
    return int(later[0])
