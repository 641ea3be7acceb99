"""Teaching a trained network's click heads again, with synthetic clicks among the real ones.

Ids cannot be interpolated, so the clicks are made from the vectors that the heads read: the encoder's
outputs, the pooled embeddings and the counts. All that produces those vectors stays as it is.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from core.predictor import CHUNK_ROWS, chunks
from core.recipe import Recipe
from core.steps import Indices
from training.dataset import Dataset
from training.learner import Learner
from training.losses import learner_of, members_loss
from training.metrics import best_f1
from training.network import Network
from training.oversampling import sasmote, smote
from training.tuning.qso import minimise

# With these the time and the memory do not grow with the log.
_MAX_CLICKS, _MAX_UNCLICKED = 5000, 100_000
_RATIOS_TRIED = 8
# At the full learning rate, the heads forget the log and learn what gives a synthetic click away.
_RATE_SHARE = 0.1


class Rebalancer:
    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        data: Dataset,
        rows: Indices,
        max_ratio: float,
        random: np.random.Generator,
        report: Callable[[str], None],
    ) -> None:
        """Make enough clicks for any ratio of clicked to unclicked rows up to `max_ratio`."""
        self._network, self._recipe, self._data = network, recipe, data
        self._seed = int(random.integers(2**32))
        clicked = data.examples.clicked[rows]
        clicks = self._vectors(random.permutation(rows[clicked])[:_MAX_CLICKS])
        unclicked = self._vectors(random.permutation(rows[~clicked])[:_MAX_UNCLICKED])
        self._real_ratio = clicked.sum() / (~clicked).sum()
        self._clicks, self._unclicked = len(clicks), len(unclicked)

        wanted = max(round(max_ratio * len(unclicked)) - len(clicks), 0)
        oversample = sasmote if self._recipe.imbalance == "sasmote" else smote
        made = torch.as_tensor(
            oversample(clicks.numpy(force=True), unclicked.numpy(force=True), wanted, random)
        )
        report(f"Made {len(made):,} synthetic clicks of the {wanted:,} wanted")
        self._rows = torch.cat([unclicked, clicks, made])

    def best_ratio(self, validation: Indices) -> float:
        """The ratio that QSO finds to give the best F1 on these untouched rows."""
        vectors, clicked = self._vectors(validation), self._data.examples.clicked[validation]

        def cost(ratio: float) -> float:
            network = self.taught(ratio).settled().requires_grad_(False)
            log_odds = network.heads(vectors).log_odds
            return -best_f1(log_odds.mean(dim=1).numpy(force=True), clicked)

        lowest, highest = self._clicks / self._unclicked, len(self._rows) / self._unclicked - 1
        if len(self._rows) == self._clicks + self._unclicked:
            return lowest
        (ratio,), _ = minimise(cost, [(lowest, highest)], _RATIOS_TRIED, seed=self._seed)
        return ratio

    def taught(self, ratio: float) -> Learner[Network]:
        """One pass over the real rows and as many synthetic clicks as the ratio needs."""
        clicks = int(np.clip(round(ratio * self._unclicked), self._clicks, len(self._rows) - self._unclicked))
        # The extra clicks explain this much of the log-odds, so the heads need not.
        inflation = math.log(clicks / self._unclicked / self._real_ratio)
        gentler = self._recipe.model_copy(update={"learning_rate": _RATE_SHARE * self._recipe.learning_rate})
        learner = learner_of(self._network.with_only_heads_learning(), gentler)
        torch.manual_seed(self._seed)
        for rows in torch.split(torch.randperm(self._unclicked + clicks), self._recipe.batch_size):
            log_odds = learner.network.heads(self._rows[rows]).log_odds
            learner.descend(
                members_loss(log_odds + inflation, rows >= self._unclicked, self._recipe.click_weight)
            )
        return learner

    @torch.no_grad()
    def _vectors(self, rows: Indices) -> Tensor:
        parts = (self._data.inputs(rows[part]) for part in chunks(len(rows), CHUNK_ROWS))
        return torch.cat([self._network.vectors(inputs) for inputs in parts])
