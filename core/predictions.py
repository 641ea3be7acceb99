"""What Clickwake publishes: the records' types, and their JSON, written a column at a time."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct, json
from numpy.typing import NDArray

from core.events import Impression
from core.jit import compiled
from core.steps import Times
from core.strings import Bytes, Strings, join

_DECIMALS = 8
_JSON = json.Encoder()
_FLAGS = Strings.of([b"false", b"true"])


class _Shown(Struct, gc=False):
    impression: str
    user: str | None
    ts: int
    ad: str
    campaign: str


class ClickPrediction(_Shown, gc=False):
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
    return probabilities.astype(np.float64).round(_DECIMALS)


def as_json(values: Iterable[object]) -> Strings:
    return Strings.of_lines(_JSON.encode_lines(values))


def openings(impressions: Iterable[Impression]) -> bytes:
    """A line for each with the first fields of its prediction: all that needs keeping until it is scored."""
    return _JSON.encode_lines([_Shown(own.id, own.user, own.ts, own.ad, own.campaign) for own in impressions])


def click_records(
    opened: Strings,
    p_click: NDArray[np.float32],
    vote: NDArray[np.bool_],
    personalised: NDArray[np.bool_],
    model: str,
) -> Strings:
    """A `ClickPrediction` for each of the `openings`."""
    return join(
        opened.without(last=len(b"}")),
        *(b',"p_click":', Strings.of_rows(_decimals(p_click))),
        *(b',"vote":', _FLAGS.take(vote.view(np.uint8))),
        *(b',"personalised":', _FLAGS.take(personalised.view(np.uint8))),
        b',"model":%b}' % _JSON.encode(model),
    )


def interest_records(
    users: Strings, latest_ms: Times, campaigns: Strings, p: NDArray[np.float32], model: str
) -> Strings:
    """An `InterestPrediction` for each row of `p`. The users, and each cell's campaign, come `as_json`."""
    cells = join(b'{"campaign":', campaigns, b',"p":', Strings.of_rows(_decimals(p.ravel())), b"},")
    return join(
        *(b'{"user":', users),
        *(b',"ts":', as_json(latest_ms.tolist())),
        *(b',"campaigns":[', cells.runs(np.arange(len(p) + 1) * p.shape[1]).without(last=len(b","))),
        b'],"model":%b}' % _JSON.encode(model),
    )


@compiled
def _decimals(probabilities: NDArray[np.float32]) -> Bytes:
    """A row of digits for each, as it is `rounded`."""
    digits = np.full((len(probabilities), 2 + _DECIMALS), ord("."), np.uint8)
    for row, p in enumerate(probabilities):
        if not 0 <= p <= 1:
            raise ValueError("the model gave a score that is no probability")
        whole, ten = np.uint32(np.rint(np.float64(p) * 10**_DECIMALS)), np.uint32(10)
        for place in range(1 + _DECIMALS, 1, -1):
            digits[row, place] = ord("0") + whole % ten
            whole //= ten
        digits[row, 0] = ord("0") + whole
    return digits
