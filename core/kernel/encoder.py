"""The served encoder: checks what it is given, and lays the trained weights out for the kernel."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.errors import ClickwakeError
from core.jit import compiled
from core.kernel.lstm import BLOCK, GATE_SCALES, Floats, Tower, aligned, encode
from core.kernel.spec import EncoderSpec, Sequences
from core.kernel.vectors import LANES
from core.kernel.weights import TowerWeights, read_towers


class Encoder:
    """Turns a batch of sequences into `[rows, members, width]`, as `training.encoder.Encoder` does.

    `weights` is that module's `state_dict`. Each token takes `32 * units` bytes for each set of weights.
    A call runs on one thread without the GIL, and any number may run at once.
    """

    def __init__(self, spec: EncoderSpec, weights: Mapping[str, NDArray[Any]]) -> None:
        self.spec = spec
        self._units = spec.units + -spec.units % LANES
        self._towers = [
            (np.array(windows, np.int64), self._lay_out(tower))
            for windows, tower in zip(spec.towers, read_towers(spec, weights), strict=True)
        ]
        self._n_tokens = min(len(tower.table) for _, tower in self._towers)

    def __call__(self, sequences: Sequences) -> Floats:
        # Copies are all of one type to numba, so a read-only or strided array compiles nothing new.
        tokens, steps, bounds = (array.astype(np.int32) for array in sequences)
        if not well_formed(tokens, steps, bounds, self._n_tokens):
            raise ClickwakeError(
                f"These sequences cannot be encoded: tokens must lie from 0 to {self._n_tokens - 1}, and "
                "offsets must rise within the array they point into. Make them with this model's vocabulary."
            )
        spec, parts = self.spec, []
        for windows, tower in self._towers:
            parts.append(np.zeros((len(bounds) - 1, len(windows), 2 * self._units), np.float32))
            encode(tokens, steps, bounds, windows, spec.output_steps, *tower, parts[-1])
        both = parts[0] if spec.shared else np.concatenate(parts, axis=1)
        sides = both.reshape(len(both), len(spec.windows), 2, self._units)[..., : spec.units]
        if spec.merge == "sum":
            return sides[:, :, 0] + sides[:, :, 1]
        return sides.reshape(len(both), len(spec.windows), spec.width)

    def _lay_out(self, tower: TowerWeights) -> Tower:
        first, *later = tower.layers
        embedding = tower.embedding.astype(np.float64)
        n_blocks = self._units // LANES
        table = np.stack([(embedding @ self._columns(side.inputs)).astype(np.float32) for side in first], 1)
        biases = [[self._columns(side.bias[:, None])[0] for side in layer] for layer in tower.layers]
        recurrent = [[self._panels(side.recurrent) for side in layer] for layer in tower.layers]
        stacked = np.reshape(
            [[self._panels(side.inputs) for side in layer] for layer in later],
            (len(later), 2, n_blocks, 2 * self._units * BLOCK),
        )
        return Tower(*(_aligned_copy(np.asarray(array)) for array in (table, biases, recurrent, stacked)))

    def _columns(self, matrix: Floats) -> NDArray[np.float64]:
        """Turn torch's `[gate * unit, input]` into `[input, block * gate * lane]`, padded and scaled."""
        gates = matrix.T.reshape(-1, 4, self.spec.units) * np.array(GATE_SCALES)[:, None]
        return self._padded(gates).reshape(len(gates), 4, -1, LANES).swapaxes(1, 2).reshape(len(gates), -1)

    def _panels(self, matrix: Floats) -> NDArray[np.float64]:
        """Lay out weights that multiply outputs, so that each block's are read in one sweep."""
        inputs = self._padded(matrix.reshape(len(matrix), -1, self.spec.units)).reshape(len(matrix), -1)
        columns = self._columns(inputs)
        return columns.reshape(len(columns), -1, BLOCK).swapaxes(0, 1).reshape(-1, len(columns) * BLOCK)

    def _padded(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.pad(array, ((0, 0), (0, 0), (0, self._units - self.spec.units)))


def _aligned_copy(array: NDArray[Any]) -> Floats:
    copy = aligned(array.size).reshape(array.shape)
    copy[...] = array
    return copy


@compiled
def well_formed(
    tokens: NDArray[np.int32], steps: NDArray[np.int32], bounds: NDArray[np.int32], n_tokens: int
) -> bool:
    """The kernel checks no bounds, so everything it will use as an index is checked here."""
    sound = True
    for index in range(len(tokens)):
        sound &= 0 <= tokens[index] < n_tokens
    for offsets, last in ((steps, len(tokens)), (bounds, len(steps) - 1)):
        if not len(offsets) or offsets[0] < 0 or offsets[-1] > last:
            return False
        for index in range(len(offsets) - 1):
            sound &= offsets[index] <= offsets[index + 1]
    return sound
