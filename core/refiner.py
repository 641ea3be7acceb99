"""A correction to the commonest campaigns' interest scores, learned once the rest of the model is fixed."""

import numpy as np

from core.bundle import Arrays
from core.dense import Floats, add_products, padded, pool
from core.features import Bags, whole
from core.kernel import Sequences

PREFIX = "refiner."


class Refiner:
    """`training.refiner.Network`, in numpy and numba."""

    def __init__(self, arrays: Arrays) -> None:
        self._steps, self._hidden, self._bias, output, self._columns = (
            arrays[PREFIX + name] for name in ("steps", "hidden", "bias", "output", "columns")
        )
        self._output = padded(output)[None]

    def correct(self, scores: Floats, tastes: Floats, sequences: Sequences) -> None:
        pooled = (pool(self._steps, *bags) for bags in (whole(sequences), latest(sequences)))
        inputs = np.concatenate([*pooled, tastes, lengths(sequences)], axis=1)
        hidden = self._bias[None, None].repeat(len(tastes), axis=0)
        add_products(inputs[:, None], self._hidden[None], hidden)
        changes = np.zeros((len(tastes), 1, self._output.shape[2]), np.float32)
        add_products(np.maximum(hidden, np.float32(0)), self._output, changes)
        scores[:, self._columns] += changes[:, 0, : len(self._columns)]


def latest(sequences: Sequences) -> Bags:
    """Each sequence's last step."""
    tokens, steps, bounds = sequences
    ends = steps[bounds[1:]]
    sizes = ends - steps[np.maximum(bounds[1:] - 1, bounds[:-1])]
    offsets = np.append(0, sizes.cumsum()).astype(np.int32)
    chosen = tokens[(ends - offsets[1:]).repeat(sizes) + np.arange(offsets[-1])]
    return Bags(chosen, np.ones(len(chosen), np.float32), offsets)


def lengths(sequences: Sequences) -> Floats:
    return np.log1p(np.diff(sequences.bounds)[:, None], dtype=np.float32)
