"""The click model split in two, so that one user can be scored against a whole pool of ads.

Before its activation, the head is a sum. One part depends on the user and the page, and one on the ad.
The rest are the same-ad and same-campaign counts, which are 0 but for the few that the user has met.
Each part is a row of terms: every member's hidden layer, then a vector that goes straight to the output.
"""

import heapq
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from core.bundle import Bundle
from core.counts import AD_BAG, BAGS, CAMPAIGN_BAG, SAME_AD_COUNTS, SAME_CAMPAIGN_COUNTS
from core.dense import Floats, add_products, padded, pool
from core.features import Familiar
from core.history import Impressions
from core.jit import compiled
from core.kernel import Encoder
from core.kernel.vectors import LANES, Array, Index, Total, Vector, loop, vectorized
from core.pool import Rows
from core.predictor import MakeEncoder, Predictor, decide
from core.rates import RATES
from core.steps import Indices
from core.vocabulary import AD, UNKNOWN, Keys, Slots, Vocabulary, find

_RELU, _TANH, _SIGMOID = range(3)
_ACTIVATIONS = {"relu": _RELU, "tanh": _TANH, "sigmoid": _SIGMOID}
# So many ads share each load of the weights, and still fit in 16 registers.
_TILE = 3
# Of the click rates, these are the ad's own, and those before them its campaign's.
_OWN_RATES = slice(2, 4)


class Users(NamedTuple):
    """The part of some impressions' scores that does not depend on the ad."""

    terms: Floats
    tastes: Floats
    """A campaign's pull is the product of its vector with this."""
    familiar: Familiar


class Ads(NamedTuple):
    """The part that depends on the ad alone.

    Few ads are common enough to have an embedding, and the rest differ from their campaign by two
    click rates. So ads share the rows of their `groups`, which then stay in the cache.
    """

    keys: Keys
    groups: Rows
    rates: Floats
    terms: Floats
    """By group."""
    campaigns: Floats
    """By group."""


class RankingPredictor(Predictor):
    """`best` gives the probabilities that `clicks` would, for an impression of each ad."""

    def __init__(self, bundle: Bundle, make_encoder: MakeEncoder = Encoder) -> None:
        super().__init__(bundle, make_encoder)
        size = self._values.shape[1]
        direct = np.concatenate([np.zeros(BAGS * size), self._direct])[:, None]
        weights = np.concatenate([self._side[0], padded(direct)], axis=1)
        columns = np.arange(len(weights))
        bags, rates, counts = np.split(columns, [BAGS * size, BAGS * size + RATES])
        embedded = bags.reshape(BAGS, size)[[CAMPAIGN_BAG, AD_BAG]].ravel()
        same = counts[np.array([SAME_CAMPAIGN_COUNTS, SAME_AD_COUNTS])]

        self._group_weights = weights[np.append(embedded, rates[: _OWN_RATES.start])][None]
        self._rate_weights = weights[rates[_OWN_RATES]]
        self._familiar_weights = weights[same]
        weights[np.concatenate([embedded, rates, same.ravel()])] = 0
        self._user_weights = weights[None]
        self._user_bias = np.append(self._hidden_bias, padded(self._bias.mean(keepdims=True)))[None]
        self._mean_output = self._output.reshape(1, -1) / np.float32(self._members)

    def users(self, impressions: Impressions) -> Users:
        """Whichever ad and campaign these impressions name makes no difference."""
        inputs, rows = self.features.of_impressions(impressions), len(impressions.at)
        side = np.concatenate([pool(self._values, *inputs.bags).reshape(rows, -1), inputs.numbers], axis=1)
        terms = self._user_bias.repeat(rows, axis=0)
        add_products(side[:, None], self._user_weights, terms[:, None])
        tastes = np.zeros((rows, self._members, self._campaigns.shape[1]), np.float32)
        if self._encoder is not None and inputs.sequences.bounds[-1]:
            encoded = np.ascontiguousarray(self._encoder(inputs.sequences))
            hidden = np.zeros((rows, *self._hidden_bias.shape), np.float32)
            add_products(encoded, self._history, hidden)
            add_products(encoded, self._pulled_tastes, tastes)
            terms[:, :-LANES] += hidden.reshape(rows, -1)
        return Users(terms, tastes.sum(axis=1) / self._members, self.features.familiar_to(impressions))

    def ads(self, keys: Keys, earlier: Ads | None = None) -> Ads:
        """For a pool's `keys`. If they begin with the `earlier` ads' keys, only the rest are worked out."""
        if earlier is not None and np.array_equal(earlier.keys, keys[: len(earlier.keys)]):
            added = self.ads(keys[len(earlier.keys) :])
            added = added._replace(groups=added.groups + np.uint32(len(earlier.terms)))
            return Ads(*map(np.concatenate, zip(earlier, added, strict=True)))  # type: ignore[arg-type]
        tokens, rates, campaigns = self.features.of_ads(keys)
        kinds = keys[:, 0] << 31 | tokens[:, 1] - UNKNOWN
        _, leaders, groups = np.unique(kinds, return_index=True, return_inverse=True)
        # In the pool's order, so that groups too many for the cache are at least read from memory in order.
        first, groups = np.unique(leaders[groups], return_inverse=True)
        embedded = self._values[tokens[first]] * (tokens[first] != UNKNOWN)[..., None]
        side = np.concatenate([embedded[:, 0], embedded[:, 1], rates[first, : _OWN_RATES.start]], axis=1)
        terms = np.zeros((len(first), self._user_bias.shape[1]), np.float32)
        add_products(side[:, None], self._group_weights, terms[:, None])
        own_rates = np.ascontiguousarray(rates[:, _OWN_RATES])
        return Ads(keys, groups.astype(np.uint32), own_rates, terms, self._campaigns[campaigns[first]])

    def best(self, users: Users, user: int, ads: Ads, rows: Rows, top: int) -> tuple[Rows, Floats]:
        """Those of the `rows` that this user is likeliest to click, best first, and their probabilities."""
        keys, counts, offsets = users.familiar
        own = slice(offsets[user], offsets[user + 1])
        met = keys[own], counts[own], Vocabulary(keys[own]).slots
        terms, variants = _personalise(users.terms[user], *met, self._familiar_weights, ads.keys, rows)
        weights = self._rate_weights, self._mean_output, _ACTIVATIONS[self.bundle.design.activation]
        raw = _log_odds(terms, variants, users.tastes[user : user + 1], rows, *ads[1:], *weights)
        calibration = self.bundle.calibration
        places = _best(raw, math.copysign(1, calibration.slope), ads.keys, rows, min(top, len(rows)))
        p, _ = decide(raw[places, None], calibration.slope, calibration.intercept, calibration.threshold)
        return rows[places], p


@compiled
def _personalise(
    own: Floats, met: Keys, counts: Floats, slots: Slots, weights: Floats, keys: Keys, rows: Rows
) -> tuple[Floats, Rows]:
    """The user's terms in a few variants, and which of those each ad meets.

    First come the plain terms, then those for each familiar key, then those for each familiar ad
    within its campaign.
    """
    variants, seen, count = np.zeros(len(rows), np.uint32), np.empty(len(rows), np.uint32), 0
    for place in range(len(rows) if len(met) else 0):
        variants[place] = find(slots, keys[rows[place], 0]) - UNKNOWN
        if find(slots, keys[rows[place], 1]) != UNKNOWN:
            seen[count] = place
            count += 1

    terms = np.empty((1 + len(met) + count, len(own)), np.float32)

    def shift(variant: int, base: Floats, number: int) -> None:
        shown, clicks, lift = counts[number, 0], counts[number, 1], counts[number, 2]
        same, out = weights[int(met[number] >= AD)], terms[variant]
        for i in range(len(base)):
            out[i] = base[i] + shown * same[0, i] + clicks * same[1, i] + lift * same[2, i]

    terms[0] = own
    for number in range(len(met)):
        shift(1 + number, own, number)
    for variant, place in enumerate(seen[:count], 1 + len(met)):
        shift(variant, terms[variants[place]], find(slots, keys[rows[place], 1]))
        variants[place] = variant
    return terms, variants


def _head(activate: Callable[[Vector], Vector]) -> Callable[..., None]:
    def emit(*arrays: Array) -> None:
        own, variants, taste, rows, groups, rates, terms, campaigns, rate_weights, output, out = arrays

        def summed(ad: tuple[Index, Index, Vector, Vector], column: Index) -> Vector:
            variant, group, lift, sureness = ad
            total = lift.times_plus(rate_weights[0, column], own[variant, column] + terms[group, column])
            return sureness.times_plus(rate_weights[1, column], total)

        start: Index | int = 0
        for height in (_TILE, 1):
            stop = out.size(0) - (out.size(0) - start) % height
            for first in loop(start, stop, height):
                tile = []
                for place in (first + offset for offset in range(height)):
                    row = rows.integer(place)
                    own_rates = rates.broadcast(row, 0), rates.broadcast(row, 1)
                    ad = variants.integer(place), groups.integer(row), *own_rates
                    tile.append((place, ad, Total(summed(ad, output.size(1)))))
                for column in loop(0, output.size(1), LANES):
                    for _, ad, total in tile:
                        total.set(activate(summed(ad, column)).times_plus(output[0, column], total.get()))
                for column in loop(0, taste.size(1), LANES):
                    for _, (_, group, _, _), total in tile:
                        total.set(campaigns[group, column].times_plus(taste[0, column], total.get()))
                for place, _, total in tile:
                    out.put_sum((place,), total.get())
            start = stop

    return vectorized(emit)


def _sigmoid(x: Vector) -> Vector:
    numerator, denominator = (x * math.log2(math.e)).within(60).power_of_two()
    return numerator / (numerator + denominator)


_relu_head, _sigmoid_head = _head(Vector.rectified), _head(_sigmoid)
_tanh_head = _head(lambda x: _sigmoid(x * 2).times_plus(2, -1))


@compiled
def _log_odds(
    own: Floats,
    variants: Rows,
    taste: Floats,
    rows: Rows,
    groups: Rows,
    rates: Floats,
    terms: Floats,
    campaigns: Floats,
    rate_weights: Floats,
    output: Floats,
    activation: int,
) -> Floats:
    """The members' mean for each ad, before calibration."""
    out = np.empty(len(rows), np.float32)
    if activation == _RELU:
        _relu_head(own, variants, taste, rows, groups, rates, terms, campaigns, rate_weights, output, out)
    elif activation == _TANH:
        _tanh_head(own, variants, taste, rows, groups, rates, terms, campaigns, rate_weights, output, out)
    else:
        _sigmoid_head(own, variants, taste, rows, groups, rates, terms, campaigns, rate_weights, output, out)
    return out


@compiled
def _best(scores: Floats, sign: float, keys: Keys, rows: Rows, top: int) -> Indices:
    """The places of the highest scores. An ad's key breaks a tie, so that every process breaks it alike."""
    heap = [(sign * scores[place], keys[rows[place], 1], place) for place in range(top)]
    heapq.heapify(heap)
    lowest = heap[0][0] if top else np.inf
    for place in range(top, len(scores)):
        score = sign * scores[place]
        if score >= lowest:
            heapq.heappushpop(heap, (score, keys[rows[place], 1], place))
            lowest = heap[0][0]
    return np.array([heapq.heappop(heap)[2] for _ in range(top)], np.int64)[::-1]
