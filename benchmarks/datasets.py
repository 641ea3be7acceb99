"""The public data sets that benchmarks run on. They are not shipped: `CLICKWAKE_DATA` names their folder.

KuaiRand-Pure is by Kuaishou (Gao et al., CIKM 2022), under CC BY-SA 4.0. The MSNBC.com anonymous web data
is by D. Heckerman (UCI repository), under CC BY 4.0. goodbooks-10k is by Zygmunt Zając, under CC BY-SA 4.0.
"""

import gzip
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from core.errors import ClickwakeError
from core.events import Browse

_DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"
_MSNBC_DAY_MS = 938_476_800_000  # 28 September 1999, when the views were logged
# Spreads the 4.7 million views over that one day.
_MSNBC_GAP_MS = 18


def kuairand_path() -> Path:
    """KuaiRand as Clickwake events, in gzipped JSON Lines."""
    return _find("kuairand/events.jsonl.gz")


def goodbooks_path() -> Path:
    """Some of goodbooks-10k's users as rating events. Their order is real, and their times are made up."""
    return _find("goodbooks/ratings.csv.gz")


def msnbc_events() -> Iterator[Browse]:
    """MSNBC's page views, user after user. Their order is real; their times are made up, and increase."""
    return _views(_find("msnbc/msnbc990928.seq.gz"))


def _views(path: Path) -> Iterator[Browse]:
    with gzip.open(path, "rt") as file:
        lines = (line.split() for line in file if line.strip() and not line.startswith("%"))
        categories = {str(number): (name,) for number, name in enumerate(next(lines), start=1)}
        views = itertools.count()
        for user, pages in enumerate(lines):
            for page, view in zip(pages, views, strict=False):
                ts = _MSNBC_DAY_MS + view * _MSNBC_GAP_MS
                yield Browse(id=f"b{view}", user=f"u{user}", ts=ts, categories=categories[page])


def _find(name: str) -> Path:
    path = Path(os.environ.get("CLICKWAKE_DATA", _DEFAULT_FOLDER)) / name
    if not path.is_file():
        raise ClickwakeError(
            f"There is no data set at {path}. Set CLICKWAKE_DATA to the folder holding {name}."
        )
    return path
