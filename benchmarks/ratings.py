"""The rating model on goodbooks: beside baselines, with parts left out, and its time to recommend."""

import time
from statistics import median
from typing import Any, NamedTuple

from msgspec.structs import astuple

from benchmarks.datasets import goodbooks_path
from benchmarks.quality_setup import show
from core.ads import Product
from core.codec import Codec
from core.events import Rating
from core.files import read_events
from core.rating import Rated, RatingBundle, RatingPredictor
from core.settings.rating import RatingRecipe
from core.steps import tag
from core.times import parse_time
from training.rating.evaluate import evaluate
from training.rating.examples import label
from training.rating.train import fit

CUT_MS = parse_time("2017-03-22T00:00:00Z")
_QUICK_ONE_USER_IN = 8
_PRODUCTS = 100_000
_TIMED_USERS = 100


class Quality(NamedTuple):
    model: str
    rmse: float
    mae: float
    mape: float
    r2: float
    accuracy_3: float
    accuracy_5: float


class Part(NamedTuple):
    part: str
    squared_error_removed: float
    standard_error: float


class Cost(NamedTuple):
    training_cpu_s: float
    recommending_cpu_ms: float


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is the bias baseline's RMSE over the model's. A quick run has an eighth of the users."""
    events = [
        event
        for event in read_events([goodbooks_path()], Codec())
        if type(event) is Rating and (not quick or tag(event.user) % _QUICK_ONE_USER_IN == 0)
    ]
    started_s = time.process_time()
    bundle = fit(label(events, CUT_MS), RatingRecipe(epochs=2) if quick else RatingRecipe())
    cpu_s = round(time.process_time() - started_s, 1)
    report = evaluate(events, bundle, from_ms=CUT_MS)
    models = [Quality(name, *astuple(metrics)) for name, metrics in report.contenders().items()]
    return {
        "ratio": round(report.biases.rmse / report.model.rmse, 4),
        "models": show(f"goodbooks, {report.judged()}", models),
        "parts": show("What each part adds", [Part(name, *astuple(g)) for name, g in report.gains.items()]),
        "costs": show("One thread", [Cost(cpu_s, _recommending_ms(bundle, events))]),
    }


def _recommending_ms(bundle: RatingBundle, events: list[Rating]) -> float:
    """The median for a top ten. The catalogue is the books, filled up with products that nobody has rated."""
    books, histories = {event.item for event in events}, {}
    for event in events:
        histories.setdefault(event.user, []).append(Rated(event.item, event.rating, event.ts))
    predictor, times_ms = RatingPredictor(bundle), []
    predictor.offer(Product(id=id) for id in (*books, *map("new{}".format, range(_PRODUCTS - len(books)))))
    for ratings in list(histories.values())[:_TIMED_USERS]:
        started_s = time.process_time()
        predictor.recommend(ratings, 10)
        times_ms.append(1000 * (time.process_time() - started_s))
    return round(median(times_ms), 2)
