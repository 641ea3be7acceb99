"""From ratings to a bundle: learn from the earlier ones, and stop on the later ones."""

import math
from dataclasses import replace

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from core.errors import ClickwakeError
from core.labels import log_end_ms
from core.predictor import CHUNK_ROWS
from core.rating import RatingBundle
from core.rating.bundle import RatingSummary
from core.rating.features import Items
from core.rating.predictor import ITEMS, SERVED, WITHOUT_SC
from core.settings.rating import RatingRecipe
from core.steps import Indices
from core.times import DAY_MS
from training.learner import Learner
from training.loop import OnCheck, Progress, batches, earlier_and_later, seeded, until_no_better
from training.rating.dataset import Dataset
from training.rating.evaluate import judge
from training.rating.examples import RatingExamples
from training.rating.network import Network, learner_of, loss_of
from training.rating.rebalancing import rebalanced

MIN_RATINGS = 20
_MAX_CHECKED_ROWS = 20_000
# The loss creeps down long after this many rows, by too little to be worth the time.
_USUAL_ROWS, _MAX_USUAL_EPOCHS = 400_000, 10


def fit(
    examples: RatingExamples,
    recipe: RatingRecipe,
    *,
    seed: int = 0,
    on_progress: Progress | None = None,
    on_check: OnCheck | None = None,
) -> RatingBundle:
    """The same examples, recipe and seed give the same bundle."""
    if len(examples) < MIN_RATINGS:
        raise ClickwakeError(
            f"Only {len(examples)} ratings may be learned from, and training needs {MIN_RATINGS}. "
            "Give a longer log."
        )
    with seeded(seed, recipe.threads, recipe.gpu), threadpool_limits(recipe.threads, "blas"):
        return _Run(examples, recipe, seed, on_progress or (lambda _: None)).finish(on_check)


class _Run:
    def __init__(self, examples: RatingExamples, recipe: RatingRecipe, seed: int, report: Progress) -> None:
        self.examples, self.recipe, self.report = examples, recipe, report
        report(f"Learning from {len(examples):,} ratings")
        self.earlier, self.later = earlier_and_later(len(examples), recipe.validation_share)
        self.data = Dataset(examples, self.earlier, self.later, recipe, seed)
        self.random = np.random.default_rng(seed)
        self.checked = self.later[:: len(self.later) // _MAX_CHECKED_ROWS + 1]
        self.checked_inputs = [self.data.inputs(rows) for rows in batches(self.checked, CHUNK_ROWS)]

    def finish(self, on_check: OnCheck | None) -> RatingBundle:
        learners = {}
        learners[SERVED], epochs = self._until_no_better(Network(self.recipe), on_check)
        if self.recipe.ablation:
            self.report("Learning without split convolutions, to show what they add")
            learners[WITHOUT_SC], _ = self._until_no_better(Network(self.recipe, split=False), None)

        bundle = self._bundle(self.data.items, learners, self.earlier)
        validation = judge(self.examples.take(self.later), bundle)
        summary = RatingSummary(
            examples=len(self.examples),
            through_ms=log_end_ms(self.examples.times_ms, DAY_MS),
            epochs=round(epochs, 2),
            validation_examples=len(self.later),
            rmse=validation.model.rmse,
            mae=validation.model.mae,
            rmse_by_stage={name: metrics.rmse for name, metrics in validation.contenders().items()},
        )
        if self.recipe.refit:
            self.report("Learning from the validation data too")
            # Earlier rows are mixed in, so that the last days of the log do not displace the rest.
            mixed = np.append(self.later, self.random.choice(self.earlier, len(self.later)))
            for learner in learners.values():
                self._learn(learner, self.random.permutation(mixed))
            everything = np.arange(len(self.examples))
            bundle = self._bundle(self.data.items_from(everything), learners, everything)
        return replace(bundle, summary=summary)

    def _until_no_better(self, network: Network, on_check: OnCheck | None) -> tuple[Learner[Network], float]:
        epochs = self.recipe.epochs or min(math.ceil(_USUAL_ROWS / len(self.earlier)), _MAX_USUAL_EPOCHS)
        return until_no_better(
            learner_of(network, self.recipe),
            (self.random.permutation(self.earlier) for _ in range(epochs)),
            self._learn,
            self._error,
            patience=self.recipe.patience,
            section="rating",
            on_progress=self.report,
            on_check=on_check,
        )

    def _learn(self, learner: Learner[Network], rows: Indices) -> None:
        network = learner.network
        for batch in map(np.sort, batches(rows, self.recipe.batch_size)):
            errors = self.data.errors(network(self.data.inputs(batch)), batch)
            learner.descend(loss_of(errors, self.recipe) + self.recipe.l2 * network.squares())

    @torch.no_grad()
    def _error(self, learner: Learner[Network]) -> float:
        """The mean squared error, as a share of the ratings' variance."""
        shares = torch.cat(list(map(learner.settled(), self.checked_inputs)))
        return float(self.data.errors(shares, self.checked).square().mean())

    def _bundle(self, items: Items, learners: dict[str, Learner[Network]], rows: Indices) -> RatingBundle:
        """The model of learners that have met these rows."""
        parts = {ITEMS: items._asdict()}
        for name, learner in learners.items():
            network = learner.settled()
            if self.recipe.imbalance != "none":
                network = rebalanced(network, self.data, rows, self.checked, self.random, self.report)
            parts[name] = network.exported()
        arrays = {f"{part}.{name}": array for part, own in parts.items() for name, array in own.items()}
        return RatingBundle(self.data.design, arrays, self.recipe.model_dump(mode="json"), RatingSummary())
