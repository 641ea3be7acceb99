"""Teaching a trained network's last layer again, with synthetic ratings of the rare classes.

Ids cannot be interpolated, so the ratings are made from the vectors that the layer reads. All that produces
those vectors stays as it is.
"""

import copy

import numpy as np
import torch
from scipy.optimize import least_squares
from scipy.special import expit
from sklearn.metrics import f1_score
from torch import Tensor

from core.predictor import CHUNK_ROWS
from core.steps import Indices
from training.loop import Progress, batches
from training.metrics import Reals
from training.oversampling import sasmote, smote
from training.rating.dataset import Dataset
from training.rating.metrics import classes
from training.rating.network import Network, learner_of, loss_of
from training.tuning.qso import minimise

# With this the time and the memory do not grow with the log.
_MAX_ROWS = 20_000
# A class is rare, and may be filled up to this share of the largest one, if it has less.
_MAX_RATIO = 0.5
_RATIOS_TRIED = 6


def rebalanced(
    network: Network,
    data: Dataset,
    rows: Indices,
    validation: Indices,
    random: np.random.Generator,
    report: Progress,
) -> Network:
    """QSO chooses how far to fill the rare classes, by the mean F1 of the classes on the validation rows."""
    rows, seed = np.sort(random.permutation(rows)[:_MAX_ROWS]), int(random.integers(2**32))
    real, checked = (_vectors(network, data, own) for own in (rows, validation))
    labels, checked_labels = (classes(data.examples.stars[own], data.scale) for own in (rows, validation))
    made, like, ratios = _oversampled(real, labels, data.recipe.imbalance, random, report)
    vectors, like = torch.cat([real, made]), np.append(rows, rows[like])
    ratios = np.append(np.zeros(len(rows)), ratios)

    def taught(ratio: float) -> Network:
        torch.manual_seed(seed)
        learner = learner_of(copy.deepcopy(network).train(), data.recipe)
        chosen = np.random.default_rng(seed).permutation(np.flatnonzero(ratios <= ratio))
        for batch in batches(chosen, data.recipe.batch_size):
            shares = torch.sigmoid(learner.network.head(vectors[batch]))
            learner.descend(loss_of(data.errors(shares, like[batch]), data.recipe))
        return learner.settled().requires_grad_(False)

    def cost(ratio: float) -> float:
        predicted = data.scale.at(torch.sigmoid(taught(ratio).head(checked)).numpy(force=True))
        return -float(f1_score(checked_labels, classes(predicted, data.scale), average="macro"))

    if not len(made):
        return network
    (ratio,), _ = minimise(cost, [(ratios[len(rows) :].min(), _MAX_RATIO)], _RATIOS_TRIED, seed=seed)
    report(f"Oversampling each rare class to {ratio:.2f} of the largest")
    return _recalibrated(taught(ratio), checked, data.scale.shares(data.examples.stars[validation]))


def _oversampled(
    real: Tensor, labels: Indices, method: str, random: np.random.Generator, report: Progress
) -> tuple[Tensor, Indices, Reals]:
    """Synthetic vectors, a real row whose rating each takes, and the least ratio that needs it."""
    counts, oversample = np.bincount(labels), sasmote if method == "sasmote" else smote
    made, like, ratios = [real[:0]], [labels[:0]], [np.zeros(0)]
    for label, count in enumerate(counts.tolist()):
        if count and (wanted := int(_MAX_RATIO * counts.max()) - count) > 0:
            own = labels == label
            points = oversample(real[own].numpy(force=True), real[~own].numpy(force=True), wanted, random)
            report(f"Made {len(points):,} synthetic ratings of class {label + 1}, of the {wanted:,} wanted")
            made.append(torch.as_tensor(points))
            like.append(random.choice(np.flatnonzero(own), len(points)))
            ratios.append((count + np.arange(len(points))) / counts.max())
    return torch.cat(made), np.concatenate(like), np.concatenate(ratios)


def _recalibrated(network: Network, vectors: Tensor, shares: Reals) -> Network:
    """Undo the pull of the synthetic ratings, with the slope and shift that best fit real ones."""
    raw = network.head(vectors).numpy(force=True).astype(np.float64)
    slope, shift = least_squares(lambda line: expit(line[0] * raw + line[1]) - shares, (1, 0)).x
    for weight in (network.output, network.trust, network.bias):
        weight.mul_(slope)
    network.bias.add_(shift)
    return network


@torch.no_grad()
def _vectors(network: Network, data: Dataset, rows: Indices) -> Tensor:
    return torch.cat([network.vectors(data.inputs(part)) for part in batches(rows, CHUNK_ROWS)])
