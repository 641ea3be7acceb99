"""What the demo trains and measures in the background, so that every page of the console has something."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from core.catalogue import read_ads
from core.codec import Codec
from core.errors import ClickwakeError
from core.files import read_events
from core.labels import Examples
from core.notes import REPORT
from core.registry import Registry
from core.settings import Settings
from training.task import Dated
from training.tasks import TASKS
from training.trainer.report import report
from training.trainer.watch import watch
from training.tuning import tune

_TRIALS, _TUNING_EXAMPLES = 8, 5_000


def train_more(
    settings: Settings, clicks: Examples, lessons: Path, ads: Path, say: Callable[[str], None]
) -> None:
    """The content and rating models, every model's report, and a short study."""
    for name in ("content", "rating"):
        task, registry = TASKS[name], Registry(settings.registry, name)
        # The user's own log may have no keywords or no ratings, or too few.
        with suppress(ClickwakeError):
            examples = task.examples(read_events([lessons], Codec()), read_ads([ads]), settings)
            registry.publish(task.fit(examples, task.recipe(settings), on_progress=say))
            _write_reports(registry, examples)
    _write_reports(Registry(settings.registry), clicks)
    with suppress(ClickwakeError):
        latest = clicks.take(slice(-_TUNING_EXAMPLES, None))
        tune(latest, settings.training, settings, _TRIALS, registry=settings.registry, on_progress=say)


def keep_watching(settings: Settings) -> NoReturn:
    while True:
        watch(settings)
        time.sleep(60 * settings.trainer.watch_minutes)


def _write_reports(registry: Registry[Any], examples: Dated) -> None:
    for model in map(registry.load, registry.versions()):
        validation = examples.take(slice(-model.bundle.summary.validation_examples, None))
        registry.folder.put(f"{model.version}/{REPORT}", report(model, validation))
