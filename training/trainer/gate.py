"""Whether a candidate may serve: judged beside the current model, on examples new to both."""

from typing import Any, NamedTuple

import numpy as np

from core.bundle import Envelope
from core.errors import ClickwakeError
from core.settings.trainer import Trainer
from core.tasks import EXAMPLES
from training.click_task import CLICK
from training.task import AnyTask, Dated
from training.tasks import TASKS
from training.trainer.evidence import ERRORS, Check, Estimate, ratio

_HELD_OUT_SHARE = 0.2
_MAX_HELD_OUT = 200_000


class Split(NamedTuple):
    learned: Any
    held_out: Any


def split(examples: Dated, new_after_ms: int, least: int, task: AnyTask = CLICK) -> Split | Check:
    """Hold out the latest of the new examples, leaving the candidate at least half of their evidence."""
    first_new = int(examples.times_ms.searchsorted(new_after_ms, "right"))
    new = len(examples) - first_new
    evidence = task.evidence(examples)
    telling = first_new + np.flatnonzero(evidence[first_new:])
    counts = {task.evidence_name: len(telling)}
    if task is CLICK:
        counts["without a click"] = new - len(telling)
    for name, count in counts.items():
        if count < 2 * least:
            finding = (
                f"{new:,} {EXAMPLES[task.name]} are new. A verdict needs {2 * least - count:,} more {name} "
                f"(twice trainer.min_clicks). Wait for more traffic, or check its producers."
            )
            return Check("Enough data", False, finding)
    first = min(len(examples) - min(int(new * _HELD_OUT_SHARE), _MAX_HELD_OUT), telling[-least])
    # Evidence that has only just begun may lie wholly within that share.
    first = max(first, telling[len(telling) // 2])
    first = int(examples.times_ms.searchsorted(examples.times_ms[first]))
    if evidence[:first].sum() < least // 2:
        finding = f"Most of the {EXAMPLES[task.name]} have one time, so too few come before those held out."
        return Check("Enough data", False, finding)
    return Split(examples.take(slice(first)), examples.take(slice(first, None)))


def examine(
    candidate: Envelope, current: Envelope | None, held_out: Dated, settings: Trainer, *, strict: bool = False
) -> list[Check]:
    """If `strict`, being as good as the current model is not enough."""
    task = TASKS[candidate.task]
    try:
        # As a server would get it.
        served = candidate.from_files(candidate.files())
        if broken := [name for name, array in candidate.arrays.items() if not np.isfinite(array).all()]:
            raise ClickwakeError(f"{broken[0]} holds values that are not finite")
        predictions = task.predict(served, held_out)
    except (ClickwakeError, LookupError, ValueError) as error:
        return [Check("Bundle", False, f"The bundle cannot be served: {error}")]

    observed, users = predictions.observed, held_out.users[predictions.rows]
    own = task.losses(predictions.predicted, observed)
    flat = task.losses(np.full(len(observed), observed.mean()), observed)
    skill = ratio(own - flat, flat, users)
    checks = [
        Check("Bundle", True, "It loads, matches its checksum and scores."),
        Check("Skill", skill.value < 0, f"{task.loss_name} is {skill} against predicting the mean for all."),
        task.calibration(served, predictions, users, settings),
    ]
    if current is not None:
        theirs = task.losses(task.predict(current, held_out).predicted, observed)
        change = ratio(own - theirs, theirs, users)
        passed, reading = _verdict(change, settings.tolerance, strict)
        finding = f"{task.loss_name} is {change} against the current model: {reading}."
        checks.append(Check(task.evidence_name.capitalize(), passed, finding))
        checks += task.other_checks(served, current, held_out, settings)
    return checks


def _verdict(change: Estimate, tolerance: float, strict: bool) -> tuple[bool, str]:
    if change.high(ERRORS) < 0:
        return True, "clearly better"
    if change.low(ERRORS) > 0:
        return False, "clearly worse"
    if strict:
        return False, "not clearly better, as it must be after a model was withdrawn"
    if change.high(ERRORS) > tolerance:
        return False, f"it may be more than {tolerance:.1%} worse"
    return True, "as good"
