"""The served encoder on a GPU: lays the trained weights out for the kernel, and moves batches there."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from core.dense import Floats
from core.errors import ClickwakeError
from core.gpu.lstm import TILE, recur
from core.kernel import Encoder, EncoderSpec, Sequences
from core.kernel.encoder import well_formed
from core.kernel.weights import read_towers

log = logging.getLogger(__name__)

# A program holds all its weights while it runs, which bounds the two sizes.
_LARGEST = {"layers": 1, "output_steps": 1, "units": 64, "embedding": 64}
# For older cards the compiler uses no tensor cores, and asks for more shared memory than they have.
_OLDEST_CAPABILITY = (8, 0)


class Batch(NamedTuple):
    """Sequences on the device. The longest histories come first, so that those of a tile end together."""

    histories: Tensor
    tokens: Tensor
    steps: Tensor


def encoder_on(device: str, spec: EncoderSpec, weights: Mapping[str, NDArray[Any]]) -> "GpuEncoder | Encoder":
    """A design or a card that the GPU's kernel does not cover is served by the CPU's."""
    if torch.device(device).type == "cuda":
        if not torch.cuda.is_available():
            raise ClickwakeError(
                f"triton.gpu is set, but torch {torch.__version__} in Triton finds no GPU. Give it a CUDA "
                "build of torch that suits NVIDIA's driver, or set triton.gpu to false."
            )
        if (capability := torch.cuda.get_device_capability(device)) < _OLDEST_CAPABILITY:
            log.warning(
                "Encoding on the CPU: the card's compute capability is %d.%d, and the kernel needs %d.%d.",
                *(*capability, *_OLDEST_CAPABILITY),
            )
            return Encoder(spec, weights)
    for name, largest in _LARGEST.items():
        if (value := getattr(spec, name)) > largest:
            log.warning("Encoding on the CPU: %s is %d, and the GPU's kernel takes %d.", name, value, largest)
            return Encoder(spec, weights)
    return GpuEncoder(device, spec, weights)


class GpuEncoder:
    """Gives what `core.kernel.Encoder` gives, to the precision of 16-bit floats."""

    def __init__(self, device: str, spec: EncoderSpec, weights: Mapping[str, NDArray[Any]]) -> None:
        self.spec, self._device = spec, torch.device(device)
        inputs, units = (max(triton.next_power_of_2(size), TILE) for size in (spec.embedding, spec.units))
        towers = read_towers(spec, weights)
        table = np.zeros((len(towers[0].embedding), len(towers), inputs))
        matrices = np.zeros((len(towers), 2, 4, inputs + units, units))
        biases = np.zeros((len(towers), 2, 4, units))
        for index, tower in enumerate(towers):
            table[:, index, : spec.embedding] = tower.embedding
            for direction, lstm in enumerate(tower.layers[0]):
                for first, matrix in ((0, lstm.inputs), (inputs, lstm.recurrent)):
                    gates = matrix.reshape(4, spec.units, -1).swapaxes(1, 2)
                    matrices[index, direction, :, first : first + matrix.shape[1], : spec.units] = gates
                biases[index, direction, :, : spec.units] = lstm.bias.reshape(4, -1)

        self._table = self._placed(table.reshape(len(table), -1), torch.float16)
        self._weights = self._placed(matrices, torch.float16), self._placed(biases, torch.float32)
        self._plan = [self._placed(part, torch.int32) for part in _passes(spec)]
        self._sizes = len(spec.windows), len(towers), inputs, units, TILE
        self._shape = len(spec.windows), 2, units

    def __call__(self, sequences: Sequences) -> Floats:
        return self.encode(self.send(sequences)).numpy(force=True)

    def send(self, sequences: Sequences) -> Batch:
        """Check the sequences, and copy them to the device in one piece."""
        tokens, steps, bounds = (array.astype(np.int32) for array in sequences)
        if not well_formed(tokens, steps, bounds, len(self._table)):
            raise ClickwakeError("These sequences cannot be encoded. Make them with this model's vocabulary.")
        lengths = np.diff(bounds)
        rows = np.argsort(-lengths)
        histories = np.column_stack([rows, bounds[1:][rows], lengths[rows]])
        parts = histories.ravel(), tokens[steps[0] : steps[-1]], steps - steps[0]
        sent = torch.from_numpy(np.concatenate(parts, dtype=np.int32)).to(self._device)
        return Batch(*sent.split_with_sizes([len(part) for part in parts]))

    def encode(self, batch: Batch) -> Tensor:
        n_rows = len(batch.histories) // 3
        encoded = torch.zeros(n_rows, *self._shape, device=self._device)
        if len(batch.steps) > 1:
            embedded = functional.embedding_bag(
                batch.tokens, self._table, batch.steps, mode="sum", include_last_offset=True
            )
            # A launch goes to the thread's current device, wherever its tensors are.
            with torch.cuda.device_of(encoded):  # type: ignore[no-untyped-call]
                launch = recur[triton.cdiv(n_rows, TILE), len(self._plan[0])]
                launch(batch.histories, embedded, *self._plan, *self._weights, encoded, n_rows, *self._sizes)
        sides = encoded[..., : self.spec.units]
        return sides.sum(dim=2) if self.spec.merge == "sum" else sides.flatten(2).contiguous()

    def _placed(self, values: Any, dtype: torch.dtype) -> Tensor:
        return torch.tensor(values, dtype=dtype, device=self._device)


def _passes(spec: EncoderSpec) -> tuple[list[tuple[int, ...]], list[tuple[int, int]]]:
    """The kernel's passes and readings. Every window ends at the last step, so one pass back serves all."""
    passes: list[tuple[int, ...]] = []
    readings: list[tuple[int, int]] = []
    for tower, windows in enumerate(spec.towers):
        first = len(readings)
        readings += sorted((window, member) for member, window in enumerate(windows, first))
        passes.append((tower, 1, first, len(readings)))
        passes += [(tower, 0, reading, reading + 1) for reading in reversed(range(first, len(readings)))]
    return passes, readings
