"""Compare what workers have published with what `score` computes from the same events."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import msgspec

from clickwake.topics import Reader
from core.events import Event
from core.predictions import ClickPrediction, InterestPrediction
from core.registry import Registry
from core.settings import Settings
from training.score import interests, score

Value = TypeVar("Value")
TOLERANCE = 1e-5


class Verdict(NamedTuple):
    impressions: int
    published: int
    """Click predictions, repeats included."""
    lost: list[str]
    """Impressions with no prediction."""
    wrong: list[str]
    """A line for each click prediction that differs, and each user whose last interest record does."""


class Expected(NamedTuple):
    clicks: dict[str, ClickPrediction]
    """By impression."""
    interests: dict[str, InterestPrediction]
    """By user."""


def judge(settings: Settings, events: Sequence[Event]) -> Verdict:
    return compare(settings, expect(settings, events))


def expect(settings: Settings, events: Sequence[Event]) -> Expected:
    model, rules, top = Registry(settings.registry).load(), settings.rules(), settings.worker.top_campaigns
    return Expected(
        {p.impression: p for p in score(events, model.bundle, model.version, rules=rules)},
        {p.user: p for p in interests(events, model.bundle, model.version, top, rules=rules)},
    )


def compare(settings: Settings, expected: Expected, *, rival: bool = False) -> Verdict:
    """A `rival` rounds differently, so campaigns that are level within the tolerance may swap."""
    lost, wrong, published = set(expected.clicks), [], 0
    for _, click in read(settings, settings.topics.clicks, ClickPrediction):
        assert click is not None
        published += 1
        lost.discard(click.impression)
        if not _same_click(click, expected.clicks.get(click.impression)):
            wrong.append(f"{click} should be {expected.clicks.get(click.impression)}")

    last = dict(read(settings, settings.topics.interests, InterestPrediction))
    for user in last.keys() | expected.interests.keys():
        if not _same_interest(last.get(user), expected.interests.get(user), rival):
            wrong.append(f"{last.get(user)} should be {expected.interests.get(user)}")
    return Verdict(len(expected.clicks), published, sorted(lost), wrong)


def read(settings: Settings, topic: str, kind: type[Value]) -> Iterator[tuple[str, Value | None]]:
    """A topic's keys and values so far. A tombstone's value is None."""
    decode = msgspec.json.Decoder(kind).decode
    with Reader(settings, topic) as reader:
        for record in reader.drain():
            yield (record.key or b"").decode(), record.value and decode(record.value)


def _same_click(got: ClickPrediction, want: ClickPrediction | None) -> bool:
    if want is None or not _close([got.p_click], [want.p_click]):
        return False
    return msgspec.structs.replace(got, p_click=want.p_click) == want


def _same_interest(got: InterestPrediction | None, want: InterestPrediction | None, rival: bool) -> bool:
    if got is None or want is None:
        return got is want
    if got == want:
        return True
    if not rival and [c.campaign for c in got.campaigns] != [c.campaign for c in want.campaigns]:
        return False
    shares = {c.campaign: c.p for c in want.campaigns}
    named = [shares.get(c.campaign, want.campaigns[-1].p) for c in got.campaigns]
    labels = [(r.user, r.ts, r.model, len({c.campaign for c in r.campaigns})) for r in (got, want)]
    given = [c.p for c in got.campaigns]
    return labels[0] == labels[1] and _close(given, shares.values()) and _close(given, named)


def _close(got: Iterable[float], want: Iterable[float]) -> bool:
    return all(abs(a - b) <= TOLERANCE for a, b in zip(got, want, strict=True))
