"""The `clickwake` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
from typing import Annotated

import typer

from clickwake.cli import (
    api,
    catalogue,
    events,
    learning,
    ledger,
    local,
    models,
    privacy,
    roles,
    streaming,
    trainer,
)
from clickwake.cli.failures import Explaining

app = typer.Typer(
    cls=Explaining,
    help="Real-time click and campaign-interest prediction.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(local.commands)
app.add_typer(learning.commands)
app.add_typer(models.commands, name="models", rich_help_panel="Models")
app.add_typer(events.commands)
app.add_typer(streaming.commands)
app.add_typer(roles.commands)
app.add_typer(trainer.commands)
app.add_typer(api.commands)
app.add_typer(catalogue.commands, name="catalogue", rich_help_panel="Catalogue")
app.add_typer(privacy.commands, name="privacy", rich_help_panel="Privacy")
app.add_typer(ledger.commands, name="ledger", rich_help_panel="Privacy")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"clickwake {version('clickwake')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # At Python's own threshold, collections take a quarter of the time of imports and of decoding.
    gc.set_threshold(50_000)
    # And the collections at exit would add half a second to a command.
    atexit.register(gc.freeze)
    app(prog_name="clickwake")
