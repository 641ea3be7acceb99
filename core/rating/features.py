"""The first stage, and the network's input. Training and serving both get them from this code alone."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.dense import Floats
from core.rating.bundle import RatingDesign
from core.rating.history import Keys, RatingHistories
from core.rating.loops import follow, standing
from core.steps import Indices

NUMBERS = 16
# A sigmoid never reaches the ends of the scale.
_MARGIN = 0.03


class Items(NamedTuple):
    """What other users' ratings say of each item. A last row, of zeros, stands for all unknown ones."""

    keys: Keys
    """Sorted."""
    counts: Floats
    biases: Floats
    vectors: Floats

    def find(self, keys: Keys) -> Indices:
        rows = self.keys.searchsorted(keys)
        return np.where(self.keys.take(rows, mode="clip") == keys, rows, len(self.keys))


class Users(NamedTuple):
    """What their own ratings say of users. The last three are by step, padded at the front."""

    levels: Floats
    tastes: Floats
    habits: Floats
    """`[users, 3]`: how many ratings they gave, and their mean and spread."""
    keys: Keys
    rows: Indices
    steps: Floats
    """`[users, steps, 4]`: 1 unless it is padding, the rating, what biases leave of it, and its age."""


class Inputs(NamedTuple):
    """A row for each candidate."""

    rated: Floats
    """`[rows, steps, factors]`, or one row that all share."""
    candidates: Floats
    """`[rows, factors]`."""
    numbers: Floats
    """`[rows, steps, NUMBERS]`."""
    first: Floats
    """The first stage's prediction, as the input of the sigmoid that would give it."""


class Features:
    def __init__(self, design: RatingDesign, items: Items) -> None:
        self.design, self.items = design, items
        audience = np.arange(items.vectors.shape[1]) < design.audience_factors
        self._gains = np.where(audience, design.gains.audience, design.gains.taste).astype(np.float32)
        self._kinds = np.array([audience, ~audience], np.float32)

    def users(self, histories: RatingHistories) -> Users:
        design, items, pool = self.design, self.items, histories.ratings
        at, offsets = standing(pool.replaced_at, histories.start, histories.end, design.window)
        keys, ratings = pool.items[at], design.scale.standardized(pool.stars[at])
        rows = items.find(keys)
        residuals = ratings - items.biases[rows]
        levels, tastes = follow(items.vectors, rows, residuals, offsets, self._gains, design.gains.level)

        counts = np.diff(offsets)
        owners = np.repeat(np.arange(len(counts)), counts)
        # With one more rating of a typical user, so that an empty history is typical too.
        means = np.bincount(owners, ratings, len(counts)) / (counts + 1)
        squares = (np.bincount(owners, ratings**2, len(counts)) + 1) / (counts + 1)
        habits = np.column_stack([np.log1p(counts) / 4, means, np.sqrt(squares - means**2)])

        recent = offsets[1:, None] + np.arange(-design.steps, 0)
        present = recent >= offsets[:-1, None]

        def by_step(values: NDArray[Any], padding: int = 0) -> NDArray[Any]:
            steps = np.full(recent.shape, padding, values.dtype)
            steps[present] = values[recent[present]]
            return steps

        times_ms = by_step(pool.times_ms[at])
        ages = np.log1p((times_ms[:, -1:] - times_ms) / 60_000) / 10 * present
        surprises = by_step(residuals - levels[owners])
        steps = np.stack([present, by_step(ratings), surprises, ages], axis=2, dtype=np.float32)
        return Users(
            levels, tastes, habits.astype(np.float32), by_step(keys), by_step(rows, len(items.keys)), steps
        )

    def first_stage(self, users: Users, rows: Indices) -> Floats:
        """Standardized ratings of these items: by one user each, or all by the same."""
        liking: Floats = np.einsum("...f,...f->...", self.items.vectors[rows], users.tastes)
        return users.levels + self.items.biases[rows] + liking

    def inputs(self, users: Users, candidates: Keys) -> Inputs:
        items, scale = self.items, self.design.scale
        rows = items.find(candidates)
        rated, vectors, first = items.vectors[users.rows], items.vectors[rows], self.first_stage(users, rows)
        # By audience, and by taste.
        likeness = np.einsum("...sf,...kf->...sk", rated, vectors[:, None] * self._kinds)
        echoes = likeness * np.abs(likeness) * users.steps[..., 2:3]
        same = users.keys == candidates[:, None]
        of_user = np.column_stack([users.habits, users.levels])
        of_candidate = np.column_stack([first, items.biases[rows], np.log1p(items.counts[rows]) / 4])
        numbers = joined(
            users.steps, likeness, echoes, same[..., None], of_user[:, None], of_candidate[:, None]
        )
        shares = scale.shares(scale.restored(first)).clip(_MARGIN, 1 - _MARGIN)
        return Inputs(rated, vectors, numbers, np.log(shares / (1 - shares)))


def joined(*parts: NDArray[Any]) -> Floats:
    """Side by side, as `[rows, steps, channels]`. A part with one row or one step is repeated."""
    shape = np.broadcast_shapes(*(part.shape[:2] for part in parts))
    whole = [np.broadcast_to(part, (*shape, part.shape[2])) for part in parts]
    return np.concatenate(whole, axis=2, dtype=np.float32)
