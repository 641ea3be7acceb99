"""What Clickwake publishes."""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from core.events import Impression
from core.steps import Times


class ClickPrediction(Struct, gc=False):
    impression: str
    user: str | None
    ts: int
    ad: str
    campaign: str
    p_click: float
    vote: bool
    personalised: bool
    model: str


class CampaignInterest(Struct, gc=False):
    campaign: str
    p: float


class InterestPrediction(Struct, gc=False):
    user: str
    ts: int
    campaigns: list[CampaignInterest]
    model: str


def rounded(probabilities: NDArray[np.float32]) -> NDArray[np.float64]:
    """Without the digits that float32 cannot vouch for, which would only lengthen each message."""
    return probabilities.astype(np.float64).round(8)


def click_predictions(
    impressions: Iterable[Impression],
    p_click: NDArray[np.float32],
    vote: NDArray[np.bool_],
    personalised: NDArray[np.bool_],
    model: str,
) -> Iterator[ClickPrediction]:
    scores = zip(impressions, rounded(p_click).tolist(), vote.tolist(), personalised.tolist(), strict=True)
    for shown, p, voted, personal in scores:
        yield ClickPrediction(
            shown.id, shown.user, shown.ts, shown.ad, shown.campaign, p, voted, personal, model
        )


def interest_predictions(
    users: Iterable[str], latest_ms: Times, campaigns: NDArray[np.object_], p: NDArray[np.float32], model: str
) -> Iterator[InterestPrediction]:
    """`campaigns` and `p` have a row a user: the likeliest campaigns' names, and their probabilities."""
    ranked = list(map(CampaignInterest, campaigns.ravel().tolist(), rounded(p).ravel().tolist()))
    top = p.shape[1]
    for row, (user, ts) in enumerate(zip(users, latest_ms.tolist(), strict=True)):
        yield InterestPrediction(user, ts, ranked[row * top : (row + 1) * top], model)
