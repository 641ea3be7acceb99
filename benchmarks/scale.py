"""What a million users take in Redis, and what an event costs with ten times the users or the backlog."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import aclosing, contextmanager
from itertools import islice
from statistics import mean
from typing import Any, NamedTuple

import psutil
from redis import Redis
from rich.console import Console
from rich.table import Table

from benchmarks.datasets import msnbc_events
from benchmarks.harness import Drain, drain, feed, running_stack
from benchmarks.workloads import interleaved
from clickwake.local import Child
from clickwake.local.roles import Worker
from clickwake.local.stack import Stack, isolated
from clickwake.simulator import Traffic, simulate
from core.events import Event
from core.kafka import ensure_topics
from core.privacy import Pseudonyms
from stream.state import Store

_USERS, _BACKLOG = 5_000, 50_000
_QUICK_SHARE = 10
_QUICK_VIEWS = 50_000
_LENGTHS = (1, 2, 4, 8, 16, 32, 64)
_USERS_A_LENGTH = 200
_PROCESSES = ("consumer", "redis", "triton")


class Cost(NamedTuple):
    users: int
    drain: Drain
    worker_rss_mib: float
    triton_rss_mib: float


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is the base size's CPU per event over the dearer of the two larger sizes'."""
    users, backlog = (size // (_QUICK_SHARE if quick else 1) for size in (_USERS, _BACKLOG))
    # A backlog is built behind a paused worker, which must keep its place meanwhile.
    with running_stack(simulate(Traffic(events=20_000)), {"worker.session_timeout_s": "30"}) as stack:
        with _fresh_worker(stack, "base") as worker:
            (base,) = _costs(stack, worker, users, earlier=backlog, backlogs=[backlog])
        with _fresh_worker(stack, "large") as worker:
            # Users have as many events each as before, so their histories are no shorter.
            long, wide = _costs(stack, worker, 10 * users, 9 * backlog, [10 * backlog, backlog])
        _show({"Base": base, "10 times the users": wide, "And 10 times the backlog": long})
        with _fresh_worker(stack, "cw") as worker:
            memory = _memory(stack, worker, _QUICK_VIEWS if quick else None)
    growths = [base.drain.per_cpu_second / cost.drain.per_cpu_second for cost in (wide, long)]
    return {
        "ratio": round(1 / max(growths), 3),
        "cpu_growth_with_users": round(growths[0] - 1, 3),
        "cpu_growth_with_backlog": round(growths[1] - 1, 3),
        "worker_peak_rss_mib": [round(cost.worker_rss_mib) for cost in (base, wide, long)],
        **memory,
    }


@contextmanager
def _fresh_worker(stack: Stack, name: str) -> Iterator[Worker]:
    stack.overrides |= isolated(name)
    stack.settings = stack.settings.replace(stack.overrides)
    ensure_topics(stack.settings)
    worker = stack.add_worker()
    yield worker
    worker.child.stop()
    stack.workers.remove(worker)


def _costs(stack: Stack, worker: Worker, users: int, earlier: int, backlogs: Sequence[int]) -> list[Cost]:
    events: Iterator[Event] = iter(simulate(Traffic(users=users, events=earlier + sum(backlogs))))
    feed(stack, worker, islice(events, earlier))
    return [_cost(stack, worker, users, list(islice(events, size))) for size in backlogs]


def _cost(stack: Stack, worker: Worker, users: int, events: Sequence[Event]) -> Cost:
    samples = []

    def done() -> float:
        samples.append(_rss_mib(worker.child))
        return worker.metric("messages_total")

    result = drain(stack, stack.settings, worker.child, events, done)
    triton = stack.services.get("triton.url")
    return Cost(users, result, max(samples), _rss_mib(triton.child) if triton else 0)


def _rss_mib(child: Child) -> float:
    leader = psutil.Process(child.pid)
    return float(sum(p.memory_info().rss for p in (leader, *leader.children(recursive=True))) / 2**20)


def _memory(stack: Stack, worker: Worker, most_views: int | None) -> dict[str, Any]:
    views = list(islice(msnbc_events(), most_views))
    lengths = Counter(view.user for view in views)
    with Redis.from_url(stack.services["redis.url"].address) as client:
        client.flushall()
        before = client.info("memory")["used_memory"]
        feed(stack, worker, interleaved(views))
        worker.child.stop()
        after = client.info("memory")
        table = Table("Views", "Redis bytes a user")
        for length in _LENGTHS:
            users = islice((user for user, own in lengths.items() if own == length), _USERS_A_LENGTH)
            if keys := asyncio.run(_keys(stack, list(users))):
                table.add_row(str(length), f"{mean(client.memory_usage(key) or 0 for key in keys):,.0f}")
    Console(width=120).print(table)
    return {
        "msnbc_users": len(lengths),
        "redis_gib_a_million_users": round((after["used_memory"] - before) / len(lengths) * 1e6 / 2**30, 3),
        "redis_rss_gib": round(after["used_memory_rss"] / 2**30, 3),
    }


async def _keys(stack: Stack, users: Sequence[str]) -> list[bytes]:
    async with aclosing(Store(stack.settings.redis)) as store:
        return list(map(store.key, map(Pseudonyms(stack.settings.privacy).of, users)))


def _show(costs: dict[str, Cost]) -> None:
    table = Table(
        "Size", "Users", "Backlog", "Worker µs", "Redis µs", "Triton µs", "Worker peak MiB", "Triton MiB"
    )
    for name, (users, result, worker_mib, triton_mib) in costs.items():
        each = (f"{1e6 * result.cpu_seconds.get(process, 0) / result.events:.1f}" for process in _PROCESSES)
        table.add_row(
            name, f"{users:,}", f"{result.events:,}", *each, f"{worker_mib:.0f}", f"{triton_mib:.0f}"
        )
    Console(width=120).print(table)
