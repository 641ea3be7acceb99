"""What is asked of a model for one batch, every task's calls, and the scorer that answers in this process."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from core.content import ContentPredictor
from core.errors import ClickwakeError
from core.folder import CorruptError
from core.history import Histories, Impressions
from core.journal import Journal
from core.predictor import Predictor
from core.ranking import RankingPredictor
from core.registry import Model
from core.steps import IMPRESSION
from core.tasks import Task
from stream.calls import ENCODE, RECOMMEND, WORD, Answer, Asked, Call, Recommender, probe_events


class Question(NamedTuple):
    """Impressions to score and users to find interests for, over the same pool of steps."""

    impressions: Impressions
    users: Histories
    top_campaigns: int


class Scores(NamedTuple):
    p_click: NDArray[np.float32]
    vote: NDArray[np.bool_]
    campaigns: NDArray[np.int32]
    p_campaign: NDArray[np.float32]


def answer(predictor: Predictor, question: Question) -> Scores:
    clicks = predictor.clicks(question.impressions)
    return Scores(*clicks, *predictor.interests(question.users, question.top_campaigns))


def probe(campaigns: Sequence[str]) -> Question:
    timeline = Journal(probe_events(campaigns)).timeline()
    return Question(timeline.impressions(timeline.rows(IMPRESSION)), timeline.current(), 3)


SCORE = Call("score", Question, Scores, answer, lambda bundle: probe(bundle.campaigns))
CALLS: dict[Task, list[Call[Any, Any]]] = {"click": [SCORE, ENCODE], "content": [WORD], "rating": [RECOMMEND]}
_PREDICTORS: dict[Task, Callable[[Any], Any]] = {
    "click": RankingPredictor,
    "content": ContentPredictor,
    "rating": Recommender,
}


def warmed(model: Model[Any], **options: Any) -> tuple[Any, list[Any]]:
    """The model's predictor, with its code compiled, and its answer to each call's probe."""
    try:
        predictor = _PREDICTORS[model.task](model.bundle, **options)
        return predictor, [call.run(predictor, call.probe(model.bundle)) for call in CALLS[model.task]]
    except (ClickwakeError, LookupError, ValueError) as error:
        raise CorruptError(f"Model {model.version} cannot be scored with: {error!r}") from None


class Scorer(Protocol):
    """Both calls raise `OutageError` when they should be made again later."""

    async def prepare(self, model: Model[Any]) -> None:
        """Return once the model answers quickly and correctly. `CorruptError` says that it never will."""

    async def ask(self, model: Model[Any], call: Call[Asked, Answer], question: Asked) -> Answer: ...

    async def aclose(self) -> None: ...


class LocalScorer:
    """Answers on a thread of this process, for machines without Triton."""

    def __init__(self) -> None:
        # A model stays for as long as a lineup or a batch in flight refers to it.
        self.predictors: WeakKeyDictionary[Model[Any], Any] = WeakKeyDictionary()

    async def prepare(self, model: Model[Any]) -> None:
        if model not in self.predictors:
            self.predictors[model], _ = await asyncio.to_thread(warmed, model)

    async def ask(self, model: Model[Any], call: Call[Asked, Answer], question: Asked) -> Answer:
        return await asyncio.to_thread(call.run, self.predictors[model], question)

    async def aclose(self) -> None:
        self.predictors.clear()
