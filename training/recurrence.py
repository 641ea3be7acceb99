"""An LSTM's passes and their gradient on the CPU, in vector code.

Passes of like length go through a few at a time. The gradient runs each such group forward again, which
costs less than fetching a whole batch's gates back from memory, and keeps nothing in between.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from core.jit import compiled
from core.kernel.lstm import SIGMOID_SCALE, TANH_SCALE, Floats, aligned, sigmoid
from core.kernel.vectors import LANES, Array, Index, Total, Vector, loop, vectorized

Indices = NDArray[np.int64]

# A tile of a product is this many passes by two vectors: twelve registers.
_GROUP = 6
_WIDTH = 2 * LANES
# So many rows of gates stay in the first-level cache while the weights' gradient sweeps over them.
_SLAB_ROWS = 32
# Adding this and taking it away again zeroes a vanishing gradient before it is denormal, and so slow.
_NEGLIGIBLE = 1e-18


class Passes(NamedTuple):
    """Pass `p` reads `lengths[p]` steps from `origins[p]`, `stride` apart, and step `s` has input `rows[s]`.

    The outputs wanted are those of pass `owners[i]` at `depths[i]`.
    """

    rows: Indices
    origins: Indices
    lengths: Indices
    stride: int
    owners: Indices
    depths: Indices


def fused_outputs(lstm: nn.Module, values: Tensor, passes: Passes) -> Tensor:
    """Return `[wanted, units]` for a one-layer `nn.LSTM`, given its distinct inputs."""
    recurrent: Tensor
    inputs, recurrent, input_bias, recurrent_bias = lstm.parameters()
    units = recurrent.shape[1]
    projected = functional.linear(values, inputs, input_bias + recurrent_bias)
    if spare := -units % _WIDTH:
        projected = functional.pad(projected.view(-1, 4, units), (0, spare)).flatten(1)
        recurrent = functional.pad(recurrent.view(4, units, units), (0, spare, 0, spare)).flatten(0, 1)
    outputs: Tensor = _Recurrence.apply(projected, recurrent, _plan(passes))  # type: ignore[no-untyped-call]
    return outputs[:, :units] if spare else outputs


class _Plan(NamedTuple):
    """Each group is a rectangle of cells, `[depth, pass]`, flattened."""

    rows: Indices  # each cell's input, group after group
    row_bounds: Indices
    wanted: Indices  # the outputs wanted, by group
    wanted_bounds: Indices
    cells: Indices  # by output: its cell within its group


def _plan(passes: Passes) -> _Plan:
    return _lay_out(passes, np.argsort(-passes.lengths, kind="stable"))


@compiled
def _lay_out(passes: Passes, order: Indices) -> _Plan:
    rows, origins, lengths, stride, owners, depths = passes
    n_groups = -(-len(order) // _GROUP)
    row_bounds, wanted_bounds = np.zeros(n_groups + 1, np.int64), np.zeros(n_groups + 1, np.int64)
    for group in range(n_groups):
        row_bounds[group + 1] = row_bounds[group] + _GROUP * lengths[order[_GROUP * group]]
    # Cells past a pass's end read the first input. No output or gradient comes of them.
    read, places = np.zeros(row_bounds[-1], np.int64), np.zeros(len(order), np.int64)
    for place in range(len(order)):
        own, first = order[place], row_bounds[place // _GROUP] + place % _GROUP
        places[own] = place
        for depth in range(lengths[own]):
            read[first + depth * _GROUP] = rows[origins[own] + stride * depth]

    wanted, cells = np.zeros(len(owners), np.int64), np.zeros(len(owners), np.int64)
    for own in owners:
        wanted_bounds[places[own] // _GROUP] += 1
    for group in range(n_groups):
        wanted_bounds[group + 1] += wanted_bounds[group]
    for output in range(len(owners)):
        place = places[owners[output]]
        wanted_bounds[place // _GROUP] -= 1
        wanted[wanted_bounds[place // _GROUP]] = output
        cells[output] = depths[output] * _GROUP + place % _GROUP
    return _Plan(read, row_bounds, wanted, wanted_bounds, cells)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, projected: Tensor, recurrent: Tensor, plan: _Plan) -> Tensor:
        context.save_for_backward(projected, recurrent)
        context.plan = plan
        outputs = torch.empty(len(plan.cells), recurrent.shape[1], dtype=torch.float32)
        _forward(plan, *_arrays(projected, recurrent.T, outputs))
        return outputs

    @staticmethod
    def backward(context: Any, d_outputs: Tensor) -> tuple[Tensor, Tensor, None]:
        projected, recurrent = context.saved_tensors
        d_projected, d_weights = projected.new_zeros(projected.shape), recurrent.new_zeros(recurrent.T.shape)
        _backward(
            context.plan, *_arrays(projected, recurrent.T, recurrent, d_outputs, d_projected, d_weights)
        )
        return d_projected, d_weights.T, None


def _arrays(*tensors: Tensor) -> list[Floats]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def _add_product(
    out: Array, rows: list[Index], right: Array, first: Index | int, stop: Index, left: Any
) -> None:
    """`out[row] += left(row, k) * right[k]` for those rows, and each `k` from `first` to `stop`."""
    for column in loop(0, out.size(1), _WIDTH):
        columns = [column, column + LANES]
        tile = [[Total(out[row, place]) for place in columns] for row in rows]
        for k in loop(first, stop):
            weights = [right[k, place] for place in columns]
            for row, totals in zip(rows, tile, strict=True):
                value = left(row, k)
                for weight, total in zip(weights, totals, strict=True):
                    total.set(value.times_plus(weight, total.get()))
        for row, totals in zip(rows, tile, strict=True):
            for place, total in zip(columns, totals, strict=True):
                out[row, place] = total.get()


@vectorized
def _multiply(out: Array, left: Array, right: Array, first: Index) -> None:
    """`out += left @ right`, for one level of cells."""
    _add_product(out, [first + p for p in range(_GROUP)], right, 0, right.size(0), left.broadcast)


@vectorized
def _multiply_transposed(out: Array, left: Array, right: Array, first: Index, stop: Index) -> None:
    """`out += left[first:stop].T @ right[first:stop]`"""
    for row in loop(0, out.size(0), 4):
        rows = [row + offset for offset in range(4)]
        _add_product(out, rows, right, first, stop, lambda unit, cell: left.broadcast(cell, unit))


@vectorized
def _copy_row(out: Array, row: Index, source: Array, source_row: Index) -> None:
    for column in loop(0, out.size(1), LANES):
        out[row, column] = source[source_row, column]


@vectorized
def _add_row(out: Array, row: Index, source: Array, source_row: Index) -> None:
    for column in loop(0, out.size(1), LANES):
        out[row, column] += source[source_row, column]


def _tanh(value: Vector) -> Vector:
    return sigmoid(value * TANH_SCALE).times_plus(2, -1)


@vectorized
def _activate(gates: Array, states: Array, squashed: Array, hidden: Array, first: Index) -> None:
    """Apply one level's gates in place. States and outputs go one level down: the first level is zero."""
    units = states.size(1)
    for cell in loop(first, first + _GROUP):
        for unit in loop(0, units, LANES):
            places = [(cell, units * gate + unit) for gate in range(4)]
            for gate, place in enumerate(places):
                gates[place] = _tanh(gates[place]) if gate == 2 else sigmoid(gates[place] * SIGMOID_SCALE)
    for cell in loop(first, first + _GROUP):
        for unit in loop(0, units, LANES):
            admit, forget, candidate, emit = (gates[cell, units * gate + unit] for gate in range(4))
            states[cell + _GROUP, unit] = state = states[cell, unit].times_plus(forget, admit * candidate)
            squashed[cell, unit] = output = _tanh(state)
            hidden[cell + _GROUP, unit] = emit * output


@vectorized
def _differentiate(
    gates: Array, states: Array, squashed: Array, d_hidden: Array, d_states: Array, first: Index
) -> None:
    """Replace one level's gates with their gradients, and carry `d_states` back a step."""
    units = states.size(1)
    for cell in loop(first, first + _GROUP):
        for unit in loop(0, units, LANES):
            places = [(cell, units * gate + unit) for gate in range(4)]
            admit, forget, candidate, emit = (gates[place] for place in places)
            output = squashed[cell, unit]
            d_output = (d_hidden[cell + _GROUP, unit] + _NEGLIGIBLE - _NEGLIGIBLE) * emit
            d_state = d_output.times_plus((-output).times_plus(output, 1), d_states[cell - first, unit])
            d_admitted, d_kept = d_state * admit, d_state * forget
            gates[places[0]] = d_admitted * candidate * (-admit + 1)
            gates[places[1]] = d_kept * states[cell, unit] * (-forget + 1)
            gates[places[2]] = d_admitted * (-candidate).times_plus(candidate, 1)
            gates[places[3]] = d_output * output * (-emit + 1)
            d_states[cell - first, unit] = d_kept + _NEGLIGIBLE - _NEGLIGIBLE


@compiled
def _zeros(n_rows: int, n_columns: int) -> Floats:
    flat = aligned(n_rows * n_columns)
    for index in range(len(flat)):
        flat[index] = 0
    return flat.reshape(n_rows, n_columns)


@compiled
def _scratch(plan: _Plan, units: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Room for the gates, states, squashed states and outputs of the first group, which is the longest."""
    n_rows = plan.row_bounds[1] + _GROUP
    return _zeros(n_rows, 4 * units), _zeros(n_rows, units), _zeros(n_rows, units), _zeros(n_rows, units)


@compiled
def _run(
    rows: Indices, projected: Floats, weights: Floats, scratch: tuple[Floats, Floats, Floats, Floats]
) -> None:
    gates, states, squashed, hidden = scratch
    for first in range(0, len(rows), _GROUP):
        for cell in range(first, first + _GROUP):
            _copy_row(gates, cell, projected, rows[cell])
        if first:
            _multiply(gates, hidden, weights, first)
        _activate(gates, states, squashed, hidden, first)


@compiled
def _forward(plan: _Plan, projected: Floats, weights: Floats, outputs: Floats) -> None:
    scratch = _scratch(plan, len(weights))
    for group in range(len(plan.row_bounds) - 1):
        _run(plan.rows[plan.row_bounds[group] : plan.row_bounds[group + 1]], projected, weights, scratch)
        for wanted in plan.wanted[plan.wanted_bounds[group] : plan.wanted_bounds[group + 1]]:
            _copy_row(outputs, wanted, scratch[3], plan.cells[wanted] + _GROUP)


@compiled
def _backward(
    plan: _Plan,
    projected: Floats,
    weights: Floats,
    transposed: Floats,
    d_outputs: Floats,
    d_projected: Floats,
    d_weights: Floats,
) -> None:
    units = len(weights)
    gates, states, squashed, hidden = scratch = _scratch(plan, units)
    for group in range(len(plan.row_bounds) - 1):
        rows = plan.rows[plan.row_bounds[group] : plan.row_bounds[group + 1]]
        _run(rows, projected, weights, scratch)
        d_hidden, d_states = _zeros(len(rows) + _GROUP, units), _zeros(_GROUP, units)
        for wanted in plan.wanted[plan.wanted_bounds[group] : plan.wanted_bounds[group + 1]]:
            _add_row(d_hidden, plan.cells[wanted] + _GROUP, d_outputs, wanted)
        for first in range(len(rows) - _GROUP, -1, -_GROUP):
            _differentiate(gates, states, squashed, d_hidden, d_states, first)
            for cell in range(first, first + _GROUP):
                _add_row(d_projected, rows[cell], gates, cell)
            if first:
                _multiply(d_hidden, gates, transposed, first)
        for first in range(_GROUP, len(rows), _SLAB_ROWS):
            _multiply_transposed(d_weights, hidden, gates, first, min(first + _SLAB_ROWS, len(rows)))
