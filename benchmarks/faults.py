"""Kill, freeze and restart every process under load, then compare all that was published with `score`.

The seed fixes the traffic, and the order and overlap of the faults. Where in a batch each falls is chance.
"""

import logging
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import count, islice
from threading import Event as Flag
from typing import Any, NamedTuple

from msgspec.structs import replace
from rich.console import Console
from rich.table import Table

from benchmarks.harness import running_stack
from benchmarks.mishaps import FAULTS, SESSION_TIMEOUT_S, Fault, Rig
from benchmarks.verdict import judge
from benchmarks.waiting import wait_for
from clickwake.local.roles import Worker
from clickwake.local.stack import Stack
from clickwake.simulator import Traffic, simulate
from clickwake.topics import Reader, Sender
from core.errors import ClickwakeError, OutageError
from core.events import Event
from core.settings import Settings
from core.steps import tag
from core.times import DAY_MS

_EVENTS_A_SECOND = 1800
_TICK_S = 0.25
_ROUND_EVENTS, _ROUND_USERS = 50_000, 5_000
# Heavy enough to be trimmed again and again. Past `redis.max_steps` in one replay, scores would differ.
_MOST_EVENTS_A_ROUND = 600
_ONE_REGULAR_IN = 20
_REPEATED_SHARE = 0.01
_STALL_S = 180


class Plan(NamedTuple):
    faults: Sequence[Fault]
    least_events: int
    overlap: float
    """The share of faults that do not wait for the stream to recover from those before."""
    seed: int = 0


FULL = Plan([fault for fault in FAULTS for _ in range(fault.times)], 1_000_000, overlap=0.5)
QUICK = Plan([fault for fault in FAULTS if fault.quick], 10_000, overlap=1)


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is the share of impressions that were predicted, and rightly every time."""
    # It reports each attempt to reach a broker that is down on purpose.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    with running_stack(
        simulate(Traffic(events=10_000)), {"worker.session_timeout_s": str(SESSION_TIMEOUT_S)}
    ) as stack:
        figures = endure(stack, QUICK if quick else FULL)
    if figures["lost"] or figures["wrong"] or figures["worker_crashes"]:
        raise ClickwakeError(f"The stream broke its promises: {figures}")
    return figures


def endure(stack: Stack, plan: Plan) -> dict[str, Any]:
    """Run the plan on a stack that has a model and no worker yet, and print what happened."""
    rng, rig, load = random.Random(plan.seed), Rig(stack), _Load(stack.settings, plan.seed)
    struck, in_flight = Counter[str](), Counter[str]()
    active: dict[object, Future[None]] = {}
    with ThreadPoolExecutor(len(FAULTS)) as pool:
        sending = pool.submit(load.run)
        try:
            # Until something is committed, Redis has nothing to lose.
            wait_for(lambda: rig.watch() or max(0, len(load.sent) - _lag(stack.settings)), 1, 0.5)
            rig.snapshot_redis()
            for fault in rng.sample(plan.faults, len(plan.faults)):
                if rng.random() >= plan.overlap:
                    _heal(active, *active)
                    wait_for(lambda: len(load.sent), plan.least_events * struck.total() / len(plan.faults))
                    _await_progress(rig)
                _heal(active, fault.target)
                busy = _busy_worker(rig, lambda: all(future.done() for future in active.values()))
                active[fault.target] = pool.submit(fault.strike, rig, busy or rig.workers[0])
                struck[fault.name] += 1
                in_flight[fault.name] += busy is not None
            _heal(active, *active)
            wait_for(lambda: len(load.sent), plan.least_events)
        finally:
            load.stop.set()
            sending.result()
    wait_for(lambda: rig.watch() or -_lag(stack.settings), 0, 0.5)
    rig.watch()

    verdict = judge(stack.settings, load.sent)
    table = Table("Fault", "Times", "With a batch in flight")
    for name, times in sorted(struck.items()):
        table.add_row(name, str(times), str(in_flight[name]))
    Console(width=120).print(table)
    print(*rig.crashes, *(f"{lost} was lost" for lost in verdict.lost[:10]), *verdict.wrong[:10], sep="\n")
    return {
        "ratio": max(0, 1 - (len(verdict.lost) + len(verdict.wrong)) / verdict.impressions),
        "faults": struck.total(),
        "faults_in_flight": in_flight.total(),
        "events": len(load.sent),
        "impressions": verdict.impressions,
        "lost": len(verdict.lost),
        "wrong": len(verdict.wrong),
        "repeats": verdict.published - verdict.impressions + len(verdict.lost),
        "worker_crashes": len(rig.crashes),
        "triton_crashes": rig.triton_crashes,
        "capped_scores": rig.total("capped_scores_total"),
        "rebuilt_messages": rig.total("rebuilt_messages_total"),
    }


class _Load:
    """Steady traffic. What an outage holds back is sent as soon as Kafka returns."""

    def __init__(self, settings: Settings, seed: int) -> None:
        self.sent: list[Event] = []
        self.stop = Flag()
        self._settings = settings
        self._events = _traffic(seed)

    def run(self) -> None:
        started = time.monotonic()
        with Sender(self._settings, _STALL_S) as sender:
            while not self.stop.wait(_TICK_S):
                due = int((time.monotonic() - started) * _EVENTS_A_SECOND) - len(self.sent)
                chunk = list(islice(self._events, min(due, _EVENTS_A_SECOND)))
                sender.send(chunk)
                self.sent += chunk


def _traffic(seed: int) -> Iterator[Event]:
    """A day at a time. Most users come for one day, so that last interest records fall among the faults."""
    rng = random.Random(seed)
    for day in count():
        start_ms = Traffic.start_ms + day * DAY_MS
        traffic = Traffic(_ROUND_USERS, _ROUND_EVENTS, days=1, start_ms=start_ms, seed=rng.getrandbits(32))
        events = list(simulate(traffic))
        sizes = Counter(event.user for event in events)
        for event in events:
            if event.user is not None:
                if sizes[event.user] > _MOST_EVENTS_A_ROUND:
                    continue
                if tag(event.user) % _ONE_REGULAR_IN:
                    event = replace(event, user=f"{event.user}-{day}")
            yield from [event] * (1 + (rng.random() < _REPEATED_SHARE))


def _heal(active: dict[object, Future[None]], *targets: object) -> None:
    for target in active.keys() & targets:
        active.pop(target).result()


def _await_progress(rig: Rig) -> None:
    """Wait until a worker has had new outputs confirmed."""
    rig.watch()
    wait_for(lambda: rig.watch() or rig.total("messages_total"), rig.total("messages_total") + 1, 0.2)


def _busy_worker(rig: Rig, calm: Callable[[], bool]) -> Worker | None:
    """A worker with a batch in flight just now. None if another fault has kept them all idle for a second."""
    started = time.monotonic()
    while (waited_s := time.monotonic() - started) < 1 or calm():
        if waited_s > _STALL_S:
            raise ClickwakeError(f"No worker has taken a batch for {_STALL_S} s, with every service up.")
        if waited_s > 1:
            rig.watch()
        for worker in random.sample(workers := rig.workers[:], len(workers)):
            if rig.read(worker).get("batches_in_flight"):
                return worker
        time.sleep(0.01)
    return None


def _lag(settings: Settings) -> float:
    with (
        suppress(OutageError),
        Reader(settings, *settings.topics.events, group=settings.kafka.group) as group,
    ):
        return group.backlog()
    return float("inf")
