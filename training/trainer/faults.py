"""Find where the click stream was broken. There a model and its labels are wrong together, so that no
comparison of models can notice.

The usual click rate at any time is a running median. That ignores a change shorter than half its span and
follows a longer one, so a fault is refused, a past fault is left out, and a lasting change is accepted.
"""

from typing import NamedTuple

import numpy as np

from core.labels import Examples, Flags
from core.settings.trainer import Trainer
from core.steps import Indices, Times
from core.times import HOUR_MS, format_time
from training.metrics import Reals
from training.trainer.evidence import Check

CHANCE = 3
"""Standard errors by which a stretch may differ from the usual without a cause."""
# With this many clicks expected in a stretch, chance moves its rate by about 7%.
_STRETCH_CLICKS = 200
_MAX_STRETCHES = 1000
_MEDIAN_POINTS = 101
# A fall to this share of the earlier rate is not believed, however long it lasts.
_DEAD = 0.2
# A campaign with fewer clicks expected can fall silent by chance.
_CAMPAIGN_CLICKS = 20
# Among many campaigns some are always broken, and that must not stop all learning.
_MAX_SILENT_SHARE = 0.1


class Survey(NamedTuple):
    sound: Flags
    """By example: whether its label can be trusted."""
    check: Check
    """Fails if the latest examples cannot be."""


class Stretches(NamedTuple):
    """Equal runs of consecutive examples, and the share of each that is flagged."""

    sizes: Indices
    starts_ms: Times
    rates: Reals
    usual: Reals
    odd: Flags
    """Whether its rate is too far from the usual one, and not by chance."""

    @property
    def odd_since(self) -> str:
        """When the last run of odd ones began."""
        return _moment(self.starts_ms[np.flatnonzero(~self.odd).max(initial=-1) + 1])


def stretches_of(flags: Flags, times_ms: Times, settings: Trainer, earlier_rate: float | None) -> Stretches:
    """`earlier_rate` stands for the time before the examples, if it is known."""
    count = min(max(int(flags.sum()) // _STRETCH_CLICKS, 2), len(flags), _MAX_STRETCHES)
    edges = np.linspace(0, len(flags), count + 1).astype(np.int64)
    sizes, starts_ms = np.diff(edges), times_ms[edges[:-1]]
    rates = np.add.reduceat(flags, edges[:-1], dtype=np.int64) / sizes

    # A rate that the examples themselves have shown, so that a collapse counts only while they span it.
    healthy = min(np.quantile(rates, 0.9, method="lower"), earlier_rate or np.median(rates))
    alive = rates >= _DEAD * healthy
    usual = np.full(count, healthy)
    usual[alive] = _running_median(
        rates[alive], starts_ms[alive], int(times_ms[-1]), settings.settle_hours, earlier_rate
    )
    change = settings.max_rate_change
    odd = (rates * change < usual) | (rates > usual * change)
    odd &= np.abs(rates - usual) * sizes > CHANCE * np.sqrt(usual * sizes)
    return Stretches(sizes, starts_ms, rates, usual, odd)


def survey(examples: Examples, settings: Trainer, earlier_rate: float | None) -> Survey:
    sizes, _, rates, usual, odd = found = stretches_of(
        examples.clicked, examples.times_ms, settings, earlier_rate
    )
    sound = np.repeat(~odd, sizes)

    if odd[-1]:
        fault = "stalled" if rates[-1] < usual[-1] else "flooded"
        finding = (
            f"The click stream looks {fault} since {found.odd_since}: {rates[-1]:.2%} of the latest "
            f"impressions were clicked, and {usual[-1]:.2%} is usual. Check the producer of clicks."
        )
        return Survey(sound, Check("Click stream", False, finding))
    if silence := _silent_campaigns(examples.take(sound), settings.settle_hours):
        return Survey(sound, Check("Click stream", False, silence))
    finding = f"{rates[-1]:.2%} of the latest impressions were clicked, and {usual[-1]:.2%} is usual."
    if odd.any():
        finding += f" {sizes[odd].sum():,} earlier ones, from times of an unusual rate, were left out."
    return Survey(sound, Check("Click stream", True, finding))


def _running_median(
    rates: Reals, starts_ms: Times, end_ms: int, settle_hours: float, earlier_rate: float | None
) -> Reals:
    """Over time, not over impressions, so that a flood of them does not outvote the hours before it."""
    reach_ms = settle_hours * HOUR_MS
    middles_ms = (starts_ms + np.append(starts_ms[1:], end_ms)) / 2
    offsets_ms = np.linspace(-reach_ms, reach_ms, _MEDIAN_POINTS)
    moments_ms = np.minimum(middles_ms, end_ms - reach_ms)[:, None] + offsets_ms
    # Moments before the first stretch index the appended rate.
    known = np.append(rates, earlier_rate or np.median(rates))
    return np.median(known[starts_ms.searchsorted(moments_ms, "right") - 1], axis=1)


def _silent_campaigns(examples: Examples, settle_hours: float) -> str | None:
    """Compare each campaign's share of the latest clicks with its share in the time before them."""
    clicks = np.flatnonzero(examples.clicked)
    if len(clicks) < 2 * _STRETCH_CLICKS:
        return None
    cut = clicks[-max(_STRETCH_CLICKS, len(clicks) // 100)]
    first = examples.times_ms.searchsorted(examples.times_ms[cut] - int(settle_hours * HOUR_MS))
    recent = examples.take(slice(first, None))
    _, campaigns = np.unique(recent.advertised()[:, 0], return_inverse=True)
    late = np.arange(len(recent)) >= cut - first
    shown_before, shown, clicked_before, clicked = (
        np.bincount(campaigns, rows) for rows in (~late, late, recent.clicked & ~late, recent.clicked & late)
    )
    expected = clicked_before / shown_before.clip(1) * shown
    silent = (clicked <= _DEAD / 2 * expected) & (expected >= _CAMPAIGN_CLICKS / 4)
    if expected[silent].sum() < max(_MAX_SILENT_SHARE * expected.sum(), _CAMPAIGN_CLICKS):
        return None
    return (
        f"The click stream looks stalled for {silent.sum():,} of the campaigns: since "
        f"{_moment(examples.times_ms[cut])} they have {clicked[silent].sum():,.0f} clicks, and "
        f"{expected[silent].sum():,.0f} were expected. Check their click tracking."
    )


def _moment(ts: int) -> str:
    return format_time(int(ts) // 1000 * 1000)
