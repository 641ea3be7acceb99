"""Why an ad gets its score: the steps that the model reads, and what each is worth."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from core import steps as step
from core.history import Histories, Impressions
from core.pool import Pool
from core.predictions import rounded
from core.predictor import Predictor
from core.steps import Words, tag
from core.tokens import NOT_FOUND, link
from core.vocabulary import AD, CAMPAIGN, Keys, mentioned
from stream.calls import Visit, impressions_of
from stream.ranking.messages import MemberScore, PastEvent


class Reasons(NamedTuple):
    p_click: float
    p_click_without_history: float
    members: list[MemberScore]
    timeline: list[PastEvent]


def reasons(predictor: Predictor, pool: Pool, visit: Visit, categories: Iterable[str] = ()) -> Reasons:
    """For the ad that the visit's slot names. No older step takes the place of one that is left out."""
    impression = impressions_of([visit])
    read = predictor.features.read_by(impression)
    words, steps = read.words, read.steps[read.start[0] : read.end[0]]
    variants = [steps, steps[:0], *(np.delete(steps, place) for place in range(len(steps)))]
    bounds = np.cumsum([0, *map(len, variants)])
    histories = Histories(words, np.concatenate(variants), bounds[:-1], bounds[1:])
    p_click, p_alone, *p_without = rounded(
        predictor.clicks(Impressions(impression.at.repeat(len(variants)), histories))[0]
    ).tolist()

    calibration, windows = predictor.bundle.calibration, predictor.bundle.design.windows
    log_odds = calibration.slope * predictor.log_odds(impression)[0] + calibration.intercept
    members = list(map(MemberScore, windows, rounded(np.tanh(log_odds / 2) / 2 + 0.5).tolist()))

    names = _Names(pool, mentioned(words, steps), [*predictor.bundle.campaigns, *categories])
    subjects = [None if place == NOT_FOUND else int(steps[place]) for place in link(*read)[0]]
    timeline = [
        _described(words, at, subject, names, round(p_click - p, 8))
        for at, subject, p in zip(steps.tolist(), subjects, p_without, strict=True)
    ]
    return Reasons(p_click, p_alone, members, timeline)


class _Names(dict[int, str]):
    """By hash."""

    def __init__(self, pool: Pool, keys: Keys, given: Iterable[str]) -> None:
        self.update((tag(name), name) for name in (*given, *pool.categories))
        for column, field in enumerate((CAMPAIGN, AD)):
            rows = np.flatnonzero(np.isin(pool.keys[:, column], keys))
            for key, first in zip(*np.unique(pool.keys[rows, column], return_index=True), strict=True):
                ad = pool.ads[rows[first]]
                self[int(key) - field] = ad.id if field == AD else ad.campaign

    def __missing__(self, word: int) -> str:
        return f"#{word:08x}"


def _described(words: Words, at: int, subject: int | None, names: _Names, effect: float) -> PastEvent:
    """`subject` is the step itself, or a click's impression."""
    kind = step.kind(words, at)
    event = PastEvent(type=("browse", "impression", "click")[kind], ts=step.ts(words, at), effect=effect)
    if kind == step.CLICK:
        event.dwell_ms, event.converted = step.outcome(words, at)
    if subject is not None:
        event.categories = [names[word] for word in words[slice(*step.categories(words, subject))].tolist()]
        if kind != step.BROWSE:
            event.ad, event.campaign = names[step.ad(words, subject)], names[step.campaign(words, subject)]
    return event
