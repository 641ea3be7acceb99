"""How soon training reaches the best AUC of DeepCTR-Torch's DIN with counts, on KuaiRand.

Both start from the same labelled impressions, learn from the same 85% of them on one thread, and are judged
on the test days after each quarter of an epoch. CPU time counts features and updates. It leaves out the
checks, imports and compiling. Each goes on until a whole epoch gains nothing, or Clickwake draws level.
"""

import time
from collections.abc import Callable, Iterable
from functools import partial
from statistics import median
from typing import Any, NamedTuple

from sklearn.metrics import roc_auc_score

from benchmarks import quality_rivals as rivals
from benchmarks.quality_setup import ATTRIBUTION_MS, KUAIRAND_CUT_MS, before, kuairand_events, seeds, show
from core.labels import Examples, label
from core.recipe import Recipe
from core.steps import Indices
from training.loop import rounds, seeded
from training.metrics import Reals
from training.train import Run

_NEAR = 0.001
_WARM_UP_ROWS = 2000


class Point(NamedTuple):
    epochs: float
    cpu_s: float
    auc: float


class Race(NamedTuple):
    """Times are CPU seconds, and None is never."""

    seed: int
    din_best_auc: float
    our_auc: float
    din_s: float
    ours_s: float | None
    din_near_s: float
    ours_near_s: float | None


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is DIN's time to its best AUC over ours to the same, or 0 if ours stops short of it.

    `ratio_near` is for coming within 0.001 of that AUC. Both are medians of the seeds. A quick run has one
    seed, and an eighth of the users.
    """
    examples = label(kuairand_events(quick), ATTRIBUTION_MS)
    learned, judged = before(examples, KUAIRAND_CUT_MS), examples.take(examples.times_ms >= KUAIRAND_CUT_MS)
    for warm_up in (_din, _ours):
        warm_up(learned.take(slice(_WARM_UP_ROWS)), judged.take(slice(_WARM_UP_ROWS)), 0)
    # The two take turns, so that a machine whose speed drifts slows both.
    theirs = (_din(learned, judged, seed) for seed in seeds(quick))
    curves = [(din, _ours(learned, judged, seed, _best(din).auc)) for seed, din in enumerate(theirs)]
    races = [race(seed, *pair) for seed, pair in enumerate(curves)]
    return {
        "ratio": _median_lead([(r.din_s, r.ours_s) for r in races]),
        "ratio_near": _median_lead([(r.din_near_s, r.ours_near_s) for r in races]),
        "races": show("CPU seconds to DIN's best AUC, and to within 0.001 of it (None: never)", races),
        "curves": [{"din": din, "ours": ours} for din, ours in curves],
    }


def race(seed: int, din: list[Point], ours: list[Point]) -> Race:
    best = _best(din).auc
    times = (
        next((point.cpu_s for point in curve if point.auc >= wanted), None)
        for wanted in (best, best - _NEAR)
        for curve in (din, ours)
    )
    return Race(seed, best, _best(ours).auc, *times)


def _median_lead(pairs: list[tuple[float, float | None]]) -> float:
    return round(median(din_s / ours_s if ours_s else 0 for din_s, ours_s in pairs), 2)


def _din(learned: Examples, judged: Examples, seed: int) -> list[Point]:
    started_s, inputs = time.process_time(), rivals.DinInputs(learned)
    din = rivals.Din(inputs, seed)
    prepared_s, asked = time.process_time() - started_s, inputs.of(judged)
    epochs = (rivals.shuffled(inputs.earlier) for _ in range(rivals.DIN_MAX_EPOCHS))
    return _curve(prepared_s, epochs, partial(din.learn, inputs), partial(din.predict, asked), judged)


def _ours(learned: Examples, judged: Examples, seed: int, enough_auc: float = 1) -> list[Point]:
    with seeded(seed, threads=1):
        started_s, own = time.process_time(), Run(learned, Recipe(), seed, print)
        learner = own.new_learner()
        return _curve(
            time.process_time() - started_s,
            own.epochs(),
            partial(own.learn, learner),
            lambda: own.predictor(learner.averaged()).clicks(judged.impressions)[0],
            judged,
            enough_auc,
        )


def _curve(
    cpu_s: float,
    epochs: Iterable[Indices],
    learn: Callable[[Indices], None],
    predict: Callable[[], Reals],
    judged: Examples,
    enough_auc: float = 1,
) -> list[Point]:
    """`cpu_s` is what has been spent before the first update."""
    points = []
    for done, rows in rounds(epochs):
        started_s = time.process_time()
        learn(rows)
        cpu_s += time.process_time() - started_s
        points.append(Point(done, round(cpu_s, 2), roc_auc_score(judged.clicked, predict())))
        if (best := _best(points)).auc >= enough_auc or done >= best.epochs + 1:
            break
    return points


def _best(points: list[Point]) -> Point:
    return max(points, key=lambda point: point.auc)
