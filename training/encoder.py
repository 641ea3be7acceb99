"""The Bi-LSTM encoder as it is trained. `core.kernel.Encoder` serves its `state_dict`."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from core.features import Bags
from core.jit import compiled
from core.kernel import EncoderSpec, Sequences
from core.tokens import Int32s
from training.pooling import fused, pooled
from training.recurrence import Passes, fused_outputs

Indices = NDArray[np.int64]


class _Steps(NamedTuple):
    """A layer's inputs: step `s` has `values[rows[s]]`."""

    values: Tensor
    rows: Indices


class Encoder(nn.Module):
    """Turns a batch of sequences into `[rows, members, width]`. An empty sequence gives zeros."""

    def __init__(self, spec: EncoderSpec, n_tokens: int) -> None:
        super().__init__()
        self.spec = spec
        self.towers = nn.ModuleList(_Tower(spec, windows, n_tokens) for windows in spec.towers)

    def forward(self, sequences: Sequences) -> Tensor:
        return torch.cat([tower(sequences) for tower in self.towers], dim=1)


class _Tower(nn.Module):
    """One embedding and one stack of LSTMs, with the members that use them."""

    def __init__(self, spec: EncoderSpec, windows: tuple[int, ...], n_tokens: int) -> None:
        super().__init__()
        self.spec = spec
        self.windows = windows
        self._keys = np.random.default_rng(0).integers(2**64, size=n_tokens, dtype=np.uint64)
        self.embedding = nn.EmbeddingBag(n_tokens, spec.embedding, mode="sum")
        # A step sums several rows, and torch's unit variance would start the gates saturated.
        nn.init.normal_(self.embedding.weight, std=0.3)
        sizes = [spec.embedding] + [2 * spec.units] * (spec.layers - 1)
        self.forwards = nn.ModuleList(nn.LSTM(size, spec.units) for size in sizes)
        self.backwards = nn.ModuleList(nn.LSTM(size, spec.units) for size in sizes)

    def forward(self, sequences: Sequences) -> Tensor:
        table = self.embedding.weight
        bounds = sequences.bounds.astype(np.int64)
        lengths = np.minimum(np.diff(bounds)[:, None], self.windows).ravel()
        ends = np.repeat(bounds[1:], len(self.windows))
        encoded = table.new_zeros(len(lengths), self.spec.width)
        if len(filled := np.flatnonzero(lengths)):
            windows = self._encode(self._embed(sequences), (ends - lengths)[filled], lengths[filled])
            encoded = encoded.index_copy(0, _beside(table, filled), windows)
        return encoded.view(-1, len(self.windows), self.spec.width)

    def _embed(self, sequences: Sequences) -> _Steps:
        """Embed each distinct step once: a batch has far fewer of them than steps."""
        tokens, steps, _ = sequences
        distinct, offsets, rows = _distinct_steps(tokens, steps, self._keys)
        bags = Bags(distinct, np.ones(len(distinct), np.float32), offsets)
        return _Steps(pooled(self.embedding.weight, bags), rows)

    def _encode(self, inputs: _Steps, starts: Indices, lengths: Indices) -> Tensor:
        """Encode each window `inputs[start:start + length]`."""
        *lower, (forward, backward) = zip(self.forwards, self.backwards, strict=True)
        for layer in lower:
            inputs, starts = _every_output(*layer, inputs, starts, lengths)

        depths = lengths[:, None] - 1 - np.arange(self.spec.output_steps)
        ahead, behind = (
            _outputs(lstm, inputs, origins.repeat(depths.shape[1]), depths.ravel().clip(0), stride)
            for lstm, origins, stride in ((forward, starts, 1), (backward, starts + lengths - 1, -1))
        )
        merged = torch.cat([ahead, behind], dim=1) if self.spec.merge == "concat" else ahead + behind
        if self.spec.output_steps == 1:
            return merged
        shares = ((depths >= 0) / (depths >= 0).sum(axis=1, keepdims=True)).astype(np.float32)
        return (merged.view(*shares.shape, -1) * _beside(merged, shares[:, :, None])).sum(dim=1)


@compiled
def _distinct_steps(
    tokens: Int32s, steps: Int32s, keys: NDArray[np.uint64]
) -> tuple[Int32s, Int32s, Indices]:
    """The tokens of each distinct step, the offsets that bound them, and which of them each step is.

    Sums of the tokens' random keys tell steps apart, whatever their order.
    """
    distinct, offsets = np.empty_like(tokens), np.zeros_like(steps)
    rows, sums = np.empty(len(steps) - 1, np.int64), np.empty(len(steps), np.uint64)
    slots, found = np.full(1 << int(np.log2(len(steps)) + 2), -1, np.int32), 0
    for step in range(len(rows)):
        total = np.uint64(0)
        for i in range(steps[step], steps[step + 1]):
            total += keys[tokens[i]]
        slot = np.int64(total) & len(slots) - 1
        while slots[slot] >= 0 and sums[slots[slot]] != total:
            slot = slot + 1 & len(slots) - 1
        if slots[slot] < 0:
            slots[slot], sums[found], end = found, total, offsets[found]
            for i in range(steps[step], steps[step + 1]):
                distinct[end] = tokens[i]
                end += 1
            found += 1
            offsets[found] = end
        rows[step] = slots[slot]
    return distinct[: offsets[found]], offsets[: found + 1], rows


def _every_output(
    forward: nn.Module, backward: nn.Module, inputs: _Steps, starts: Indices, lengths: Indices
) -> tuple[_Steps, Indices]:
    """Return a layer's outputs over each distinct window, laid end to end, and where each window starts."""
    distinct, window = np.unique([starts, lengths], axis=1, return_inverse=True)
    starts, lengths = distinct
    offsets, depths = _spread(lengths)
    firsts, lasts = np.repeat(starts, lengths), np.repeat(starts + lengths - 1, lengths)
    ahead = _outputs(forward, inputs, firsts, depths, 1)
    behind = _outputs(backward, inputs, lasts, lasts - firsts - depths, -1)
    return _Steps(torch.cat([ahead, behind], dim=1), np.arange(len(depths))), offsets[window.ravel()]


def _outputs(lstm: nn.Module, inputs: _Steps, origins: Indices, depths: Indices, stride: int) -> Tensor:
    """Return the LSTM's output after it has read step `origin` and `depth` more, `stride` apart.

    Outputs with one origin come from one pass.
    """
    origins, owners = np.unique(origins, return_inverse=True)
    lengths = np.zeros_like(origins)
    np.maximum.at(lengths, owners, depths + 1)
    passes = Passes(inputs.rows, origins, lengths, stride, owners, depths)
    return (fused_outputs if fused(inputs.values) else _padded_outputs)(lstm, inputs.values, passes)


def _padded_outputs(lstm: nn.Module, values: Tensor, passes: Passes) -> Tensor:
    """Run torch's own LSTM on right-padded batches, one for each power of two in length."""
    rows, origins, lengths, stride, owners, depths = passes
    sizes = np.ceil(np.log2(lengths.clip(8)))
    pieces, places = [], []
    for size in np.unique(sizes):
        group = np.flatnonzero(sizes == size)
        steps = origins[group] + stride * np.arange(lengths[group].max())[:, None]
        outputs, _ = lstm(values[_beside(values, rows.take(steps, mode="clip"))])
        wanted = np.flatnonzero(sizes[owners] == size)
        columns = np.searchsorted(group, owners[wanted])
        pieces.append(outputs[_beside(values, depths[wanted]), _beside(values, columns)])
        places.append(wanted)
    return torch.cat(pieces)[_beside(values, np.argsort(np.concatenate(places)))]


def _spread(sizes: NDArray[np.signedinteger]) -> tuple[Indices, Indices]:
    """Lay runs of these sizes end to end. Returns where each starts, and each element's place in its run."""
    offsets = np.cumsum(sizes, dtype=np.int64) - sizes
    return offsets, np.arange(sizes.sum()) - np.repeat(offsets, sizes)


def _beside(tensor: Tensor, array: NDArray[np.generic]) -> Tensor:
    return torch.as_tensor(array, device=tensor.device)
