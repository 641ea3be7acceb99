"""The long-running roles."""

import typer

commands = typer.Typer()
_PANEL = "Roles"


@commands.command(rich_help_panel=_PANEL)
def worker() -> None:
    """Turn events into predictions. Run as many as there are partitions."""
    from core import role
    from core.settings import Settings
    from stream import worker

    raise typer.Exit(role.serve(worker.run, Settings.load()))


@commands.command(rich_help_panel=_PANEL)
def loader() -> None:
    """Keep the registry's current model loaded in one Triton server."""
    from core import role
    from core.settings import Settings
    from stream.triton import loader

    raise typer.Exit(role.serve(loader.run, Settings.load()))


@commands.command(rich_help_panel=_PANEL)
def archiver() -> None:
    """Keep events as Parquet, and clicks and ratings in MySQL if it is set. One writes; others stand by."""
    from core import role
    from core.settings import Settings
    from stream import archiver

    raise typer.Exit(role.serve(archiver.run, Settings.load()))


@commands.command(rich_help_panel=_PANEL)
def tuner() -> None:
    """Search for the trainer's next click recipe, then end. Those started on one day share the search."""
    from core import logs
    from core.settings import Settings

    settings = Settings.load()
    logs.configure(settings.log_level)

    from clickwake.tuner import search

    search(settings)
