"""See the registry's models, and choose those that serve."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from clickwake.cli.files import RegistryOption, TaskOption
from clickwake.cli.terminal import note, say, table
from core.errors import ClickwakeError
from core.tasks import EXAMPLES, Task, option_for

if TYPE_CHECKING:
    from core.registry import Registry

commands = typer.Typer(help="List the registry's models, or change those that serve.", no_args_is_help=True)

Version = Annotated[int, typer.Argument(help="As `models list` shows it.")]


@commands.command("list")
def list_models(location: RegistryOption = None, task: TaskOption = "click") -> None:
    """Show each model, with its figures on its own validation data."""
    from core.times import format_time

    registry = _open(location, task)
    pointer, rows, figures = registry.pointer(), [], {}
    roles = {pointer.current: "current"}
    if pointer.canary:
        roles[pointer.canary.version] = f"canary, {100 * pointer.canary.share:g}%"
    for version in registry.versions():
        name = f"{version} ({roles[version]})" if version in roles else version
        try:
            summary = registry.load(version).bundle.summary
        except ClickwakeError as error:
            note(str(error))
            rows.append([name, "unreadable"])
            continue
        if registry.refusal(version):
            name = f"{version} (refused)"
        figures, through = summary.figures(), format_time(summary.through_ms // 1000 * 1000)
        rows.append([name, through, f"{summary.examples:,}", *(f"{each:.4f}" for each in figures.values())])
    if rows:
        table(["Model", "Trained through", EXAMPLES[task].capitalize(), *figures], rows)
    else:
        command = f"clickwake train{option_for(task)}"
        say(f"The registry {registry.location} has no model. Make one with `{command}`.")


@commands.command()
def promote(version: Version, location: RegistryOption = None, task: TaskOption = "click") -> None:
    """Make a model current, and end any canary. Running workers switch by themselves."""
    _open(location, task).promote(str(version))
    say(f"Model {version} is now current.")


@commands.command()
def canary(
    version: Version,
    share: Annotated[float, typer.Option(help="The fraction of users, up to 0.5.")] = 0.05,
    location: RegistryOption = None,
) -> None:
    """Try a click model on a stable share of users. The trainer promotes or withdraws it by its results."""
    _open(location, "click").start_canary(str(version), share)
    say(f"Model {version} is on trial with {100 * share:g}% of users.")


@commands.command()
def rollback(location: RegistryOption = None, task: TaskOption = "click") -> None:
    """Withdraw the canary or, if there is none, return to the model that was current before this one."""
    registry = _open(location, task)
    pointer = registry.pointer()
    if pointer.canary:
        registry.withdraw_canary()
        say(f"Canary {pointer.canary.version} is withdrawn. Model {pointer.current} is still current.")
    else:
        say(f"Model {registry.roll_back()} is now current.")


def _open(location: str | None, task: Task) -> "Registry[Any]":
    from core.registry import Registry
    from core.settings import Settings

    return Registry(location or Settings.load().registry, task)
