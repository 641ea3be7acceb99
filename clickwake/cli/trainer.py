"""The periodic trainer."""

from typing import Annotated

import typer

from clickwake.cli.terminal import say

commands = typer.Typer()

REFUSED = 3


@commands.command(rich_help_panel="Roles")
def trainer(
    once: Annotated[
        bool,
        typer.Option("--once", help=f"Run now and end: with code {REFUSED} on a refusal, 1 on a failure."),
    ] = False,
) -> None:
    """Retrain on the archive, promote what passes the gate, and watch live quality."""
    from core import logs, role
    from core.settings import Settings

    settings = Settings.load()

    from training.trainer import role as trainer

    if not once:
        raise typer.Exit(role.serve(trainer.run, settings))
    logs.configure(settings.log_level)
    results = []
    for outcome in trainer.once(settings):
        say(outcome.reason)
        results.append(outcome.result)
    raise typer.Exit(REFUSED if "refused" in results else 0)
