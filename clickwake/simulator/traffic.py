"""What to simulate."""

from dataclasses import dataclass

from core.errors import ClickwakeError

_WHOLE_RANGES = {
    "users": (1, 10_000_000),
    "events": (1, 50_000_000),
    "campaigns": (1, 10_000),
    "ads_per_campaign": (1, 100),
    "products": (1, 1_000_000),
    "ratings": (0, 50_000_000),
    "seed": (0, 2**53),
    # With the longest run of days, every event still has a `ts` that the codec accepts.
    "start_ms": (10**11, 9 * 10**12),
}
_MAX_DAYS = 3_650


@dataclass(frozen=True)
class Traffic:
    """The size and shape of a simulation. Equal values give equal events.

    `events` is approximate, as clicks are drawn. `click_rate` is the mean true probability.
    """

    users: int = 2_000
    events: int = 100_000
    campaigns: int = 20
    ads_per_campaign: int = 5
    click_rate: float = 0.03
    days: float = 7
    start_ms: int = 1_767_225_600_000  # 2026-01-01 UTC
    seed: int = 0
    shift_day: float | None = None
    """This many days in, each campaign starts to appeal to the readers of another topic."""
    keyword_share: float = 0
    """The share of impressions that show keywords. Above 0 there are queries, and wording moves clicks."""
    ratings: int = 0
    """At most this many, besides the `events`."""
    products: int = 160

    def __post_init__(self) -> None:
        for name, (low, high) in _WHOLE_RANGES.items():
            value = getattr(self, name)
            if not (isinstance(value, int) and low <= value <= high):
                raise self._refusal(name, f"a whole number from {low:,} to {high:,}")
        if not (isinstance(self.days, int | float) and 1 <= self.days <= _MAX_DAYS):
            raise self._refusal("days", f"a number from 1 to {_MAX_DAYS:,}")
        if not (isinstance(self.click_rate, int | float) and 0 < self.click_rate < 1):
            raise self._refusal("click_rate", "a fraction above 0 and below 1, such as 0.03 for 3%")
        if not (isinstance(self.keyword_share, int | float) and 0 <= self.keyword_share <= 1):
            raise self._refusal("keyword_share", "a fraction from 0 to 1")
        if self.shift_day is not None and not (
            isinstance(self.shift_day, int | float) and 0 <= self.shift_day <= self.days
        ):
            raise self._refusal("shift_day", f"a number from 0 to the {self.days} days simulated")

    def _refusal(self, name: str, wanted: str) -> ClickwakeError:
        return ClickwakeError(f"Cannot simulate with {name}={getattr(self, name)!r}: give {wanted}.")
