"""What the rating model would have predicted for each rating of a log."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from core.consent import DEFAULT_RULES, Rules
from core.events import Event, Rating
from core.predictor import chunks
from core.rating import RatingBundle, RatingPredictor
from training.rating.examples import read

_ROWS = 8192


class RatingPrediction(Struct, gc=False):
    event: str
    predicted: float


def score_ratings(
    events: Iterable[Event], bundle: RatingBundle, *, from_ms: int | None = None, rules: Rules = DEFAULT_RULES
) -> Iterator[RatingPrediction]:
    """One prediction for each distinct rating from `from_ms` on, in time order."""
    from_ms = from_ms or 0
    ids: list[str] = []

    def noted() -> Iterator[Event]:
        for event in events:
            if type(event) is Rating:
                ids.append(event.id if event.ts >= from_ms else "")
            yield event

    log, predictor = read(noted(), rules), RatingPredictor(bundle)
    wanted = log.ratings.times_ms >= from_ms
    ratings, rows = log.ratings.take(wanted), log.rows[wanted]
    for part in chunks(len(rows), _ROWS):
        predicted = predictor.predict_each(ratings.histories.take(part), ratings.items[part])
        yield from map(RatingPrediction, (ids[row] for row in rows[part]), predicted.tolist())
