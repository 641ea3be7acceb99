"""Figures with their noise, and the checks that a verdict is made of."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.labels import Flags
from training.metrics import Reals

ERRORS = 2.0
"""Standard errors that the gate allows for noise: chance exceeds this, in one direction, about once in 40."""


class Check(NamedTuple):
    name: str
    passed: bool
    finding: str


class Estimate(NamedTuple):
    value: float
    error: float
    """The standard error."""

    def low(self, errors: float) -> float:
        return self.value - errors * self.error

    def high(self, errors: float) -> float:
        return self.value + errors * self.error

    def minus(self, other: "Estimate") -> "Estimate":
        """The other must come from other users."""
        return Estimate(self.value - other.value, math.hypot(self.error, other.error))

    def __str__(self) -> str:
        return f"{self.value:+.1%} (standard error {self.error:.1%})"


def ratio(above: Reals, below: Reals, users: NDArray[np.uint64]) -> Estimate:
    """One sum over another. A user's impressions are alike, so each user counts as one observation."""
    distinct, owners = np.unique(users, return_inverse=True)
    value = above.sum() / below.sum()
    if len(distinct) < 2:
        return Estimate(float(value), math.inf)
    residuals = np.bincount(owners, above - value * below)
    return Estimate(float(value), float(math.sqrt(len(distinct) * residuals.var(ddof=1)) / below.sum()))


def losses(p_click: Reals, clicked: Flags) -> Reals:
    p = p_click.astype(np.float64)
    likelihoods: Reals = np.where(clicked, p, 1 - p).clip(1e-12)
    return -np.log(likelihoods)


def flat_losses(clicked: Flags) -> Reals:
    """The losses of giving every impression their overall click rate."""
    return losses(np.full(len(clicked), clicked.mean()), clicked)
