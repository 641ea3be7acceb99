"""The most memory that `clickwake train` takes, on an archive of ten million events."""

import os
import secrets
import subprocess
import sys
import tempfile
from typing import Any, NamedTuple

from benchmarks.quality_setup import show
from clickwake.simulator import Traffic, simulate
from core.archive import write_archive
from core.errors import ClickwakeError
from core.registry import Registry
from core.settings import Settings, variables

_EVENTS, _QUICK_EVENTS = 10_000_000, 200_000
_EVENTS_A_USER = 50
_LIMIT_BYTES = 4 * 10**9
# Each epoch frees what it took, so later ones would only add time.
_ONE_EPOCH = {"training.epochs": "1"}
# On Linux a child's peak starts at its parent's, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_maxrss * (1 if sys.platform == "darwin" else 1024), used.ru_utime + used.ru_stime)
sys.exit(code)
"""


class Training(NamedTuple):
    events: int
    impressions: int
    peak_gb: float
    cpu_s: float


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is 4 GB over the peak resident memory. A quick run has a fiftieth of the events."""
    with tempfile.TemporaryDirectory(prefix="clickwake-bench-") as folder:
        archive, registry = f"{folder}/archive", f"{folder}/registry"
        own = {"archive.location": archive, "registry": registry, "privacy.secret": secrets.token_hex(32)}
        events = _fill(Settings.model_construct().replace(own), _QUICK_EVENTS if quick else _EVENTS)
        measured = subprocess.run(
            [sys.executable, "-c", _MEASURE, sys.executable, "-m", "clickwake", "train", archive],
            env=os.environ | variables(own | _ONE_EPOCH),
            stdout=subprocess.PIPE,
        )
        if measured.returncode:
            raise ClickwakeError("Training failed, or was killed for want of memory. Its output is above.")
        impressions = Registry(registry).load().bundle.summary.examples
    peak_bytes, cpu_s = map(float, measured.stdout.split())
    (figures,) = show("Training on an archive", [Training(events, impressions, peak_bytes / 1e9, cpu_s)])
    return {"ratio": round(_LIMIT_BYTES / peak_bytes, 2), **figures}


def _fill(settings: Settings, events: int) -> int:
    simulation = simulate(Traffic(users=events // _EVENTS_A_USER, events=events))
    write_archive(settings, simulation)
    return len(simulation)
