"""What the live worker would have published for a log, computed without any service."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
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
from core.predictions import ClickPrediction, InterestPrediction, click_predictions, interest_predictions
from core.predictor import Predictor, chunks
from core.registry import Model
from training.rating.score import score_ratings

_ROWS = 8192
_UNPUBLISHED: dict[str, object] = {
    "categories": (),
    "context": {},
    "query": None,
    "keywords": (),
    "privacy": None,
}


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
    return score(events, model.bundle, model.version, from_ms=from_ms, rules=rules)


def score(
    events: Iterable[Event],
    bundle: Bundle,
    version: str,
    *,
    from_ms: int | None = None,
    rules: Rules = DEFAULT_RULES,
) -> Iterator[ClickPrediction]:
    """One prediction for each distinct impression from `from_ms` on, in time order."""
    predictor = Predictor(bundle)
    for shown, impressions, personalised in _replayed(events, from_ms or 0, rules, _UNPUBLISHED):
        yield from click_predictions(shown, *predictor.clicks(impressions), personalised, version)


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
    unread = {name: empty for name, empty in _UNPUBLISHED.items() if name != "query"}
    for shown, impressions, personalised in _replayed(events, from_ms or 0, rules, unread):
        for row, event in enumerate(shown):
            ad = by_id.get(event.ad) or Ad(id=event.ad, campaign=event.campaign)
            history = impressions.histories.take(slice(row, row + 1))
            (wording,) = predictor.wordings([ad], event.query, history, event.ts)
            yield BestKeywords(
                event.id, event.user, event.ts, ad.id, wording.keywords, bool(personalised[row]), version
            )


def _replayed(
    events: Iterable[Event], from_ms: int, rules: Rules, unread: Mapping[str, object]
) -> Iterator[tuple[Iterator[Impression], Impressions, Flags]]:
    """A chunk at a time: the impressions, their histories, and whether consent allowed those."""
    # Steps hold only hashes, so the texts that a prediction repeats are kept here, packed.
    texts, offsets = bytearray(), array("q", [0])
    encoder, decoder = msgspec.msgpack.Encoder(), msgspec.msgpack.Decoder(Impression)

    def noted() -> Iterator[Event]:
        for event in events:
            if type(event) is Impression:
                if event.ts >= from_ms:
                    encoder.encode_into(msgspec.structs.replace(event, **unread), texts, -1)
                offsets.append(len(texts))
            yield event

    timeline = Journal(noted(), rules).timeline()
    every_row, rows = timeline.rows(step.IMPRESSION), distinct_impressions(timeline)
    rows = rows[timeline.times(rows) >= from_ms]
    for chunk in chunks(len(rows), _ROWS):
        part = rows[chunk]
        shown = (decoder.decode(texts[offsets[i] : offsets[i + 1]]) for i in every_row.searchsorted(part))
        yield shown, timeline.impressions(part), timeline.personalised(part)


def interests(
    events: Iterable[Event], bundle: Bundle, version: str, top: int, *, rules: Rules = DEFAULT_RULES
) -> Iterator[InterestPrediction]:
    """The last interest record of each user who still has a history."""
    journal = Journal(events, rules)
    histories, users = journal.timeline().current(), np.array(list(journal.users), object)
    owners = np.flatnonzero(histories.end > histories.start)
    predictor = Predictor(bundle)
    names = np.array(bundle.campaigns, object)
    for part in chunks(len(owners), _ROWS):
        own = histories.take(owners[part])
        best, p = predictor.interests(own, top)
        yield from interest_predictions(users[owners[part]], own.latest_ms(), names[best], p, version)
