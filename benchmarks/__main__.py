"""`./run bench [NAME] [--quick]`: print a benchmark's table, then its figures as one line of JSON."""

import argparse
import json
import os
import sys
from importlib import import_module

from core.errors import ClickwakeError

NAMES = (
    "kernel",
    "stream",
    "latency",
    "rank",
    "api",
    "commands",
    "quality",
    "train",
    "gpu",
    "ratings",
    "wording",
    "imbalance",
    "tuning",
    "ledger",
    "ledger-faults",
    "faults",
    "scale",
    "memory",
    "soak",
)

parser = argparse.ArgumentParser(prog="./run bench", description="Measure Clickwake beside its baselines.")
parser.add_argument("name", nargs="?", choices=NAMES, help="without one, all are run in turn")
parser.add_argument("--quick", action="store_true", help="smaller workloads, in under a minute")
options = parser.parse_args()
# Figures are for the defaults, and load must never reach services that someone's settings name.
for variable in [name for name in os.environ if name.startswith("CLICKWAKE_")]:
    if variable not in ("CLICKWAKE_CACHE_DIR", "CLICKWAKE_DATA"):
        del os.environ[variable]
os.environ["CLICKWAKE_CONFIG"] = os.devnull
try:
    for name in [options.name] if options.name else NAMES:
        figures = import_module(f"benchmarks.{name.replace('-', '_')}").run(options.quick)
        print(json.dumps(figures), flush=True)
except ClickwakeError as error:
    sys.exit(f"Error: {error}")
