"""The axes along which a dense layer's gradients are uncorrelated.

Adam scales each weight by itself, so it is slow where inputs move together, as counts do. Running it along
these axes is SOAP (Vyas et al., 2024).
"""

import math

import torch
from torch import Tensor

# Until the first turn this is Adam: axes found from a few batches would help a small log to overfit.
_UPDATES_PER_TURN = 32
_UPDATES_PER_SAMPLE = 2
# At each turn, the gradients so far keep this share of their say.
_KEPT_SHARE = 0.8
# Finding the axes takes time in the cube of a side, so a larger layer is left to Adam.
_MAX_SIDE = 256
# The solver can fail to converge on a matrix that is mostly zeros.
_RIDGE = 1e-7


def rotatable(weight: Tensor) -> bool:
    return max(_squarest(weight.shape)) <= _MAX_SIDE


class Rotation:
    """The optimizer moves `step` in the weight's place, and keeps its moments along the same axes."""

    def __init__(self, weight: Tensor) -> None:
        self.weight, self.step = weight, weight.new_zeros(_squarest(weight.shape))
        self._covariances = [weight.new_zeros(side, side) for side in self.step.shape]
        self._axes = [torch.eye(side).to(weight) for side in self.step.shape]
        self._updates = 0

    def prepare(self, gradient: Tensor, mean: Tensor, square: Tensor) -> Tensor:
        """The weight's gradient, along the axes. When they turn, the optimizer's moments turn with them."""
        gradient = gradient.reshape(self.step.shape)
        self._updates += 1
        if self._updates % _UPDATES_PER_SAMPLE == 0:
            for covariance, facing in zip(self._covariances, (gradient, gradient.T), strict=True):
                covariance.addmm_(facing, facing.T)
        if self._updates % _UPDATES_PER_TURN == 0:
            self._turn(mean, square)
        rows, columns = self._axes
        return rows.T @ gradient @ columns

    def apply(self) -> None:
        rows, columns = self._axes
        self.weight.view_as(self.step).addmm_(rows @ self.step, columns.T)
        self.step.zero_()

    def _turn(self, mean: Tensor, square: Tensor) -> None:
        (row_shares, rows), (column_shares, columns) = map(_spectrum, self._covariances)
        mean.copy_(rows.T @ self._axes[0] @ mean @ self._axes[1].T @ columns)
        # Squares cannot be turned, but their sum is the same along any axes.
        square.copy_(square.sum() * row_shares.outer(column_shares))
        self._axes = [rows, columns]
        for covariance in self._covariances:
            covariance.mul_(_KEPT_SHARE)


def _spectrum(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Each axis's share of the variance, and the axes.

    They leave out any row that has had no gradient, which rounding errors would otherwise move.
    """
    # A run that diverges is reported by its loss.
    scaled = (covariance / covariance.trace()).nan_to_num(0)
    scaled.diagonal().add_(_RIDGE)
    shares, axes = torch.linalg.eigh(scaled)
    return shares.abs(), axes * (covariance.diagonal() > 0)[:, None]


def _squarest(shape: torch.Size) -> tuple[int, int]:
    """The most nearly square matrix as which a weight can be viewed."""
    return min(((math.prod(shape[:cut]), math.prod(shape[cut:])) for cut in range(1, len(shape))), key=max)
