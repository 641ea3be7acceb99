"""The HTTP API."""

from functools import partial
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command(rich_help_panel="Roles")
def api(
    ledger: Annotated[
        bool, typer.Option("--ledger", help="Serve only the calls that need the ledger's key store.")
    ] = False,
) -> None:
    """Serve ranking, the catalogue, privacy requests and the web console. Run one for each core."""
    from clickwake.api.role import run
    from core import role
    from core.settings import Settings

    raise typer.Exit(role.serve(partial(run, ledger_only=ledger), Settings.load()))
