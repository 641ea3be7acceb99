"""Make events, and describe them."""

import json
from itertools import combinations
from pathlib import Path
from typing import Annotated

import typer

from clickwake.cli.files import STDOUT, replacing, same_file, write_json_lines
from clickwake.cli.terminal import counted, note
from core.errors import ClickwakeError

commands = typer.Typer()
PANEL = "Events"


@commands.command(rich_help_panel=PANEL)
def simulate(
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Its name tells the format; - is standard output.")
    ] = STDOUT,
    events: Annotated[int, typer.Option(help="About how many.")] = 100_000,
    users: int = 2_000,
    campaigns: int = 20,
    ads_per_campaign: int = 5,
    click_rate: Annotated[float, typer.Option(help="The mean true probability of a click.")] = 0.03,
    days: float = 7,
    start: Annotated[str, typer.Option(metavar="TIME")] = "2026-01-01",
    seed: int = 0,
    shift_day: Annotated[
        float | None, typer.Option(metavar="DAY", help="When the users' interests shift, if ever.")
    ] = None,
    keyword_share: Annotated[
        float,
        typer.Option(help="The share of impressions that show keywords. Above 0 there are queries too."),
    ] = 0,
    ratings: Annotated[int, typer.Option(help="At most how many, besides the events.")] = 0,
    ads: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the ads, as JSON Lines.")
    ] = None,
    products: Annotated[Path | None, typer.Option(metavar="FILE", help="And the products.")] = None,
    truth: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write each impression's true probability.")
    ] = None,
) -> None:
    """Make seeded traffic, in time order."""
    from clickwake.simulator import Traffic, simulate
    from core.files import write_events
    from core.times import parse_time

    given = {"--products": products, "--ads": ads, "--truth": truth, "--out": out}
    for (option, path), (other, other_path) in combinations(given.items(), 2):
        if path and other_path and same_file(path, other_path):
            raise ClickwakeError(f"{option} and {other} name the same place. Give each a file of its own.")
    simulation = simulate(
        Traffic(
            users=users,
            events=events,
            campaigns=campaigns,
            ads_per_campaign=ads_per_campaign,
            click_rate=click_rate,
            days=days,
            start_ms=parse_time(start),
            seed=seed,
            shift_day=shift_day,
            keyword_share=keyword_share,
            ratings=ratings,
        )
    )
    if ads is not None:
        write_json_lines(ads, simulation.ads)
    if products is not None:
        write_json_lines(products, simulation.products)
    if out == STDOUT:
        write_json_lines(out, simulation)
    else:
        with replacing(out) as draft:
            write_events(draft, simulation)
        note(f"Wrote {counted(len(simulation), 'event')} to {out}.")
    if truth is not None:
        write_json_lines(truth, ({"impression": name, "p_click": p} for name, p in simulation.truth.items()))


@commands.command(rich_help_panel=PANEL)
def schema() -> None:
    """Print the events' JSON Schema."""
    from core.schema import json_schema

    print(json.dumps(json_schema(), indent=2), flush=True)
