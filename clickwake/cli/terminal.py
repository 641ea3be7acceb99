"""What commands print. Results go to standard output, and everything else to standard error.

Ids, file names and messages come from users, so nothing here reads markup or lets an escape through.
"""

import json
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def printable(text: str) -> str:
    """With every control or invisible character as a JSON escape, so that compact JSON stays valid."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in text)


def say(text: str) -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr, flush=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column is aligned left, and the figures right."""
    first, *rest = headings
    columns = (Column(heading, justify="right", overflow="fold") for heading in rest)
    grid = Table(first, *columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(grid)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
