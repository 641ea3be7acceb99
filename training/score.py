"""What the live worker would have published for a log, computed without any service."""

from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from core import steps as step
from core.ads import Ad
from core.bundle import Bundle
from core.consent import DEFAULT_RULES, Rules
from core.events import Event, Impression
from core.journal import Journal
from core.labels import distinct_impressions
from core.predictions import ClickPrediction, InterestPrediction, click_predictions, interest_predictions
from core.predictor import Predictor, chunks
from core.registry import Model

_ROWS = 8192
_UNPUBLISHED: dict[str, object] = {
    "categories": (),
    "context": {},
    "query": None,
    "keywords": (),
    "privacy": None,
}


def scores(
    events: Iterable[Event], ads: Iterable[Ad], model: Model[Any], from_ms: int | None, rules: Rules
) -> Iterator[object]:
    """The records of a model of any task. Unlike the rest of a task, none of this may need torch."""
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
    from_ms = from_ms or 0
    # Steps hold only hashes, so the texts that a prediction repeats are kept here, packed.
    texts, offsets = bytearray(), array("q", [0])
    encoder, decoder = msgspec.msgpack.Encoder(), msgspec.msgpack.Decoder(Impression)

    def noted() -> Iterator[Event]:
        for event in events:
            if type(event) is Impression:
                if event.ts >= from_ms:
                    encoder.encode_into(msgspec.structs.replace(event, **_UNPUBLISHED), texts, -1)
                offsets.append(len(texts))
            yield event

    timeline = Journal(noted(), rules).timeline()
    every_row, rows = timeline.rows(step.IMPRESSION), distinct_impressions(timeline)
    rows = rows[timeline.times(rows) >= from_ms]
    predictor = Predictor(bundle)
    for chunk in chunks(len(rows), _ROWS):
        part = rows[chunk]
        shown = (decoder.decode(texts[offsets[i] : offsets[i + 1]]) for i in every_row.searchsorted(part))
        p_click, vote = predictor.clicks(timeline.impressions(part))
        yield from click_predictions(shown, p_click, vote, timeline.personalised(part), version)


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
