"""A trained rating model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from core.bundle import Arrays, BaseSummary, Envelope
from core.dense import Floats

Stars = NDArray[np.float64]
"""Ratings in the unit that users give them."""


class Scale(Struct, frozen=True):
    """The ratings that users give. One beyond either end counts as that end."""

    low: float
    high: float
    mean: float
    deviation: float

    def clipped(self, ratings: Stars) -> Stars:
        return ratings.clip(self.low, self.high)

    def standardized(self, ratings: Stars) -> Floats:
        return ((self.clipped(ratings) - self.mean) / self.deviation).astype(np.float32)

    def restored(self, standardized: Floats) -> Stars:
        return self.clipped(self.mean + self.deviation * standardized.astype(np.float64))

    def shares(self, ratings: Stars) -> Floats:
        """From 0 at the low end to 1 at the high one."""
        return ((self.clipped(ratings) - self.low) / (self.high - self.low)).astype(np.float32)

    def at(self, shares: Floats) -> Stars:
        return self.clipped(self.low + (self.high - self.low) * shares.astype(np.float64))


class Gains(Struct, frozen=True):
    """How far each surprise in a user's ratings moves what the first stage believes of them."""

    level: float
    audience: float
    taste: float


class RatingDesign(Struct, frozen=True):
    """The part of a recipe that serving needs, and what training measured for the first stage."""

    scale: Scale
    gains: Gains
    audience_factors: int
    """The leading part of an item's vector, which tells who rates it. The rest tells who likes it."""
    window: int
    """The most ratings that the first stage reads."""
    steps: int
    """The most that the network reads."""
    shortlist: int
    min_ratings: int


class RatingSummary(BaseSummary, frozen=True, kw_only=True):
    rmse: float = 0.0
    mae: float = 0.0
    rmse_by_stage: dict[str, float] = field(default_factory=dict)
    """From the simplest baseline to the whole model, by title."""

    def figures(self) -> dict[str, float]:
        return {"RMSE": self.rmse, "MAE": self.mae}


@dataclass(frozen=True, eq=False)
class RatingBundle(Envelope):
    task = "rating"

    design: RatingDesign
    arrays: Arrays
    """The table of items, and the weights of each network under its name. Nothing in them is a user's."""
    recipe: dict[str, Any]
    summary: RatingSummary

    def part(self, name: str) -> Arrays:
        prefix = f"{name}."
        return {key.removeprefix(prefix): a for key, a in self.arrays.items() if key.startswith(prefix)}
