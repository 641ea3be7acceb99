"""What is asked at bid time, and what is answered."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from core.content import AttendedWord, Keyword
from core.events import Context, LongText, Privacy, Text, Texts
from core.predictions import CampaignInterest
from core.settings.api import MAX_DEADLINE_MS

MAX_CANDIDATES = 10_000
MAX_BLOCKED = 10_000
MAX_TOP = 100

Top = Annotated[int, Meta(ge=1, le=MAX_TOP)]
Service = Literal["redis", "triton", "mysql"]


class Signals(Privacy, frozen=True, forbid_unknown_fields=True):
    """An event's privacy signals. Any other is an error, since it might be a refusal."""


class RankRequest(Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    """An ad slot to fill, described as its impression will be."""

    user: Text | None = None
    ads: Annotated[tuple[Text, ...], Meta(max_length=MAX_CANDIDATES)] | None = None
    """The candidates' ids. Without them, every active ad is a candidate."""
    categories: Texts = ()
    """The page's."""
    context: Context = {}  # msgspec copies the default
    query: LongText | None = None
    blocked: Annotated[frozenset[Text], Meta(max_length=MAX_BLOCKED)] = frozenset()
    """An ad with any of these categories is left out."""
    allowed: Annotated[frozenset[Text], Meta(max_length=MAX_BLOCKED)] | None = None
    """If given, so is an ad with none of these."""
    privacy: Signals | None = None
    top: Top = 10
    deadline_ms: Annotated[int, Meta(ge=1, le=MAX_DEADLINE_MS)] | None = None


class RankedAd(Struct, gc=False):
    id: str
    campaign: str
    p_click: float
    keywords: list[Keyword]
    """The best first."""
    words: list[AttendedWord]
    """Empty without a content model."""


class Ranking(Struct, kw_only=True, gc=False):
    ads: list[RankedAd]
    """The likeliest to be clicked first."""
    model: str
    content_model: str | None = None
    """The version that chose the keywords, if one did."""
    personalised: bool
    """Whether the scores used the user's history, even an empty one."""
    missed: list[Service]
    """Services that the answer did without, as they were down or there was no time to wait."""
    unknown: list[str]
    """Candidates that are not in the catalogue."""


class Interests(Struct, kw_only=True, gc=False):
    user: str
    ts: int | None
    """The time of the user's last step. Null, with no campaigns, for a user who has no history."""
    campaigns: list[CampaignInterest]
    model: str
    missed: list[Service]


class RecommendedProduct(Struct, gc=False):
    id: str
    title: str | None
    predicted: float
    """The rating that the user is expected to give."""


class Recommendations(Struct, kw_only=True, gc=False):
    products: list[RecommendedProduct]
    model: str
    personalised: bool
    """Whether any of the user's ratings were used."""
    missed: list[Service]


class PastEvent(Struct, kw_only=True, gc=False):
    """Redis holds hashes, so a value that cannot be named reads as `#` and eight hex digits."""

    type: Literal["browse", "impression", "click"]
    ts: int
    ad: str | None = None
    """A click has its impression's ad, campaign and categories, where that is still held."""
    campaign: str | None = None
    categories: list[str] = []
    dwell_ms: int | None = None
    converted: bool = False
    effect: float = 0.0
    """`p_click`, less what it would be without this event."""


class MemberScore(Struct, gc=False):
    window: int
    """How many of the latest steps it reads."""
    p_click: float


class Explanation(Struct, kw_only=True, gc=False):
    """Why an ad gets its score for a user now, on a page of which nothing is known."""

    user: str
    ad: str
    campaign: str
    model: str
    personalised: bool
    missed: list[Service]
    p_click: float
    p_click_without_history: float
    members: list[MemberScore]
    timeline: list[PastEvent]
    """The steps that the model reads, oldest first."""
