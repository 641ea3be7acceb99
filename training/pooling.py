"""Weighted sums of a table's rows. Torch's own gradient sorts the tokens, which is slow on a CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from core.dense import Floats, pool
from core.features import Bags
from core.jit import compiled
from core.kernel.vectors import LANES, Array, loop, vectorized


def fused(values: Tensor) -> bool:
    """Whether the CPU's vector code can work on this tensor."""
    return values.is_cpu and values.dtype == torch.float32


def pooled(table: Tensor, bags: Bags) -> Tensor:
    if fused(table) and table.shape[1] % LANES == 0:
        return _Pool.apply(table, bags)  # type: ignore[no-untyped-call,no-any-return]
    tokens, weights, offsets = (torch.as_tensor(array, device=table.device) for array in bags)
    return functional.embedding_bag(
        tokens, table, offsets, mode="sum", per_sample_weights=weights.to(table), include_last_offset=True
    )


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, bags: Bags) -> Tensor:
        context.bags, context.shape = bags, table.shape
        return torch.from_numpy(pool(table.detach().numpy(), *bags))

    @staticmethod
    def backward(context: Any, d_sums: Tensor) -> tuple[Tensor, None]:
        d_table = np.zeros(context.shape, np.float32)
        _scatter(d_sums.contiguous().numpy(), context.bags, d_table)
        return torch.from_numpy(d_table), None


@vectorized
def _add_to_rows(d_sums: Array, tokens: Array, weights: Array, offsets: Array, d_table: Array) -> None:
    for bag in loop(0, d_sums.size(0)):
        for column in loop(0, d_table.size(1), LANES):
            d_sum = d_sums[bag, column]
            for i in loop(offsets.integer(bag), offsets.integer(bag + 1)):
                place = tokens.integer(i), column
                d_table[place] = weights.broadcast(i).times_plus(d_sum, d_table[place])


@compiled
def _scatter(d_sums: Floats, bags: Bags, d_table: Floats) -> None:
    _add_to_rows(d_sums, bags.tokens, bags.weights, bags.offsets, d_table)
