"""What the catalogue offers: ads to rank, and products to recommend."""

from msgspec import Struct

from core.events import LongText, Milliseconds, Text, Texts


class Ad(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, gc=False):
    id: Text
    campaign: Text
    text: LongText | None = None
    keywords: Texts = ()
    """The selling points to choose from. An ad with none takes them from its own words."""
    categories: Texts = ()
    """What it advertises, by which a publisher can block it."""
    starts: Milliseconds | None = None
    ends: Milliseconds | None = None
    """It is active from `starts`, up to but not at `ends`."""
    paused: bool = False

    def __post_init__(self) -> None:
        if self.starts and self.ends and self.ends <= self.starts:
            raise ValueError("`ends` must be after `starts`")


class Product(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, gc=False):
    id: Text
    """The `item` of its ratings."""
    title: LongText | None = None
    categories: Texts = ()
    paused: bool = False
