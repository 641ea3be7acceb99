"""The six events, in the form they have once decoded: ids are text and `ts` is epoch milliseconds."""

from typing import Annotated, final, get_args

from msgspec import Meta, Struct

MAX_TEXT = 1024
MAX_LONG_TEXT = 4096
MAX_TCF = 65_536
MAX_TAGS = 255
MAX_DWELL_MS = 2**31 - 1
MAX_RATING = 10**6
# 1973 to 2286: no time in seconds or microseconds from those years falls in this range.
MIN_TS = 10**11
MAX_TS = 10**13 - 1

# No text is empty: the codec reads an empty value as an absent one.
Text = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT)]
LongText = Annotated[str, Meta(min_length=1, max_length=MAX_LONG_TEXT)]
Tcf = Annotated[str, Meta(min_length=1, max_length=MAX_TCF)]
Texts = Annotated[tuple[Text, ...], Meta(max_length=MAX_TAGS)]
Context = Annotated[dict[Text, LongText], Meta(max_length=MAX_TAGS)]
Milliseconds = Annotated[int, Meta(ge=MIN_TS, le=MAX_TS)]


class Privacy(Struct, frozen=True, omit_defaults=True, gc=False):
    """OpenRTB's privacy signals. They govern the one event that carries them."""

    gdpr: bool = False
    tcf: Tcf | None = None
    coppa: bool = False
    lmt: bool = False
    gpc: bool = False


class _Event(Struct, tag_field="type", tag=str.lower, kw_only=True, omit_defaults=True, gc=False):
    id: Text
    ts: Milliseconds
    privacy: Privacy | None = None


@final
class Browse(_Event, kw_only=True):
    """A user viewed a page."""

    user: Text
    categories: Texts = ()
    query: LongText | None = None


@final
class Impression(_Event, kw_only=True):
    """An ad was shown."""

    user: Text | None = None
    ad: Text
    campaign: Text
    categories: Texts = ()
    context: Context = {}  # msgspec copies the default
    query: LongText | None = None
    keywords: Texts = ()


@final
class Click(_Event, kw_only=True):
    """The ad of an earlier impression was clicked."""

    user: Text | None = None
    impression: Text
    dwell_ms: Annotated[int, Meta(ge=0, le=MAX_DWELL_MS)] | None = None
    converted: bool = False


@final
class Rating(_Event, kw_only=True):
    """A user rated an item."""

    user: Text
    item: Text
    rating: Annotated[float, Meta(ge=-MAX_RATING, le=MAX_RATING)]


@final
class Consent(_Event, kw_only=True):
    """A user agreed to personalisation or refused it, plainly or in a TCF string."""

    user: Text
    personalised: bool | None = None
    tcf: Tcf | None = None

    def __post_init__(self) -> None:
        if self.personalised is None and self.tcf is None:
            raise ValueError("a consent needs `personalised` or `tcf`")


@final
class Erase(_Event, kw_only=True):
    """A user asked for everything up to `ts` to be forgotten."""

    user: Text


Event = Browse | Impression | Click | Rating | Consent | Erase
EVENT_TYPES: dict[str, type[Event]] = {kind.__name__.lower(): kind for kind in get_args(Event)}
