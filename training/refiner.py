"""Teach interest what the shared network left out.

The decay and dropout that keep click scores from overfitting blur interest where clicks are plentiful.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from core.bundle import Arrays, Bundle
from core.features import whole
from core.history import Histories
from core.kernel import Sequences
from core.predictor import CHUNK_ROWS, Predictor, chunks
from core.refiner import PREFIX, latest, lengths
from core.steps import Indices
from training.learner import Learner
from training.loop import batches, earlier_and_later, until_no_better
from training.pooling import pooled

_HIDDEN = 128
_LEAST_VARIANCE = 0.01
_BATCH_ROWS = 512
_MAX_CAMPAIGNS = 256
_MAX_CLICKS = 500_000
_MAX_EPOCHS = 8
_PATIENCE = 3
_VALIDATION_SHARE = 0.1
# Fewer clicks than this cannot show that it helps.
_MIN_CLICKS = 10_000
# To be worth its time in serving, it must take this share off the loss.
_MIN_GAIN = 0.002


class _Descent(NamedTuple):
    learning_rate: float = 0.003
    weight_decay: float = 0.0


class Network(nn.Module):
    """It reads the history's steps without their order, its last step and its length, beside the taste."""

    def __init__(self, tokens: int, columns: Indices, tastes: Tensor, sequences: Sequences) -> None:
        """`tastes` and `sequences` are a sample of what it will read."""
        super().__init__()
        self.columns = torch.as_tensor(columns)
        self.steps = nn.Parameter(torch.randn(tokens, tastes.shape[1]))
        sample = self._inputs(tastes, sequences).detach()
        # Without whitening, what rare categories say is learned many times more slowly.
        variances, axes = torch.linalg.eigh(sample.T.cov())
        self._mean, self._whitener = sample.mean(dim=0), axes / (variances.relu() + _LEAST_VARIANCE).sqrt()
        self.hidden = nn.Parameter(torch.randn(len(axes), _HIDDEN) * len(axes) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(_HIDDEN))
        self.output = nn.Parameter(torch.zeros(_HIDDEN, len(columns)))

    def forward(self, scores: Tensor, tastes: Tensor, sequences: Sequences) -> Tensor:
        hidden = (self._inputs(tastes, sequences) - self._mean) @ (self._whitener @ self.hidden) + self.bias
        return scores.index_add(1, self.columns, hidden.relu() @ self.output)

    def arrays(self) -> Arrays:
        """With the whitening folded into the hidden layer."""
        hidden = self._whitener @ self.hidden
        folded = {"hidden": hidden, "bias": self.bias - self._mean @ hidden, "columns": self.columns}
        return {PREFIX + name: own.numpy(force=True) for name, own in (self.state_dict() | folded).items()}

    def _inputs(self, tastes: Tensor, sequences: Sequences) -> Tensor:
        steps = (pooled(self.steps, bags) for bags in (whole(sequences), latest(sequences)))
        return torch.cat([*steps, tastes, torch.as_tensor(lengths(sequences))], dim=1)


def refined(
    predictor: Predictor, histories: Histories, campaigns: Indices, random: np.random.Generator
) -> Bundle:
    """The bundle with a refiner, if that does better on the latest of these clicks. Else as it was."""
    bundle, read = predictor.bundle, predictor.features.of_histories
    histories, campaigns = histories.take(slice(-_MAX_CLICKS, None)), campaigns[-_MAX_CLICKS:]
    if len(campaigns) < _MIN_CLICKS:
        return bundle
    known, popularity = (torch.as_tensor(bundle.arrays[name]) for name in ("campaigns", "popularity"))
    parts = chunks(len(campaigns), CHUNK_ROWS)
    tastes = np.concatenate([predictor.tastes(read(histories.take(rows))) for rows in parts])

    def inputs(rows: Indices) -> tuple[Tensor, Sequences]:
        return torch.as_tensor(tastes[rows]), read(histories.take(rows))

    def loss(network: Network, rows: Indices) -> Tensor:
        own, sequences = inputs(rows)
        scores = network(own @ known.T + popularity, own, sequences)
        return functional.cross_entropy(scores, torch.as_tensor(campaigns[rows]))

    def learn(learner: Learner[Network], rows: Indices) -> None:
        for batch in batches(rows, _BATCH_ROWS):
            learner.descend(loss(learner.network, batch))

    @torch.no_grad()
    def validation_loss(learner: Learner[Network]) -> float:
        network = learner.settled()
        return float(np.mean([loss(network, batch).item() for batch in batches(later, _BATCH_ROWS)]))

    earlier, later = earlier_and_later(len(campaigns), _VALIDATION_SHARE)
    commonest = np.argsort(-np.bincount(campaigns), kind="stable")[:_MAX_CAMPAIGNS]
    sample = inputs(random.choice(earlier, _MIN_CLICKS))
    learner = Learner(Network(predictor.features.step_tokens, commonest, *sample), _Descent())
    plain_loss = validation_loss(learner)
    epochs = (random.permutation(earlier) for _ in range(_MAX_EPOCHS))
    learner, _ = until_no_better(
        learner, epochs, learn, validation_loss, patience=_PATIENCE, min_gain=0, section="training"
    )
    if validation_loss(learner) > plain_loss * (1 - _MIN_GAIN):
        return bundle
    learn(learner, random.permutation(len(campaigns)))
    return replace(bundle, arrays=bundle.arrays | learner.settled().arrays())
