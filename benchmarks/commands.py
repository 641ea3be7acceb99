"""Commands as processes, on next to nothing, at their usual size, and at ten times that.

`ratio` is the worst job's CPU time an item at the usual size, over the same at ten times. Start-up is in
both, so it is above 1 unless work grows faster than the input. The stores grow from one size to the next.
"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Column, Table

from benchmarks.deployment import await_archiver, cpu_seconds, deployment, grow_ledger, processes, settle
from benchmarks.growth import FACTOR, Cost, Growth, figures
from clickwake.local import Child
from clickwake.local.stack import Stack
from clickwake.simulator import Simulation, Traffic, simulate
from core.files import write_events
from core.recipe import Recipe
from core.registry import Registry
from core.settings import variables
from core.times import DAY_MS, now_ms
from training.train import train

_FEW, _EVENTS_A_USER, _EVENTS_A_RECORD = 100, 50, 2
_ITEMS = {
    "score": "events",
    "send": "events",
    "archiver": "events",
    "ledger audit": "records",
    "privacy erase": "events held",
}


def run(quick: bool) -> dict[str, Any]:
    sizes = (5_000, 5_000 * FACTOR) if quick else (_FEW, 100_000, 100_000 * FACTOR)
    with deployment(_publish_model) as stack:
        start_up = min((_timed(stack, 1, ["--help"]) for _ in range(3)), key=lambda cost: cost.wall_s)
        *few, usual, tenfold = (_costs(stack, size, day) for day, size in enumerate(sizes))
    growths = [Growth(job, item, usual[job], tenfold[job]) for job, item in _ITEMS.items()]
    least = {"--help": start_up} | dict(*few)
    Console(width=120).print(_table(least, growths))
    return figures(growths) | {"start_up_s": {job: round(cost.wall_s, 2) for job, cost in least.items()}}


def _publish_model(location: str) -> None:
    Registry(location).publish(train(_traffic(10_000, 0), Recipe(epochs=1)))


def _traffic(events: int, day: int) -> Simulation:
    start_ms = now_ms() - (4 - day) * DAY_MS
    return simulate(Traffic(users=events // _EVENTS_A_USER, events=events, days=1, start_ms=start_ms))


def _costs(stack: Stack, size: int, day: int) -> dict[str, Cost]:
    log, simulation, roles = stack.folder / "events.jsonl", _traffic(size, day), processes(stack)
    write_events(log, simulation)
    events, records = len(simulation), size // _EVENTS_A_RECORD
    roles["archiver"].stop()
    roles["worker"].freeze()
    costs = {
        "score": _timed(stack, events, ["score", log, "--out", stack.folder / "scores.jsonl"]),
        "send": _timed(stack, events, ["send", log]),
        "archiver": _archived(stack, events),
    }
    roles["worker"].thaw()
    settle(stack)
    grow_ledger(stack, records)
    costs["ledger audit"] = _timed(stack, records, ["ledger", "audit"], "mysql")
    user = next(event.user for event in simulation if event.user)
    erasers = "worker", "ledger", "archiver", "mysql"
    costs["privacy erase"] = _timed(stack, events, ["privacy", "erase", user], *erasers)
    return costs


def _timed(stack: Stack, items: int, args: Sequence[str | Path], *helpers: str) -> Cost:
    """The CPU time of the processes that `helpers` names counts too."""
    argv = [sys.executable, "-P", "-m", "clickwake", *args]
    command = Child(f"clickwake {args[0]}", argv, stack.folder / "command.log", variables(stack.overrides))
    before_s = cpu_seconds(stack, *helpers)
    with command:
        started_s = time.perf_counter()
        if command.wait():
            raise command.failure(f"ended with code {command.exit_code}")
        wall_s = time.perf_counter() - started_s
    return Cost(items, wall_s, command.cpu_seconds() + cpu_seconds(stack, *helpers) - before_s)


def _archived(stack: Stack, events: int) -> Cost:
    """From its start, until the archive and the catalogue hold the backlog."""
    before_s, started_s = cpu_seconds(stack, "mysql"), time.perf_counter()
    processes(stack)["archiver"].start()
    await_archiver(stack)
    return Cost(events, time.perf_counter() - started_s, cpu_seconds(stack, "archiver", "mysql") - before_s)


def _table(least: dict[str, Cost], growths: list[Growth]) -> Table:
    def seconds(cost: Cost | None) -> str:
        return f"{cost.wall_s:.2f} / {cost.cpu_s:.2f}" if cost else ""

    headers = ("Next to none", "Usual size", "Usual", "Ten times", "CPU µs an item", "Ratio")
    columns = (Column(header, justify="right") for header in headers)
    caption = "Ratio: CPU time an item at the usual size, over the same at ten times"
    table = Table("clickwake", *columns, title="Wall / CPU seconds", caption=caption)
    table.add_row("--help", seconds(least["--help"]))
    for growth in growths:
        job, item, usual, tenfold = growth
        sized = f"{usual.items:,} {item}", seconds(usual), seconds(tenfold)
        each = f"{1e6 * tenfold.cpu_s / tenfold.items:.1f}"
        table.add_row(job, seconds(least.get(job)), *sized, each, f"{growth.ratio:.2f}")
    return table
