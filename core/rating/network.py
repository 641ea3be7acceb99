"""The network of `training.rating.network` in numpy, with batch normalization folded into its weights."""

import numpy as np

from core.bundle import Arrays
from core.dense import Floats, add_products, padded
from core.rating.features import Inputs, joined

LSTM_LAYERS = 2
_SELU_SCALE, _SELU_ALPHA = np.float32(1.0507009873554805), np.float32(1.6732632423543772)


class _Convolution:
    """Length-preserving, over `[rows, steps, channels]`. Its weights are `[width, inputs, outputs]`."""

    def __init__(self, weights: Floats, bias: Floats) -> None:
        self._width, _, self._outputs = weights.shape
        self._weights, self._bias = padded(weights.reshape(1, -1, self._outputs)), padded(bias)

    def __call__(self, x: Floats) -> Floats:
        rows, steps, channels = x.shape
        if self._width > 1:
            wide = np.zeros((rows, steps + self._width - 1, channels), np.float32)
            wide[:, self._width // 2 :][:, :steps] = x
            x = np.concatenate([wide[:, shift : shift + steps] for shift in range(self._width)], axis=2)
        out = self._bias[None, None].repeat(rows * steps, axis=0)
        add_products(np.ascontiguousarray(x).reshape(rows * steps, 1, -1), self._weights, out)
        return out.reshape(rows, steps, -1)[..., : self._outputs]


class Network:
    """LSTM-SC or, if the weights have no split-convolution modules, what is left without them."""

    def __init__(self, weights: Arrays) -> None:
        names = (name.removesuffix(".weight") for name in weights if name.endswith(".weight"))
        self._layers = {n: _Convolution(weights[f"{n}.weight"], weights[f"{n}.bias"]) for n in names}
        self._output, self._bias = weights["output"], weights["bias"]

    def __call__(self, inputs: Inputs) -> Floats:
        """Each rating's place on the scale, from 0 to 1."""
        embedded = (self._layers["embedding"](x) for x in (inputs.rated, inputs.candidates[:, None]))
        x = joined(*embedded, inputs.numbers)
        for layer in range(LSTM_LAYERS):
            x = self._lstm(layer, x)
        mixed = self._block("skip", x)
        if "mix" in self._layers:
            first = self._split("sc1", x)
            second = self._split("sc2", joined(x, first))
            mixed = joined(mixed, self._block("mix", joined(first, second)))
        vectors = np.column_stack([np.tanh(mixed).reshape(len(x), -1), inputs.first])
        return _sigmoid(np.einsum("rv,v->r", vectors, self._output) + self._bias)

    def _lstm(self, layer: int, x: Floats) -> Floats:
        fed, recur = self._layers[f"lstm{layer}.input"](x), self._layers[f"lstm{layer}.state"]
        rows, steps, units = *fed.shape[:2], fed.shape[2] // 4
        out = np.empty((rows, steps, units), np.float32)
        state = cell = np.zeros((rows, 1, units), np.float32)
        for step in range(steps):
            gates = fed[:, step, None] + recur(state)
            opened = _sigmoid(gates).reshape(rows, 4, units)
            cell = opened[:, 1:2] * cell + opened[:, :1] * np.tanh(gates[..., 2 * units : 3 * units])
            out[:, step, None] = state = opened[:, 3:] * np.tanh(cell)
        return out

    def _split(self, name: str, x: Floats) -> Floats:
        wide = (self._block(f"{name}.{w}.1", self._block(f"{name}.{w}.0", x)) for w in ("three", "five"))
        return joined(self._block(f"{name}.one", x), *wide)

    def _block(self, name: str, x: Floats) -> Floats:
        x = np.ascontiguousarray(self._layers[name](x))
        zero = np.zeros(x.shape[1:], np.float32)
        selu: Floats = _SELU_SCALE * (np.maximum(x, zero) + _SELU_ALPHA * (np.exp(np.minimum(x, zero)) - 1))
        return selu


def _sigmoid(x: Floats) -> Floats:
    return np.asarray(np.tanh(x / 2) / 2 + 0.5, np.float32)
