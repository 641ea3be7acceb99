"""A backlog of KuaiRand, Kafka to Kafka, beside the plain form of the same job.

The log's earlier events first fill the histories. Its last ones are then timed, counting the CPU of the
consumer, Redis and Triton. Afterwards every prediction for the whole log is compared with `score`'s.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import redis
from rich.console import Console
from rich.table import Table

from benchmarks import plain_agent
from benchmarks.datasets import kuairand_path
from benchmarks.harness import Drain, drain, feed, running_stack
from benchmarks.verdict import TOLERANCE, judge, read
from benchmarks.waiting import wait_for
from clickwake.local import Child
from clickwake.local.stack import Stack, isolated
from clickwake.topics import Sender
from core.codec import Codec
from core.errors import ClickwakeError
from core.events import Event
from core.files import read_events
from core.kafka import ensure_topics
from core.predictions import ClickPrediction
from core.settings import variables
from core.steps import tag

_TIMED, _TIMED_PLAIN = 150_000, 8_000
_QUICK_ONE_USER_IN = 5
_LEARNED = 20_000
_WARM_UP = 200


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is our events per CPU-second over the plain form's."""
    share = _QUICK_ONE_USER_IN if quick else 1
    events = [e for e in read_events([kuairand_path()], Codec()) if tag(e.user or "") % share == 0]
    earlier, timed = events[: -_TIMED // share], events[-_TIMED // share :]
    with running_stack(earlier[-_LEARNED:]) as stack:
        worker = stack.add_worker()
        feed(stack, worker, earlier)
        ours = drain(stack, stack.settings, worker.child, timed, lambda: worker.metric("messages_total"))
        worker.child.stop()
        verdict = judge(stack.settings, events)
        if verdict.lost or verdict.wrong:
            raise ClickwakeError(f"The stream differs from `score`: {verdict.lost[:3]} {verdict.wrong[:3]}")
        plain = _plain(stack, earlier, timed[: _TIMED_PLAIN // share])
    _show({"Clickwake": ours, "Plain Faust": plain})
    print(f"All {verdict.impressions:,} impressions of {len(events):,} events were scored as `score` does.")
    return {
        "ratio": round(ours.per_cpu_second / plain.per_cpu_second, 1),
        "events_per_cpu_second": round(ours.per_cpu_second),
        "plain_events_per_cpu_second": round(plain.per_cpu_second),
        "impressions_checked": verdict.impressions,
    }


def _plain(stack: Stack, earlier: Sequence[Event], timed: Sequence[Event]) -> Drain:
    overrides = stack.overrides | isolated("plain")
    settings = stack.settings.replace(overrides)
    ensure_topics(settings)
    env = variables(overrides) | {"PYTHONPATH": str(Path(__file__).parents[1])}
    argv = [sys.executable, "-m", plain_agent.__name__]
    with (
        redis.Redis.from_url(stack.services["redis.url"].address) as client,
        Child("The plain agent", argv, stack.folder / "plain.log", env, cwd=stack.folder) as agent,
    ):

        def done() -> int:
            if not agent.running:
                raise agent.failure("ended")
            return int(client.get(plain_agent.DONE) or 0)

        users = {event.user for event in timed}
        plain_agent.preload(client, (event for event in earlier if event.user in users))
        with Sender(settings) as sender:
            sender.send(timed[:_WARM_UP])
        wait_for(done, _WARM_UP)
        result = drain(stack, settings, agent, timed[_WARM_UP:], done)
        agent.kill()
    ours = {
        click.impression: click
        for _, click in read(stack.settings, stack.settings.topics.clicks, ClickPrediction)
        if click
    }
    for _, click in read(settings, settings.topics.clicks, ClickPrediction):
        assert click is not None
        if abs(click.p_click - ours[click.impression].p_click) > TOLERANCE:
            raise ClickwakeError(f"The plain form gave {click}, not {ours[click.impression]}.")
    return result


def _show(drains: dict[str, Drain]) -> None:
    processes = ("consumer", "redis", "triton")
    table = Table("Form", "Events", "Events/CPU-s", "Events/s", *(f"{name.title()} µs" for name in processes))
    for form, result in drains.items():
        costs = (f"{1e6 * result.cpu_seconds.get(name, 0) / result.events:,.1f}" for name in processes)
        rates = f"{result.per_cpu_second:,.0f}", f"{result.events / result.seconds:,.0f}"
        table.add_row(form, f"{result.events:,}", *rates, *costs)
    Console(width=120).print(table)
