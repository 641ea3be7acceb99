"""A bundle's report: one HTML file that needs nothing else."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from core.labels import Flags
from core.registry import Model
from core.tasks import EXAMPLES
from core.times import format_time
from training.task import Dated
from training.tasks import TASKS
from training.trainer import charts
from training.trainer.evidence import Check


class _Row(NamedTuple):
    name: str
    counts: dict[str, int]
    figures: list[dict[str, float | None]]
    """By model."""


def report(
    model: Model[Any],
    judged: Dated,
    *,
    current: Model[Any] | None = None,
    checks: Sequence[Check] = (),
    trial_losses: Sequence[float | None] = (),
) -> bytes:
    """Without `checks`, the model met no gate, and `judged` is its own validation data."""
    task, examples = TASKS[model.task], EXAMPLES[model.task]
    bundles = {f"Model {each.version}": each.bundle for each in (model, current) if each}
    answers = {name: task.predict(bundle, judged) for name, bundle in bundles.items()}
    evidence = task.evidence(judged)

    def row(name: str, rows: Flags) -> _Row:
        counts = {examples: int(rows.sum()), task.evidence_name: int(evidence[rows].sum())}
        return _Row(name, counts, [task.figures(bundles[own], answers[own].of(rows)) for own in bundles])

    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters |= {"count": "{:,}".format, "time": lambda ts: format_time(int(ts) // 1000 * 1000)}
    page = templates.get_template("report.html.jinja").render(
        model=model,
        current=current,
        checks=checks,
        examples=examples,
        period_ms=judged.times_ms[[0, -1]],
        overall=row("All", np.ones(len(judged), np.bool_)),
        charts=task.charts(model.bundle, answers),
        breakdowns=[
            (each, [row(*group) for group in each.groups.items()]) for each in task.breakdowns(judged)
        ],
        trial_losses=trial_losses,
        tuning=charts.tuning_chart(trial_losses) if trial_losses else None,
    )
    return page.encode()
