"""One run of the trainer: check the data, train a candidate, gate it, and publish it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import msgspec

from core.archive import Archive
from core.folder import CorruptError, Document
from core.notes import REPORT
from core.registry import Model, Pointer, Registry
from core.settings import Settings
from core.tasks import EXAMPLES, Task
from core.times import DAY_MS, HOUR_MS, now_ms
from training.task import Dated
from training.tasks import TASKS
from training.trainer import gate
from training.trainer.evidence import Check
from training.trainer.lock import locked
from training.trainer.matured import matured
from training.trainer.report import report
from training.tuning import tune

log = logging.getLogger(__name__)

Result = Literal["promoted", "canary", "refused", "idle"]


class Outcome(NamedTuple):
    result: Result
    reason: str
    """Empty if the deployment has no use for the task."""


class State(Document, frozen=True):
    """What one run leaves for the next. Only `ran_ms` is by the clock: other times are the events' own."""

    ran_ms: int = 0
    tried_through_ms: int = 0
    """The last example that a candidate learned from or was judged on."""
    withdrawals: int = 0
    withdrawn_ms: int = 0
    """The last example there was when a withdrawal was noticed. Only later ones are evidence."""
    tuned_through_ms: int = 0
    tuned: dict[str, Any] | None = None
    trial_losses: tuple[float | None, ...] = ()


def due(registry: Registry, every_hours: float, task: Task) -> bool:
    state = registry.folder.read(notes_of(task), State) or State()
    return now_ms() >= state.ran_ms + every_hours * HOUR_MS


def run(settings: Settings, check_stop: Callable[[], None] = lambda: None, task: Task = "click") -> Outcome:
    """Raises `BusyError` if another trainer is at work. `check_stop` may raise to end the run early."""
    with locked(Registry(settings.registry).folder, settings.trainer.lock_s) as check_lock:

        def go_on() -> None:
            check_stop()
            check_lock()

        attempt = _Run(settings, task, go_on)
        outcome = attempt.finish()
        # Nothing is scored until there is a click model, so a run that found too little puts off no other.
        if task != "click" or attempt.pointer.current or attempt.state.tried_through_ms:
            attempt.note(ran_ms=now_ms())
    if outcome.reason:
        if task != "click":
            outcome = outcome._replace(reason=f"{task.capitalize()}: {outcome.reason}")
        log.log(logging.WARNING if outcome.result == "refused" else logging.INFO, "%s", outcome.reason)
    return outcome


class _Run:
    def __init__(self, settings: Settings, task: Task, go_on: Callable[[], None]) -> None:
        self.settings, self.rules, self.task, self.go_on = settings, settings.trainer, TASKS[task], go_on
        self.root, self.registry = Registry(settings.registry).folder, Registry(settings.registry, task)
        self.state = self.root.read(notes_of(task), State) or State()
        self.pointer = self.registry.pointer()

    def finish(self) -> Outcome:
        # Every deployment has clicks. The other tasks are for those who send their events.
        task, essential = self.task, self.task.name == "click"
        if self.pointer.canary:
            return Outcome("idle", f"Model {self.pointer.canary.version} is still on trial as a canary.")
        archive = Archive(self.settings)
        archive.require()
        examples = matured(task, archive, self.settings, task.window_ms(self.settings))
        if examples is None:
            reason = "The archive has no impression whose label is final and may be used."
            return Outcome("idle", reason if essential else "")
        latest_ms, current = int(examples.times_ms[-1]), _serving(self.registry, self.pointer)
        if self.pointer.withdrawals != self.state.withdrawals:
            self.note(withdrawals=self.pointer.withdrawals, withdrawn_ms=latest_ms)
        learned_ms = current.bundle.learned_through_ms if current else 0
        new_after_ms = max(learned_ms, self.state.withdrawn_ms)
        if latest_ms <= max(new_after_ms, self.state.tried_through_ms):
            since = "a model was withdrawn" if latest_ms <= self.state.withdrawn_ms else "the last model"
            return Outcome("idle", f"No {EXAMPLES[task.name].removesuffix('s')} has matured since {since}.")

        sound, stream = task.survey(examples, self.rules, current.bundle if current else None)
        if fault := next((check for check in stream if not check.passed), None):
            return Outcome("refused", f"No model was trained. {fault.finding}")
        parts = gate.split(sound, new_after_ms, self.rules.min_clicks, task)
        if isinstance(parts, Check):
            return Outcome("refused" if essential else "idle", f"No model was trained. {parts.finding}")
        outcome = self._try(parts, current, stream, strict=self.state.withdrawn_ms > learned_ms)
        self.note(tried_through_ms=latest_ms)
        return outcome

    def note(self, **changes: object) -> None:
        self.go_on()
        self.state = msgspec.structs.replace(self.state, **changes)
        self.root.write(notes_of(self.task.name), self.state)

    def _try(
        self, parts: gate.Split, current: Model[Any] | None, stream: Sequence[Check], *, strict: bool
    ) -> Outcome:
        """The bundle published is the very one judged: it does not go on to learn from the held-out data."""
        learned = self.task.closed(parts.learned, self.settings)
        bundle = self.task.fit(learned, self._recipe(learned), on_progress=self._progress)
        soundness, *rest = gate.examine(
            bundle, current.bundle if current else None, parts.held_out, self.rules, strict=strict
        )
        if not soundness.passed:
            return Outcome("refused", f"No model was published. {soundness.finding}")
        checks = [*stream, soundness, *rest]
        refusal = " ".join(f"{check.name}: {check.finding}" for check in checks if not check.passed)

        self.go_on()
        model = self.registry.load(self.registry.add(bundle, refusal))
        page = report(
            model, parts.held_out, current=current, checks=checks, trial_losses=self.state.trial_losses
        )
        self.registry.folder.put(f"{model.version}/{REPORT}", page)
        if refusal:
            return Outcome("refused", f"Model {model.version} was refused. {refusal}")
        return self._release(model.version, has_rival=current is not None)

    def _release(self, version: str, *, has_rival: bool) -> Outcome:
        self.go_on()
        if self.registry.pointer() != self.pointer:
            return Outcome("idle", f"Model {version} passed, but the models were changed meanwhile.")
        if has_rival and self.task.name == "click" and (share := self.rules.canary_share):
            self.registry.start_canary(version, share)
            return Outcome("canary", f"Model {version} passed, and is on trial with {share:.1%} of users.")
        self.registry.promote(version)
        return Outcome("promoted", f"Model {version} passed, and is now current.")

    def _recipe(self, learned: Dated) -> Any:
        """The settings' recipe with the best parameters found so far, searching again if that is due."""
        base, search, rules = self.task.recipe(self.settings), self.task.search, self.rules
        if not rules.tune_trials:
            self.note(tuned_through_ms=0, tuned=None, trial_losses=())
            return base
        end_ms = int(learned.times_ms[-1])
        if end_ms >= self.state.tuned_through_ms + rules.tune_every_days * DAY_MS:
            found = tune(
                learned,
                base,
                self.settings,
                rules.tune_trials,
                search=search,
                start_from=search.recipe_with(base, self.state.tuned) if self.state.tuned else None,
                registry=self.settings.registry,
                on_progress=self._progress,
            )
            trial_losses = tuple(trial.value for trial in found.trials)
            self.note(
                tuned_through_ms=end_ms, tuned=search.parameters_in(found.recipe), trial_losses=trial_losses
            )
        return search.recipe_with(base, self.state.tuned) if self.state.tuned else base

    def _progress(self, news: str) -> None:
        log.info("%s", news)
        self.go_on()


def _serving(registry: Registry[Any], pointer: Pointer) -> Model[Any] | None:
    """The current model or, as for the workers, the latest before it that is not corrupt."""
    for version in reversed(pointer.promoted):
        with suppress(CorruptError):
            return registry.load(version)
    return None


def notes_of(task: Task) -> str:
    return "trainer/state.json" if task == "click" else f"trainer/{task}.json"
