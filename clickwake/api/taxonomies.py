"""Which categories lie under which, in the taxonomy that an OpenRTB `cattax` names."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from clickwake.api.bodies import invalid
from core import files
from core.errors import ClickwakeError
from core.messages import parse_message
from core.records import Record
from core.values import read_id

CONTENT_1 = 1

# In Content Taxonomy 1.0 a code shows its parent: IAB7-45, the highest, is under IAB7.
_CONTENT_1 = {f"IAB{parent}": [f"IAB{parent}-{n}" for n in range(1, 46)] for parent in range(1, 27)}
_COLUMNS = {"uniqueid": "id", "parent": "parent", "parentid": "parent"}


class Taxonomies:
    def __init__(self, paths: Mapping[int, Path]) -> None:
        self._children = {cattax: _read(path) for cattax, path in paths.items()} | {CONTENT_1: _CONTENT_1}

    def categories(self) -> set[str]:
        """Those of every taxonomy."""
        families = (family for children in self._children.values() for family in children.items())
        return {category for parent, children in families for category in (parent, *children)}

    def with_descendants(self, categories: Collection[str], cattax: int) -> frozenset[str]:
        if not categories:
            return frozenset()
        if (children := self._children.get(cattax)) is None:
            raise invalid(
                f"There is no telling which categories lie under those given, as no file is set for cattax "
                f"{cattax}. Add that taxonomy's file to api.taxonomies."
            )
        found, latest = set(categories), set(categories)
        while latest := {child for parent in latest for child in children.get(parent, ())} - found:
            found |= latest
        return frozenset(found)


def _read(path: Path) -> Mapping[str, Sequence[str]]:
    layout = files.Layout(
        lambda line: _link(parse_message(line)),
        _link,
        lambda header: [_COLUMNS.get(re.sub(r"[\s_-]+", "", title.casefold())) for title in header],
        examples="Unique ID and Parent",
        advice="Give api.taxonomies the file as IAB Tech Lab publishes it.",
        least_columns=2,
    )
    children = defaultdict(list)
    for parent, child in files.read([path], layout):
        children[parent].append(child)
    if not children:
        raise ClickwakeError(f"{path}: no category has a parent. {layout.advice}")
    return dict(children)


def _link(row: Record) -> list[tuple[str, str]]:
    return [(read_id(row["parent"]), read_id(row["id"]))] if row.get("parent") and row.get("id") else []
