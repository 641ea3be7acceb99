"""What `clickwake evaluate` shows, for any task."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol


class Comparison(NamedTuple):
    """A table with a row for each figure and a column for each contender."""

    title: str
    figures: Mapping[str, str]
    """Titles, by the field that each contender has."""
    contenders: Mapping[str, object]


class Evaluation(Protocol):
    """A Struct, which `--json` prints as it is."""

    def judged(self) -> str:
        """Such as "1,200 ratings"."""

    def comparisons(self) -> Sequence[Comparison]: ...
