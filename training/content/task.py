"""The content model as a task."""

from collections.abc import Iterable

from core.ads import Ad
from core.content import ContentBundle
from core.events import Event
from core.labels import Flags
from core.settings import Settings
from core.settings.content import ContentRecipe
from training.click_task import ProbabilityTask
from training.content import evaluate, train
from training.content.examples import WordedExamples, worded
from training.loop import OnCheck, Progress
from training.task import Predictions, with_device
from training.tuning.recipes import Ranges, Search

_RANGES: Ranges = {
    "half_life_steps": (2.0, 32.0, True),
    "dropout": (0.0, 0.5, False),
    "learning_rate": (0.0003, 0.03, True),
    "weight_decay": (0.01, 1.0, True),
    "batch_size": (64, 512, True),
}


class ContentSearch(Search[WordedExamples, ContentRecipe]):
    section, ranges = "content", _RANGES

    def loss(self, examples: WordedExamples, recipe: ContentRecipe, seed: int, on_check: OnCheck) -> float:
        return train.fit(examples, recipe, seed=seed, on_check=on_check).summary.log_loss


class ContentTask(ProbabilityTask[WordedExamples, ContentRecipe, ContentBundle]):
    name = "content"
    evidence_name = "clicks on keywords"
    search = ContentSearch()

    def recipe(self, settings: Settings) -> ContentRecipe:
        return with_device(settings.content, settings)

    def examples(
        self, events: Iterable[Event], ads: Iterable[Ad], settings: Settings, until_ms: int | None = None
    ) -> WordedExamples:
        return worded(events, ads, settings.training.attribution_ms, until_ms, settings.rules())

    def fit(
        self, examples: WordedExamples, recipe: ContentRecipe, *, seed: int = 0, on_progress: Progress | None
    ) -> ContentBundle:
        return train.fit(examples, recipe, seed=seed, on_progress=on_progress)

    def evaluate(
        self,
        events: Iterable[Event],
        ads: Iterable[Ad],
        settings: Settings,
        bundle: ContentBundle,
        from_ms: int | None,
    ) -> evaluate.ContentReport:
        examples = worded(events, ads, bundle.design.attribution_ms, rules=settings.rules())
        return evaluate.judge(examples, bundle, bundle.summary.through_ms + 1 if from_ms is None else from_ms)

    def predict(self, bundle: ContentBundle, examples: WordedExamples) -> Predictions:
        return evaluate.predict(bundle, examples)

    def evidence(self, examples: WordedExamples) -> Flags:
        return examples.clicked & examples.keyworded


CONTENT = ContentTask()
