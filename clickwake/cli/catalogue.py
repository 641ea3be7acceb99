"""Manage the ads and products on offer, and see how their clicks went."""

from collections.abc import Iterator
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clickwake.cli.files import STDOUT, write_json_lines
from clickwake.cli.terminal import counted, say, table
from core.errors import ClickwakeError

if TYPE_CHECKING:
    from core.catalogue import Catalogue

commands = typer.Typer(help="Manage the ads and products on offer.", no_args_is_help=True)


class Kind(StrEnum):
    ads = "ads"
    products = "products"


Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="CSV, JSON Lines or Parquet, gzipped or not.")
]
Campaign = Annotated[str | None, typer.Option(help="Only this campaign.")]


@commands.command()
def import_ads(files: Files) -> None:
    """Add ads, or replace those with the same id. One bad row, and none is imported."""
    from core.catalogue import read_ads

    with _catalogue() as catalogue:
        catalogue.ads.put(ads := read_ads(files))
        say(f"Imported {counted(len(ads), 'ad')}. The catalogue has {catalogue.ads.count():,}.")


@commands.command()
def import_products(files: Files) -> None:
    """Add products, or replace those with the same id. One bad row, and none is imported."""
    from core.catalogue import read_products

    with _catalogue() as catalogue:
        catalogue.products.put(products := read_products(files))
        say(
            f"Imported {counted(len(products), 'product')}. The catalogue has {catalogue.products.count():,}."
        )


@commands.command("list")
def list_(
    kind: Kind,
    campaign: Campaign = None,
    search: Annotated[str | None, typer.Option(metavar="WORDS", help="Only those with all of them.")] = None,
) -> None:
    """Print ads or products as JSON Lines, which can be imported again."""
    from core.catalogue import MAX_PAGE

    def pages() -> Iterator[Any]:
        after: str | None = ""
        while after is not None:
            page = getattr(catalogue, kind).page(after, MAX_PAGE, campaign=campaign, search=search)
            yield from page.items
            after = page.next

    if kind is Kind.products and campaign is not None:
        raise ClickwakeError("Products have no campaign. Leave out --campaign.")
    with _catalogue() as catalogue:
        write_json_lines(STDOUT, pages())


@commands.command()
def delete(kind: Kind, ids: Annotated[list[str], typer.Argument(metavar="ID...")]) -> None:
    """Delete ads or products. Their clicks and ratings stay."""
    with _catalogue() as catalogue:
        deleted = getattr(catalogue, kind).delete(ids)
    if missing := len(set(ids)) - deleted:
        raise ClickwakeError(f"Deleted {deleted:,}, and did not find {missing:,}. Ids are case-sensitive.")
    say(f"Deleted {counted(deleted, kind.removesuffix('s'))}.")


@commands.command()
def dwell(
    campaign: Campaign = None,
    since: Annotated[str | None, typer.Option("--from", metavar="DAY", help="The first, in UTC.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DAY", help="The day after the last.")] = None,
) -> None:
    """Count each campaign's impressions by what became of them."""
    from core.events import MAX_TS
    from core.times import parse_time

    span_ms = parse_time(since) if since else 0, parse_time(until) if until else MAX_TS
    with _catalogue() as catalogue:
        campaigns = catalogue.activity.dwell(campaign, *span_ms)
    if not campaigns:
        say("No such impressions are recorded. `clickwake archiver` records them when mysql.url is set.")
        return
    classes = ("uninterested", "converted", "accidental", "browsed", "unknown")
    table(
        ["Campaign", *map(str.capitalize, classes), "Mean dwell"],
        (
            [
                each.campaign,
                *(f"{getattr(each, name):,}" for name in classes),
                "" if each.mean_dwell_ms is None else f"{each.mean_dwell_ms / 1000:.1f} s",
            ]
            for each in campaigns
        ),
    )


@commands.command()
def migrate() -> None:
    """Make the catalogue's tables, or bring them up to date. Any role that may does so by itself."""
    from core.catalogue.schema import SCHEMA
    from core.mysql import Database
    from core.settings import Settings

    with closing(Database(Settings.load().mysql)) as database:
        SCHEMA.migrate(database)
    say("The catalogue's tables are up to date.")


def _catalogue() -> "Catalogue":
    from core.catalogue import Catalogue
    from core.settings import Settings

    return Catalogue(Settings.load())
