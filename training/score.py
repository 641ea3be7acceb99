"""What the live worker would have published for a log, computed without any service."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from core import steps as step
from core.ads import Ad
from core.bundle import Bundle
from core.consent import DEFAULT_RULES, Rules
from core.content import ContentBundle, ContentPredictor, Keyword
from core.events import Event, Impression
from core.history import Impressions
from core.journal import Journal
from core.labels import Flags, distinct_impressions
from core.predictions import (
    ClickPrediction,
    InterestPrediction,
    as_json,
    click_records,
    interest_records,
    openings,
)
from core.predictor import Predictor, chunks
from core.registry import Model
from core.strings import Strings
from training.rating.score import score_ratings

_ROWS = 8192


class BestKeywords(msgspec.Struct, gc=False):
    impression: str
    user: str | None
    ts: int
    ad: str
    keywords: list[Keyword]
    personalised: bool
    model: str


def scores(
    events: Iterable[Event], ads: Iterable[Ad], model: Model[Any], from_ms: int | None, rules: Rules
) -> Iterator[object]:
    """The records of a model of any task. Unlike the rest of a task, none of this may need torch."""
    if model.task == "rating":
        return score_ratings(events, model.bundle, from_ms=from_ms, rules=rules)
    if model.task == "content":
        return wordings(events, ads, model.bundle, model.version, from_ms=from_ms, rules=rules)
    return map(msgspec.Raw, _click_records(events, model.bundle, model.version, from_ms, rules))


def score(
    events: Iterable[Event],
    bundle: Bundle,
    version: str,
    *,
    from_ms: int | None = None,
    rules: Rules = DEFAULT_RULES,
) -> Iterator[ClickPrediction]:
    """One prediction for each distinct impression from `from_ms` on, in time order."""
    records = _click_records(events, bundle, version, from_ms, rules)
    return map(msgspec.json.Decoder(ClickPrediction).decode, records)


def _click_records(
    events: Iterable[Event], bundle: Bundle, version: str, from_ms: int | None, rules: Rules
) -> Iterator[bytes]:
    predictor = Predictor(bundle)
    for lines, impressions, personalised in _replayed(
        events, from_ms or 0, rules, lambda own: openings([own])
    ):
        opened = lines.without(last=len(b"\n"))
        yield from click_records(opened, *predictor.clicks(impressions), personalised, version).filled()


def wordings(
    events: Iterable[Event],
    ads: Iterable[Ad],
    bundle: ContentBundle,
    version: str,
    *,
    from_ms: int | None = None,
    rules: Rules = DEFAULT_RULES,
) -> Iterator[BestKeywords]:
    """The keywords that ranking would have chosen for each impression. An unknown ad has none."""
    predictor, by_id = ContentPredictor(bundle), {ad.id: ad for ad in ads}
    decode = msgspec.msgpack.Decoder(Impression).decode

    def keep(event: Impression) -> bytes:
        return msgspec.msgpack.encode(msgspec.structs.replace(event, categories=(), context={}, keywords=()))

    for shown, impressions, personalised in _replayed(events, from_ms or 0, rules, keep):
        for row, event in enumerate(map(decode, shown.filled())):
            ad = by_id.get(event.ad) or Ad(id=event.ad, campaign=event.campaign)
            history = impressions.histories.take(slice(row, row + 1))
            (wording,) = predictor.wordings([ad], event.query, history, event.ts)
            yield BestKeywords(
                event.id, event.user, event.ts, ad.id, wording.keywords, bool(personalised[row]), version
            )


def _replayed(
    events: Iterable[Event], from_ms: int, rules: Rules, keep: Callable[[Impression], bytes]
) -> Iterator[tuple[Strings, Impressions, Flags]]:
    """A chunk at a time: what was kept of each impression, its history, and whether consent allowed that."""
    # Steps hold only hashes, so the texts that a prediction repeats are kept here.
    texts, offsets = bytearray(), array("q", [0])

    def noted() -> Iterator[Event]:
        for event in events:
            if type(event) is Impression:
                if event.ts >= from_ms:
                    texts.extend(keep(event))
                offsets.append(len(texts))
            yield event

    timeline = Journal(noted(), rules).timeline()
    every_row, rows = timeline.rows(step.IMPRESSION), distinct_impressions(timeline)
    rows = rows[timeline.times(rows) >= from_ms]
    kept = Strings(np.frombuffer(texts, np.uint8), np.array(offsets[:-1]), np.diff(offsets))
    for chunk in chunks(len(rows), _ROWS):
        part = rows[chunk]
        yield kept.take(every_row.searchsorted(part)), timeline.impressions(part), timeline.personalised(part)


def interests(
    events: Iterable[Event], bundle: Bundle, version: str, top: int, *, rules: Rules = DEFAULT_RULES
) -> Iterator[InterestPrediction]:
    """The last interest record of each user who still has a history."""
    journal = Journal(events, rules)
    histories, users = journal.timeline().current(), as_json(journal.users)
    owners = np.flatnonzero(histories.end > histories.start)
    predictor = Predictor(bundle)
    names, decode = as_json(bundle.campaigns), msgspec.json.Decoder(InterestPrediction).decode
    for part in chunks(len(owners), _ROWS):
        own = histories.take(owners[part])
        best, p = predictor.interests(own, top)
        made = interest_records(
            users.take(owners[part]), own.latest_ms(), names.take(best.ravel()), p, version
        )
        yield from map(decode, made.filled())
