"""The default encoder on torch's own LSTM, which on a GPU is cuDNN's. One pass back serves all members."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from core.kernel import Sequences
from core.steps import Indices
from training.encoder import Encoder


class _Call(NamedTuple):
    """One call of an LSTM: the step that each cell reads, and the cells whose outputs are wanted."""

    steps: Tensor
    wanted: Tensor
    batch_sizes: Tensor | None


class Batch(NamedTuple):
    tokens: Tensor
    offsets: Tensor
    filled: Tensor
    forwards: list[_Call]
    backward: _Call


class CudnnEncoder(nn.Module):
    """Padded, each member's forward pass is a call. Packed, they are all one."""

    def __init__(self, module: Encoder, *, packed: bool) -> None:
        super().__init__()
        (self.tower,), self.packed = module.towers, packed

    def forward(self, sequences: Sequences) -> Tensor:
        return self.encode(self.send(sequences))

    def send(self, sequences: Sequences) -> Batch:
        tokens, steps, bounds = sequences
        ends, n_steps = bounds[1:], len(steps) - 1
        lengths = np.minimum(np.diff(bounds)[:, None], self.tower.windows)
        starts, depths = ends[:, None] - lengths, (lengths - 1).clip(0)
        calls = [(starts.ravel(), depths.ravel())] if self.packed else zip(starts.T, depths.T, strict=True)
        return Batch(
            *map(self._sent, (tokens, steps[:-1], lengths[:, :, None] > 0)),
            [self._call(origins, own[:, None], 1, n_steps) for origins, own in calls],
            self._call(ends - 1, depths, -1, n_steps),
        )

    def encode(self, batch: Batch) -> Tensor:
        embedded = self.tower.embedding(batch.tokens, batch.offsets)
        behind = _outputs(self.tower.backwards[0], embedded, batch.backward)
        ahead = torch.cat(
            [_outputs(self.tower.forwards[0], embedded, call) for call in batch.forwards], dim=1
        )
        return torch.cat([ahead.view_as(behind), behind], dim=2) * batch.filled

    def _call(self, origins: Indices, depths: Indices, stride: int, n_steps: int) -> _Call:
        """Pass `p` starts at `origins[p]`, and its outputs are wanted at `depths[p]`."""
        deepest, columns = depths.max(axis=1), np.arange(len(origins))[:, None]
        levels = np.arange(deepest.max() + 1)[:, None]
        order = np.argsort(-deepest) if self.packed else slice(None)
        steps = (origins[order] + stride * levels).clip(0, n_steps - 1)
        if not self.packed:
            return _Call(self._sent(steps), self._sent(depths * len(origins) + columns), None)
        running = levels <= deepest[order]
        sizes = running.sum(axis=1)
        wanted = (np.cumsum(sizes) - sizes)[depths] + np.argsort(order)[:, None]
        return _Call(self._sent(steps[running]), self._sent(wanted), torch.from_numpy(sizes))

    def _sent(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.tower.embedding.weight.device)


def _outputs(lstm: nn.LSTM, embedded: Tensor, call: _Call) -> Tensor:
    inputs = nn.functional.embedding(call.steps, embedded)
    if call.batch_sizes is None:
        return lstm(inputs)[0].flatten(0, 1)[call.wanted]
    return lstm(PackedSequence(inputs, call.batch_sizes))[0].data[call.wanted]
