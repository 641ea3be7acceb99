"""`clickwake tuner`: one of several processes that share a search, and leave its result for the trainer."""

import logging
import time

import msgspec

from core.archive import Archive
from core.errors import ClickwakeError
from core.labels import Examples
from core.recipe import Recipe
from core.registry import Registry
from core.settings import Settings
from core.times import DAY_MS, now_ms
from training.loop import OnCheck
from training.tasks import TASKS
from training.trainer.lock import BusyError, locked
from training.trainer.run import State, notes_of
from training.tuning import tune
from training.tuning.recipes import ClickSearch

log = logging.getLogger(__name__)

_NOTES = notes_of("click")
_RETRY_S = 2


class _SearchOf(ClickSearch):
    """It holds its examples, so that the study can be named for something else."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples

    def loss(self, examples: object, recipe: Recipe, seed: int, on_check: OnCheck) -> float:
        return super().loss(self._examples, recipe, seed, on_check)


def search(settings: Settings) -> None:
    rules, folder, task = settings.trainer, Registry(settings.registry).folder, TASKS["click"]
    if not (rules.tune_trials and settings.tuning.storage):
        raise ClickwakeError("Tuners need trainer.tune_trials, and tuning.storage to share those trials in.")
    archive, midnight_ms = Archive(settings), now_ms() // DAY_MS * DAY_MS
    archive.require()
    until_ms = min(midnight_ms, archive.watermark_ms() or 0)
    state = folder.read(_NOTES, State) or State()
    if until_ms <= state.tuned_through_ms:
        log.info("The archive holds no day that the last search did not have.")
        return
    events = archive.events(until_ms - int(task.window_ms(settings)), until_ms)
    examples, _ = task.survey(task.examples(events, (), settings), rules, None)
    own = _SearchOf(examples)
    found = tune(
        # A refusal between two tuners' starts changes their examples a little, and must not part them.
        (folder.url, midnight_ms),
        settings.training,
        settings,
        rules.tune_trials,
        search=own,
        start_from=own.recipe_with(settings.training, state.tuned) if state.tuned else None,
        registry=settings.registry,
        on_progress=log.info,
    )
    tuned, losses = own.parameters_in(found.recipe), tuple(trial.value for trial in found.trials)
    _note(settings, tuned_through_ms=until_ms, tuned=tuned, trial_losses=losses)
    log.info("The trainer will use %s.", tuned)


def _note(settings: Settings, **changes: object) -> None:
    """Waits for a trainer at work, which would write its own notes over these."""
    folder = Registry(settings.registry).folder
    while True:
        try:
            with locked(folder, settings.trainer.lock_s):
                folder.write(
                    _NOTES, msgspec.structs.replace(folder.read(_NOTES, State) or State(), **changes)
                )
            return
        except BusyError:
            time.sleep(_RETRY_S)
