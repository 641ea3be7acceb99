"""Twenty minutes of traffic from ever new users, with idle spells, while the worker's memory is sampled."""

import time
from collections.abc import Iterator
from itertools import count, islice
from statistics import median
from typing import Any

import psutil
from msgspec.structs import replace
from rich.console import Console
from rich.table import Table

from benchmarks.harness import running_stack
from benchmarks.waiting import wait_for
from clickwake.simulator import Traffic, simulate
from clickwake.topics import Sender
from core.errors import ClickwakeError
from core.events import Event

_SECONDS, _QUICK_SECONDS = 1200, 20
# Each letter is an equal part of the run: busy, or idle. The longest spell outlasts the liveness limit.
_PLAN = "BBB.BBB.BBB.BBB.BBB.....BBB.BBB.BBB.BBBB"
_PARTS = 5
_TICK_S = 0.1
_EVENTS_A_TICK = 100
_FLAT = 1.05


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is the median RSS in the run's last fifth over that in its second. The first is warm-up."""
    seconds = _QUICK_SECONDS if quick else _SECONDS
    parts: list[list[float]] = [[] for _ in range(_PARTS)]
    events, sent = _newcomers(), 0
    with running_stack(simulate(Traffic(events=20_000))) as stack, Sender(stack.settings) as sender:
        worker = stack.add_worker()
        process = psutil.Process(worker.child.pid)
        started = time.monotonic()
        while (share := (time.monotonic() - started) / seconds) < 1:
            if _PLAN[int(share * len(_PLAN))] == "B":
                sent += sender.send(islice(events, _EVENTS_A_TICK))
            elif worker.get("/live")[0] != 200:
                raise worker.child.failure("was not live during an idle spell")
            stack.check()
            parts[int(share * _PARTS)].append(process.memory_info().rss / 2**20)
            time.sleep(_TICK_S - (time.monotonic() - started) % _TICK_S)
        wait_for(lambda: worker.metric("messages_total"), sent)

    table = Table("From minute", "Median RSS, MiB", "Peak RSS, MiB")
    for number, part in enumerate(parts):
        table.add_row(f"{number * seconds / _PARTS / 60:.1f}", f"{median(part):.1f}", f"{max(part):.1f}")
    Console(width=120).print(table)
    early, late = median(parts[1]), median(parts[-1])
    if late > _FLAT * early:
        raise ClickwakeError(f"The worker's memory is not flat: it grew from {early:.0f} to {late:.0f} MiB.")
    return {
        "ratio": round(late / early, 3),
        "flat": late <= _FLAT * early,
        "seconds": seconds,
        "events": sent,
        "early_rss_mib": round(early, 1),
        "late_rss_mib": round(late, 1),
    }


def _newcomers() -> Iterator[Event]:
    """One simulation after another, each with users of its own."""
    for seed in count():
        for event in simulate(Traffic(users=2_000, events=20_000, seed=seed)):
            yield replace(event, user=event.user and f"{seed}-{event.user}")
