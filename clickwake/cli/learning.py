"""Train, score and evaluate on files. None of these needs a service."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from clickwake.cli.files import (
    STDOUT,
    AdsOption,
    Files,
    RegistryOption,
    TaskOption,
    ads_in,
    events_in,
    same_file,
    write_json_lines,
)
from clickwake.cli.terminal import counted, note, say, table
from core.errors import ClickwakeError
from core.tasks import EXAMPLES, option_for

if TYPE_CHECKING:
    from training.evaluation import Evaluation

commands = typer.Typer()
_PANEL = "Models"

Seed = Annotated[int, typer.Option(min=0, max=2**53, metavar="N", help="The same seed gives the same model.")]


@commands.command(rich_help_panel=_PANEL)
def train(
    files: Files,
    location: RegistryOption = None,
    task: TaskOption = "click",
    ads_file: AdsOption = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Leave out events from then on.")] = None,
    seed: Seed = 0,
    preset: Annotated[
        Literal["published"] | None, typer.Option(help="Page categories alone, with independent members.")
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(
            "--tune", min=1, metavar="TRIALS", help="Search for the best recipe first. A rerun resumes."
        ),
    ] = None,
) -> None:
    """Train a model on a log, and add it to the registry."""
    from core.registry import Registry
    from core.settings import Settings
    from core.times import format_time

    if preset and task == "content":
        raise ClickwakeError("The content model has no preset. Leave out --preset.")
    settings, until_ms = Settings.load(), _time_ms(until)
    if preset:
        settings = settings.replace({"rating.preset" if task == "rating" else "training.preset": preset})
    events, ads = events_in(files, settings.codec()), ads_in(ads_file, task)
    root = location or settings.registry
    registry = Registry(root, task)
    # Better to hear of a registry that cannot take the model now than after training it.
    _check_writable(registry.location)
    registry.current()

    from core.notes import REPORT
    from training.tasks import TASKS
    from training.trainer.report import report
    from training.tuning import tune

    note(f"Reading {counted(len(files), 'file')}")
    own = TASKS[task]
    examples, recipe, trial_losses = own.examples(events, ads, settings, until_ms), own.recipe(settings), []
    if trials:
        found = tune(
            examples,
            recipe,
            settings,
            trials,
            search=own.search,
            seed=seed,
            registry=root,
            on_progress=note,
        )
        recipe, trial_losses = found.recipe, [trial.value for trial in found.trials]
        say(f"The best of {counted(trials, 'trial')}: {_listed(own.search.parameters_in(recipe))}.")
    bundle = own.fit(examples, recipe, seed=seed, on_progress=note)
    version, summary = registry.publish(bundle), bundle.summary
    say(
        f"Model {version} learned from {summary.examples:,} {EXAMPLES[task]}, "
        f"through {format_time(summary.through_ms)}."
    )
    figures = ", ".join(f"{title} {value:.4f}" for title, value in summary.figures().items())
    say(f"On the latest {summary.validation_examples:,}, held out: {figures}.")
    validation = examples.take(slice(-summary.validation_examples, None))
    page = report(registry.load(version), validation, trial_losses=trial_losses)
    registry.folder.put(f"{version}/{REPORT}", page)
    note(f"Its report is {registry.location}/{version}/{REPORT}")
    if (current := registry.current()) == version:
        say(f"It is the current model in {registry.location}.")
    else:
        option = option_for(task) + (f" --registry {shlex.quote(location)}" if location else "")
        say(
            f"Model {current} is still the current one. To switch: clickwake models promote {version}{option}"
        )


@commands.command(rich_help_panel=_PANEL)
def score(
    files: Files,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where the JSON Lines go; - is standard output.")],
    location: RegistryOption = None,
    task: TaskOption = "click",
    ads_file: AdsOption = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Earlier events serve only as history.")
    ] = None,
) -> None:
    """Write what the current model would have predicted for each impression, or rating."""
    from core.registry import Registry
    from core.settings import Settings
    from training.score import scores

    settings, from_ms = Settings.load(), _time_ms(start)
    events, ads = events_in(files, settings.codec()), ads_in(ads_file, task)
    if any(same_file(out, path) for path in (*files, ads_file) if path):
        raise ClickwakeError(f"--out would overwrite the input {out}. Name another file.")
    model = Registry(location or settings.registry, task).load()
    written = write_json_lines(out, scores(events, ads, model, from_ms, settings.rules()))
    place = "" if out == STDOUT else f" to {out}"
    note(f"Wrote {counted(written, 'prediction')} of model {model.version}{place}.")
    if not written:
        note(f"The events hold no {EXAMPLES[task]}{f' from {start} on' if start else ''}.")


@commands.command(rich_help_panel=_PANEL)
def evaluate(
    files: Files,
    location: RegistryOption = None,
    task: TaskOption = "click",
    ads_file: AdsOption = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="TIME", help="Judge from then on. By default, after the training data."
        ),
    ] = None,
    folds: Annotated[
        int | None, typer.Option(metavar="K", help="Cross-validate over K folds of users, training K times.")
    ] = None,
    seed: Seed = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Judge the current model beside simple baselines."""
    from core.recipe import Recipe
    from core.registry import Registry
    from core.settings import Settings

    if start is not None and folds is not None:
        raise ClickwakeError("--from splits by time and --folds by user. Give one of them.")
    if folds is not None and task != "click":
        raise ClickwakeError("--folds is the click model's. Judge the others by time, with --from.")
    settings, from_ms = Settings.load(), _time_ms(start)
    events, ads = events_in(files, settings.codec()), ads_in(ads_file, task)
    registry = Registry(location or settings.registry, task)

    from training.evaluate import cross_validate
    from training.tasks import TASKS

    if folds is None:
        model = registry.load()
        if from_ms is not None and from_ms < model.bundle.summary.through_ms:
            note(f"Model {model.version} was trained on events after {start}. If on these, it is flattered.")
        subject, report = (
            f"Model {model.version}",
            TASKS[task].evaluate(events, ads, settings, model.bundle, from_ms),
        )
    else:
        version = registry.current()
        recipe = Recipe.model_validate(registry.load(version).bundle.recipe) if version else settings.training
        owner = f"Model {version}'s" if version else "The settings'"
        subject, report = (
            f"{owner} recipe, in {folds} folds,",
            cross_validate(events, recipe, folds, seed, note, settings.rules()),
        )
    if as_json:
        write_json_lines(STDOUT, [report])
    else:
        _show(subject, report)


def _show(subject: str, report: "Evaluation") -> None:
    say(f"{subject} on {report.judged()}")
    for title, figures, contenders in report.comparisons():
        rows = []
        for field, name in figures.items():
            values = (getattr(metrics, field) for metrics in contenders.values())
            rows.append([name, *("n/a" if value is None else f"{value:.4f}" for value in values)])
        say("")
        table([title, *contenders], rows)


def _listed(values: dict[str, object]) -> str:
    return ", ".join(
        f"{name} {value:{'.3g' if isinstance(value, float) else ''}}" for name, value in values.items()
    )


def _time_ms(text: str | None) -> int | None:
    from core.times import parse_time

    return None if text is None else parse_time(text)


def _check_writable(location: str) -> None:
    if "://" not in location:
        path = Path(location).expanduser().absolute()
        nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise ClickwakeError(f"Cannot write the registry {location}: {nearest} is not a writable folder.")
