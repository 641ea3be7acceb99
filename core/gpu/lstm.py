"""The recurrent kernel, in OpenAI's Triton language, which is unrelated to the server of that name."""

import triton
import triton.language as tl

# The fewest rows, and the fewest columns, that a product on tensor cores may have.
TILE = 16


@triton.jit
def _gate(weights, biases, gate, n_inputs: tl.constexpr, n_units: tl.constexpr):
    """One gate's weights on the input and on the last output, and its bias."""
    units = tl.arange(0, n_units)
    columns = weights + gate * (n_inputs + n_units) * n_units + units[None, :]
    return (
        tl.load(columns + tl.arange(0, n_inputs)[:, None] * n_units),
        tl.load(columns + (n_inputs + units[:, None]) * n_units),
        tl.load(biases + gate * n_units + units)[None, :],
    )


@triton.jit
def _total(gate, inputs, outputs):
    return tl.dot(outputs, gate[1], tl.dot(inputs, gate[0])) + gate[2]


@triton.jit
def _tanh(value):
    return 2 * tl.sigmoid(2 * value) - 1


# Specializing on the number of rows would compile again in the middle of serving.
@triton.jit(do_not_specialize=["n_rows"])
def recur(
    histories,
    embedded,
    passes,
    readings,
    weights,
    biases,
    encoded,
    n_rows,
    n_members: tl.constexpr,
    n_towers: tl.constexpr,
    n_inputs: tl.constexpr,
    n_units: tl.constexpr,
    tile: tl.constexpr,
):
    """Make one pass over a tile of histories. Products are of halves, and sums and states are floats.

    histories  [rows, 3]: each one's row in `encoded`, the step after its last, and its length
    embedded   [steps, towers, inputs]
    passes     [passes, 4]: the tower, whether it runs backwards, and the bounds of its readings
    readings   [readings, 2]: a window, and the member that takes the output there; a pass's windows rise
    weights    [towers, 2, 4, inputs + units, units]
    biases     [towers, 2, 4, units]
    encoded    [rows, members, 2, units]
    """
    places = tl.program_id(0) * tile + tl.arange(0, tile)
    present = places < n_rows
    rows = tl.load(histories + 3 * places, present, 0).to(tl.int64)
    ends = tl.load(histories + 3 * places + 1, present, 0).to(tl.int64)
    lengths = tl.load(histories + 3 * places + 2, present, 0)

    own = passes + 4 * tl.program_id(1)
    tower, backwards, first, stop = tl.load(own), tl.load(own + 1), tl.load(own + 2), tl.load(own + 3)
    first_gate = 4 * (2 * tower + backwards)
    admit = _gate(weights, biases, first_gate, n_inputs, n_units)
    forget = _gate(weights, biases, first_gate + 1, n_inputs, n_units)
    candidate = _gate(weights, biases, first_gate + 2, n_inputs, n_units)
    emit = _gate(weights, biases, first_gate + 3, n_inputs, n_units)

    lengths = tl.minimum(lengths, tl.load(readings + 2 * (stop - 1)))
    origins = tl.where(backwards == 1, ends - 1, ends - lengths)
    columns = embedded + tower * n_inputs + tl.arange(0, n_inputs)[None, :]
    state, output = tl.zeros((tile, n_units), tl.float32), tl.zeros((tile, n_units), tl.float32)
    longest, done = tl.max(lengths), 0
    for reading in range(first, stop):
        until = tl.minimum(tl.load(readings + 2 * reading), longest)
        for depth in range(done, until):
            running = (depth < lengths)[:, None]
            steps = origins + depth * (1 - 2 * backwards)
            inputs = tl.load(columns + steps[:, None] * (n_towers * n_inputs), running, 0.0)
            before = output.to(tl.float16)
            admitted = tl.sigmoid(_total(admit, inputs, before)) * _tanh(_total(candidate, inputs, before))
            state = tl.sigmoid(_total(forget, inputs, before)) * state + admitted
            output = tl.where(running, tl.sigmoid(_total(emit, inputs, before)) * _tanh(state), output)
        done = until
        sides = 2 * (rows * n_members + tl.load(readings + 2 * reading + 1)) + backwards
        tl.store(encoded + sides[:, None] * n_units + tl.arange(0, n_units), output, present[:, None])
