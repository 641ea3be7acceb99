"""How often each campaign and each ad was clicked, across all users."""

import numpy as np
from numpy.typing import NDArray

from core.dense import Floats
from core.jit import compiled
from core.steps import Indices, Times
from core.times import DAY_MS
from core.vocabulary import Keys, Vocabulary

RATES = 4
# A rate starts out as its parent's, with the weight of this many clicks.
_PRIOR_CLICKS = 4.0
# A short log is cut into at least this many "days", or its examples would see no rates at all.
_MIN_DAYS = 8


class ClickRates:
    """Impressions and clicks by key, frozen at the end of the training data."""

    def __init__(self, keys: Keys, tallies: Indices) -> None:
        """`tallies` has a row for each key and a last one for all impressions."""
        self.vocabulary = Vocabulary(keys)
        self.tallies = tallies

    def of(self, advertised: Keys) -> Floats:
        """`[impressions, RATES]`: for the campaign and then the ad, its lift and how sure that is."""
        return _frozen(self.tallies, self.vocabulary.find(advertised))


def tally(
    advertised: Keys, times_ms: Times, clicked: NDArray[np.bool_], attribution_ms: int
) -> tuple[ClickRates, Floats]:
    """The rates of impressions given in time order, and what each one could have known of them.

    That is the impressions whose attribution window had closed when its day began.
    """
    keys, numbers = np.unique(advertised.ravel(), return_inverse=True)
    early_ms, late_ms = np.quantile(times_ms, [0.05, 0.95], method="nearest")
    day_ms = int(np.clip((late_ms - early_ms) // _MIN_DAYS, 1, DAY_MS))
    known = np.searchsorted(times_ms, times_ms // day_ms * day_ms - attribution_ms)
    tallies = np.zeros((len(keys) + 1, 2), np.int64)
    rates = _replay(tallies, numbers.reshape(advertised.shape), clicked, known)
    return ClickRates(keys, tallies), rates


@compiled
def _replay(tallies: Indices, numbers: Indices, clicked: NDArray[np.bool_], known: Indices) -> Floats:
    rates = np.zeros((len(numbers), RATES), np.float32)
    row = 0
    for counted in range(len(numbers)):
        while row < len(numbers) and known[row] == counted:
            _describe(tallies, numbers, row, rates)
            row += 1
        for number in (numbers[counted, 0], numbers[counted, 1], len(tallies) - 1):
            tallies[number, 0] += 1
            tallies[number, 1] += clicked[counted]
    return rates


@compiled
def _frozen(tallies: Indices, numbers: Indices) -> Floats:
    rates = np.zeros((len(numbers), RATES), np.float32)
    for row in range(len(numbers)):
        _describe(tallies, numbers, row, rates)
    return rates


@compiled
def _describe(tallies: Indices, numbers: Indices, row: int, rates: Floats) -> None:
    """Compare the campaign with all impressions, and the ad with its campaign. The unknown stays at 0."""
    rate = tallies[-1, 1] / max(tallies[-1, 0], 1)
    for level in range(2):
        number = numbers[row, level]
        if number >= 0:
            expected = tallies[number, 0] * rate
            lift = (tallies[number, 1] + _PRIOR_CLICKS) / (expected + _PRIOR_CLICKS)
            rates[row, 2 * level] = 3 * np.log(lift)
            rates[row, 2 * level + 1] = expected / (expected + 4 * _PRIOR_CLICKS)
            rate *= lift
