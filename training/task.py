"""What a task provides, so that one set of commands, one gate, one trainer and one report serve them all."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from core.ads import Ad
from core.bundle import Envelope
from core.events import Event
from core.labels import Flags
from core.settings import Settings
from core.settings.trainer import Trainer
from core.steps import Indices, Times
from core.tasks import Task
from core.times import DAY_MS
from training.evaluation import Evaluation
from training.loop import Progress
from training.metrics import Reals
from training.trainer.evidence import Check
from training.tuning.recipes import AnyRecipe, Search

_HISTORIES = {"None": 0, "1 to 3": 1, "4 to 15": 4, "16 to 63": 16, "64 or more": 64}


class Dated(Protocol):
    """Any task's examples, in time order."""

    @property
    def times_ms(self) -> Times: ...
    @property
    def users(self) -> NDArray[Any]:
        """A number for each one's user."""

    def __len__(self) -> int: ...
    def take(self, rows: Indices | Flags | slice) -> Self: ...


class Predictions(NamedTuple):
    """A model's answers beside what happened. An example may have one, several or none."""

    rows: Indices
    """The example that each is about."""
    predicted: Reals
    observed: NDArray[Any]

    def of(self, examples: Flags) -> "Predictions":
        own = examples[self.rows]
        return Predictions(self.rows[own], self.predicted[own], self.observed[own])


class Chart(NamedTuple):
    title: str
    note: str
    url: str


class Breakdown(NamedTuple):
    """A table of the report, with a row for each group of examples."""

    title: str
    heading: str
    groups: Mapping[str, Flags]
    note: str = ""


def by_history(heading: str, lengths: Indices) -> Breakdown:
    bands = np.digitize(lengths, list(_HISTORIES.values()))
    groups = {name: bands == band for band, name in enumerate(_HISTORIES, 1) if band in bands}
    return Breakdown("By history length", heading, groups)


def with_device(recipe: AnyRecipe, settings: Settings) -> AnyRecipe:
    """A recipe that names no device has the click model's."""
    return recipe.model_copy(
        update={"gpu": settings.training.gpu} | recipe.model_dump(include={"gpu"}, exclude_none=True)
    )


Data = TypeVar("Data", bound=Dated)
Kind = TypeVar("Kind", bound=Envelope)


class BaseTask(ABC, Generic[Data, AnyRecipe, Kind]):
    name: ClassVar[Task]
    loss_name: ClassVar[str]
    """Of the mean of `losses`, as a sentence would start with it."""
    evidence_name: ClassVar[str]
    """Of what `evidence` picks, in the plural."""
    event_types: ClassVar[tuple[str, ...]] = ("browse", "impression", "click")
    """Those that its examples are made of."""
    search: Search[Data, AnyRecipe]

    @abstractmethod
    def recipe(self, settings: Settings) -> AnyRecipe: ...

    @abstractmethod
    def examples(
        self, events: Iterable[Event], ads: Iterable[Ad], settings: Settings, until_ms: int | None = None
    ) -> Data:
        """Raises `NoExamplesError` if the events hold nothing that may be learned from."""

    @abstractmethod
    def fit(
        self, examples: Data, recipe: AnyRecipe, *, seed: int = 0, on_progress: Progress | None
    ) -> Kind: ...

    @abstractmethod
    def evaluate(
        self,
        events: Iterable[Event],
        ads: Iterable[Ad],
        settings: Settings,
        bundle: Kind,
        from_ms: int | None,
    ) -> Evaluation:
        """Judge a bundle beside baselines: by default, on what came after its training data."""

    @abstractmethod
    def predict(self, bundle: Kind, examples: Data) -> Predictions:
        """Through the predictor that serves it. The rows are the same for any bundle."""

    @abstractmethod
    def losses(self, predicted: Reals, observed: NDArray[Any]) -> Reals: ...

    @abstractmethod
    def calibration(
        self, bundle: Kind, predictions: Predictions, users: NDArray[Any], rules: Trainer
    ) -> Check:
        """Whether the predictions are right on average. `users` has one for each."""

    @abstractmethod
    def figures(self, bundle: Kind, predictions: Predictions) -> dict[str, float | None]:
        """The report's few figures, by title. One that these predictions cannot give is None."""

    @abstractmethod
    def survey(self, examples: Data, rules: Trainer, current: Kind | None) -> tuple[Data, Sequence[Check]]:
        """The examples that can be trusted, and the checks of the stream that they came from."""

    def window_ms(self, settings: Settings) -> float:
        """How much of the archive the trainer reads."""
        return settings.trainer.window_days * DAY_MS

    def evidence(self, examples: Data) -> Flags:
        """The examples of which a verdict needs `trainer.min_clicks`."""
        return np.ones(len(examples), np.bool_)

    def closed(self, examples: Data, settings: Settings) -> Data:
        """These examples as a log that ended with them would give them."""
        return examples

    def other_checks(self, candidate: Kind, current: Kind, held_out: Data, rules: Trainer) -> Sequence[Check]:
        return ()

    def charts(self, bundle: Kind, predictions: Mapping[str, Predictions]) -> Sequence[Chart]:
        """The predictions are by the model's name, this bundle's first."""
        return ()

    def breakdowns(self, examples: Data) -> Sequence[Breakdown]:
        return ()


AnyTask = BaseTask[Any, Any, Any]
