"""The first stage's two walks along a user's ratings."""

import numpy as np

from core.dense import Floats
from core.jit import compiled
from core.steps import Indices

# A user who rates the same few items for ever must not make each prediction read their whole past.
MAX_LOOKBACK = 4096
# A new user's level is 0, believed as firmly as if this many ratings had said so.
_PRIOR_RATINGS = 3


@compiled
def standing(replaced_at: Indices, start: Indices, end: Indices, window: int) -> tuple[Indices, Indices]:
    """Each history's latest ratings that it does not itself replace, oldest first, and their offsets."""
    found = np.empty(np.minimum(end - start, window).sum(), np.int64)
    offsets = np.full(len(start) + 1, len(found), np.int64)
    free = len(found)
    for row in range(len(start) - 1, -1, -1):
        for at in range(end[row] - 1, max(start[row], end[row] - MAX_LOOKBACK) - 1, -1):
            if offsets[row + 1] - free == window:
                break
            if replaced_at[at] >= end[row]:
                free -= 1
                found[free] = at
        offsets[row] = free
    return found[free:], offsets - free


@compiled
def follow(
    vectors: Floats, items: Indices, residuals: Floats, offsets: Indices, gains: Floats, level_gain: float
) -> tuple[Floats, Floats]:
    """Each history's level and tastes, such that `level + tastes @ vector` predicts its next residual.

    This is one pass of normalized least mean squares, so it cannot diverge, and later ratings count more.
    """
    levels = np.zeros(len(offsets) - 1, np.float32)
    tastes = np.zeros((len(levels), vectors.shape[1]), np.float32)
    for row in range(len(levels)):
        taste = tastes[row]
        for seen, at in enumerate(range(offsets[row], offsets[row + 1]), 1):
            vector = vectors[items[at]]
            surprise, reach = residuals[at] - levels[row], np.float32(1)
            for i in range(len(taste)):
                surprise -= taste[i] * vector[i]
                reach += gains[i] * vector[i] * vector[i]
            surprise /= reach
            levels[row] += surprise * max(1 / (seen + _PRIOR_RATINGS), level_gain)
            for i in range(len(taste)):
                taste[i] += surprise * gains[i] * vector[i]
    return levels, tastes
