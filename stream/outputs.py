"""From a batch's updated histories to the question for the model, and from its scores to records."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from core.predictions import as_json, click_records, interest_records
from core.registry import Model
from core.steps import IMPRESSION
from core.strings import Strings, stack
from core.vocabulary import UNKNOWN, Vocabulary, advertised
from stream import metrics
from stream.decoding import Texts
from stream.outlet import Records
from stream.scoring import Question, Scores
from stream.state import Update


class Outputs:
    def __init__(
        self, texts: Texts, update: Update, top_campaigns: int, model: Model, own: NDArray[np.bool_] | None
    ) -> None:
        """`own` flags the users that are this model's, and last the anonymous. None stands for all."""
        timeline, histories = update.timeline, update.histories
        rows, changed = timeline.rows(IMPRESSION), update.changed
        self._texts, self._model = texts, model
        self._shown = slice(None) if own is None else own[timeline.owners[rows]]
        if own is not None:
            rows, changed = rows[self._shown], changed & own[:-1]
        self.profiled = np.flatnonzero(changed & (histories.lengths > 0))
        self.question = Question(timeline.impressions(rows), histories.take(self.profiled), top_campaigns)
        self._personalised = timeline.personalised(rows)
        self._forgotten = np.flatnonzero(changed & (histories.lengths == 0) & (timeline.user_floors_ms > 0))
        # An anonymous row indexes the appended zero.
        self._trimmed = np.append(update.cuts_ms, 0)[timeline.owners[rows]] > timeline.floors_ms[rows]

    def clicks(self, scores: Scores) -> Records:
        opened, version = self._texts.shown.take(self._shown), self._model.version
        made = click_records(opened, scores.p_click, scores.vote, self._personalised, version)
        return Records(self._texts.shown_keys.take(self._shown), made)

    def interests(self, scores: Scores) -> Records:
        """A record for each user whose history changed, and a tombstone for each who no longer has one."""
        made = interest_records(
            self._texts.users.take(self.profiled),
            self.question.users.latest_ms(),
            _campaigns(self._model).take(scores.campaigns.ravel()),
            scores.p_campaign,
            self._model.version,
        )
        keys = self._texts.user_keys.take(np.append(self.profiled, self._forgotten))
        return Records(keys, stack([made, Strings.of([None] * len(self._forgotten))]))

    def count(self) -> None:
        metrics.PREDICTIONS.labels("click").inc(len(self._personalised))
        metrics.PREDICTIONS.labels("interest").inc(len(self.profiled))
        question = self.question.impressions
        unknown = _known(self._model).find(advertised(question.histories.words, question.at)) == UNKNOWN
        for field, count in zip(("campaign", "ad"), unknown.sum(axis=0), strict=True):
            metrics.UNKNOWN_IDS.labels(field).inc(count)
        short = question.histories.lengths < self._model.bundle.window
        metrics.CAPPED_SCORES.inc(int((short & self._trimmed).sum()))


@lru_cache(maxsize=2)
def _campaigns(model: Model) -> Strings:
    return as_json(model.bundle.campaigns)


@lru_cache(maxsize=2)
def _known(model: Model) -> Vocabulary:
    """The campaigns and ads that the model's training data showed."""
    return model.bundle.features().rates.vocabulary
