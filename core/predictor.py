"""A bundle at work: the network of `training.network`, in numpy and numba."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from core.bundle import Arrays, Bundle
from core.dense import Floats, add_products, padded, pool
from core.features import Inputs, whole
from core.history import Histories, Impressions
from core.jit import compiled
from core.kernel import Encoder, EncoderSpec, Sequences
from core.refiner import PREFIX, Refiner
from core.tokens import Int32s

# Batches are cut to this many rows, so that what one stage writes is still in the cache for the next.
CHUNK_ROWS = 512
# ... and to this many campaign scores.
_CHUNK_SCORES = 1 << 20
# A probability is never 0 or 1, even as float32 rounded for publishing.
_MAX_LOG_ODDS = 15.0
_ENCODER = "encoder."

MakeEncoder = Callable[[EncoderSpec, Arrays], Callable[[Sequences], Floats]]

_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "relu": lambda x: np.maximum(x, np.zeros(x.shape[1:], np.float32), out=x),
    "tanh": lambda x: np.tanh(x, out=x),
    "sigmoid": lambda x: np.tanh(x / 2) / 2 + np.float32(0.5),
}


class Predictor:
    """Scores depend on the bundle and on each row's own recent steps, and on nothing else."""

    def __init__(self, bundle: Bundle, make_encoder: MakeEncoder = Encoder) -> None:
        self.bundle = bundle
        self.features = bundle.features()
        self._members = len(bundle.design.windows)
        self._activate = _ACTIVATIONS[bundle.design.activation]
        weights = bundle.arrays
        self._values, self._steps = weights["values"], weights["steps"]
        self._side = padded(weights["side"]).reshape(1, len(weights["side"]), -1)
        self._hidden_bias = padded(weights["hidden_bias"])
        self._output, self._bias = padded(weights["output"]), weights["bias"]
        self._direct = weights["direct"]
        self._campaigns = weights["campaigns"]
        self._campaign_columns = padded(self._campaigns.T)[None]
        self._popularity = padded(weights["popularity"])
        self._refiner = Refiner(weights) if any(name.startswith(PREFIX) for name in weights) else None
        self._encoder = None
        if bundle.design.encoder is not None:
            own = {name.removeprefix(_ENCODER): a for name, a in weights.items() if name.startswith(_ENCODER)}
            self._encoder = make_encoder(bundle.design.encoder, own)
            self._history = padded(weights["history"])
            self._pulled_tastes = weights["taste"] * weights["pull"][:, None, None]
            self._mean_taste = padded(weights["taste"] / self._members).reshape(1, -1, self._steps.shape[1])

    def clicks(self, impressions: Impressions) -> tuple[Floats, NDArray[np.bool_]]:
        """Each impression's click probability, and the members' majority vote."""
        calibration = self.bundle.calibration
        raw = self.log_odds(impressions)
        return decide(raw, calibration.slope, calibration.intercept, calibration.threshold)

    def interests(self, histories: Histories, top: int) -> tuple[Int32s, Floats]:
        """The likeliest campaigns, best first: indices into `bundle.campaigns`, and probabilities."""
        shape = len(histories.start), min(top, len(self.bundle.campaigns))
        best, p = np.empty(shape, np.int32), np.empty(shape, np.float32)
        if shape[1]:
            for rows, scores in self.campaign_scores(histories):
                odds = np.exp(scores - scores.max(axis=1, keepdims=True))
                _top(odds, best[rows], p[rows])
                p[rows] /= odds.sum(axis=1, keepdims=True)
        return best, p

    def log_odds(self, impressions: Impressions, rates: Floats | None = None) -> Floats:
        """`[impressions, members]`, before calibration. Any `rates` stand in for the frozen click rates."""
        raw = np.empty((len(impressions.at), self._members), np.float32)
        for rows in chunks(len(raw), CHUNK_ROWS):
            own = None if rates is None else rates[rows]
            raw[rows] = self._heads(self.features.of_impressions(impressions.take(rows), own))
        return raw

    def campaign_scores(self, histories: Histories) -> Iterator[tuple[slice, Floats]]:
        """Softmax inputs, a few rows at a time. The last column is for all other campaigns."""
        for rows in chunks(len(histories.start), min(CHUNK_ROWS, _CHUNK_SCORES // len(self._campaigns) + 1)):
            sequences = self.features.of_histories(histories.take(rows))
            tastes = self.tastes(sequences)
            scores = self._popularity[None].repeat(len(tastes), axis=0)
            add_products(tastes[:, None], self._campaign_columns, scores[:, None])
            if self._refiner is not None:
                self._refiner.correct(scores, tastes, sequences)
            yield rows, scores[:, : len(self._campaigns)]

    def tastes(self, sequences: Sequences) -> Floats:
        """For each history, the vector whose product with a campaign's is the leaning towards it."""
        tastes = pool(self._steps, *whole(sequences))
        if self._encoder is not None:
            encoded = np.ascontiguousarray(self._encoder(sequences))
            add_products(encoded.reshape(len(tastes), 1, -1), self._mean_taste, tastes[:, None])
        return tastes

    def _heads(self, inputs: Inputs) -> Floats:
        rows = len(inputs.numbers)
        side = np.concatenate([pool(self._values, *inputs.bags).reshape(rows, -1), inputs.numbers], axis=1)
        hidden = self._hidden_bias[None].repeat(rows, axis=0)
        add_products(side[:, None], self._side, hidden.reshape(rows, 1, -1))
        log_odds: Floats = self._bias + np.einsum("rn,n->r", inputs.numbers, self._direct)[:, None]
        if self._encoder is not None:
            encoded = np.ascontiguousarray(self._encoder(inputs.sequences))
            tastes = np.zeros((rows, self._members, self._steps.shape[1]), np.float32)
            add_products(encoded, self._history, hidden)
            add_products(encoded, self._pulled_tastes, tastes)
            log_odds += np.einsum("rmt,rt->rm", tastes, self._campaigns[inputs.campaigns])
        log_odds += np.einsum("rmh,mh->rm", self._activate(hidden), self._output)
        return log_odds


def chunks(rows: int, size: int) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, rows, size))


@compiled
def decide(raw: Floats, slope: float, intercept: float, threshold: float) -> tuple[Floats, NDArray[np.bool_]]:
    """The members' mean, and their majority. The mean breaks a tie."""
    rows, members = raw.shape
    p, vote = np.empty(rows, np.float32), np.empty(rows, np.bool_)
    for row in range(rows):
        mean, ayes = 0.0, 0
        for member in range(members):
            log_odds = slope * raw[row, member] + intercept
            mean += log_odds / members
            ayes += log_odds > threshold
        p[row] = 1 / (1 + np.exp(-min(max(mean, -_MAX_LOG_ODDS), _MAX_LOG_ODDS)))
        vote[row] = mean > threshold if 2 * ayes == members else 2 * ayes > members
    return p, vote


@compiled
def _top(scores: Floats, best: Int32s, highest: Floats) -> None:
    """Find each row's highest scores, leaving out the last column."""
    top = best.shape[1]
    for row in range(len(scores)):
        for column in range(scores.shape[1] - 1):
            score = scores[row, column]
            if column < top or score > highest[row, top - 1]:
                place = min(column, top - 1)
                while place and score > highest[row, place - 1]:
                    best[row, place], highest[row, place] = best[row, place - 1], highest[row, place - 1]
                    place -= 1
                best[row, place], highest[row, place] = column, score
