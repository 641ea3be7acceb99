"""Backlogs from Kafka to Kafka, beside the same job on Bytewax and on Quix Streams.

A log's earlier events first fill the histories. Its last ones are then timed, counting the CPU of the
consumer, Redis and Triton. Afterwards all that each form has published is compared with `score`'s output.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any

from redis import Redis
from rich.console import Console
from rich.table import Column, Table

from benchmarks import workloads
from benchmarks.apart import STREAMING, install_apart
from benchmarks.harness import Drain, drain, feed, rival, running_stack
from benchmarks.rival_job import GRAPHS, Memory, kept_steps
from benchmarks.rivals import FRAMEWORKS
from benchmarks.verdict import Expected, compare, expect
from benchmarks.waiting import wait_for
from clickwake.local.stack import Stack
from clickwake.topics import Sender
from core.errors import ClickwakeError
from core.events import Event, Impression
from core.settings import Settings

_TIMED, _LEARNED, _WARM_UP = 150_000, 10_000, 500
_QUICK_ONE_USER_IN = 10
_OURS = "Clickwake"
_PROCESSES = ("consumer", "redis", "triton")


class _Rival:
    """It is frozen between its turns, as its idle polling would disturb the others'."""

    def __init__(self, stack: Stack, framework: str, graph: str) -> None:
        self.name, self._stack = f"{framework}, {graph}", stack
        self.settings, self.child = rival(stack, framework, graph)
        self._memory = Memory(self.settings)

    def time(self, histories: dict[str, bytes], events: Sequence[Event]) -> Drain:
        rest = iter(histories.items())
        while some := dict(islice(rest, 4096)):
            self._memory.swap(some)
        warm = self._done() + _WARM_UP
        with Sender(self.settings) as sender:
            sender.send(events[:_WARM_UP])
        self.child.thaw()
        wait_for(self._done, warm)
        result = drain(self._stack, self.settings, self.child, events[_WARM_UP:], self._done)
        self.child.freeze()
        # Triton has no part in this.
        return result._replace(cpu_seconds=result.cpu_seconds | {"triton": 0})

    def _done(self) -> int:
        if not self.child.running:
            raise self.child.failure("ended")
        return self._memory.done()


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is our events per CPU-second over the faster framework's, with one LSTM per member.

    `ratio_shared` is the same with the graph that shares steps. Each is the worst of the workloads.
    """
    install_apart(*STREAMING)
    share = _QUICK_ONE_USER_IN if quick else 1
    logs = workloads.logs(share)
    # One model and one process of each kind serve all the logs, whose users must therefore differ.
    for name, log in logs.items():
        for event in log:
            event.user = event.user and name[0] + event.user
    learned = chain.from_iterable(log[-_LEARNED:] for log in logs.values())
    with running_stack(learned) as stack, ExitStack() as running:
        # A snapshot of a million users would be charged to whichever form was being timed.
        running.enter_context(Redis.from_url(stack.services["redis.url"].address)).config_set("save", "")
        rivals = [_Rival(stack, host, graph) for graph in GRAPHS for host in FRAMEWORKS]
        for each in rivals:
            running.callback(each.child.start().kill)
        worker = stack.add_worker()
        results: dict[str, dict[str, Drain]] = {}
        for name, log in logs.items():
            earlier, last = log[: -_TIMED // share - _WARM_UP], log[-_TIMED // share - _WARM_UP :]
            feed(stack, worker, chain(earlier, last[:_WARM_UP]))
            users = {event.user for event in last}
            histories = kept_steps(event for event in earlier if event.user in users)
            results[name] = {each.name: each.time(histories, last) for each in rivals}
            results[name][_OURS] = drain(
                stack, stack.settings, worker.child, last[_WARM_UP:], lambda: worker.metric("messages_total")
            )
        worker.child.stop()
        expected = expect(stack.settings, list(chain.from_iterable(logs.values())))
        _check(_OURS, stack.settings, expected)
        sent = [event for log in logs.values() for event in log[-_TIMED // share - _WARM_UP :]]
        clicks = {event.id: expected.clicks[event.id] for event in sent if isinstance(event, Impression)}
        interests = {event.user: expected.interests[event.user] for event in sent if event.user}
        for each in rivals:
            _check(each.name, each.settings, Expected(clicks, interests))
    _show(results)
    print(f"All {len(expected.clicks):,} impressions, and every rival's, were scored as `score` does.")
    leads = {graph: {name: _lead(own, graph) for name, own in results.items()} for graph in GRAPHS}
    return {
        "ratio": min(leads["per member"].values()),
        "ratio_shared": min(leads["shared"].values()),
        "leads": leads,
        "events_per_cpu_second": {
            name: {form: round(result.per_cpu_second) for form, result in own.items()}
            for name, own in results.items()
        },
        "impressions_checked": len(expected.clicks),
    }


def _check(form: str, settings: Settings, expected: Expected) -> None:
    verdict = compare(settings, expected, rival=form != _OURS)
    if verdict.lost or verdict.wrong:
        raise ClickwakeError(f"{form} differs from `score`: {verdict.lost[:3]} {verdict.wrong[:3]}")


def _lead(drains: dict[str, Drain], graph: str) -> float:
    fastest = max(result.per_cpu_second for form, result in drains.items() if form.endswith(graph))
    return round(drains[_OURS].per_cpu_second / fastest, 2)


def _show(results: dict[str, dict[str, Drain]]) -> None:
    figures = ("Events/CPU-s", "Events/s", *(f"{name.title()} µs" for name in _PROCESSES), "Our lead")
    table = Table("Log", "Form", *(Column(header, justify="right") for header in figures))
    for name, drains in results.items():
        for form, result in drains.items():
            costs = (f"{1e6 * result.cpu_seconds.get(own, 0) / result.events:.1f}" for own in _PROCESSES)
            rates = f"{result.per_cpu_second:,.0f}", f"{result.events / result.seconds:,.0f}"
            lead = drains[_OURS].per_cpu_second / result.per_cpu_second
            table.add_row(name, form, *rates, *costs, "" if form == _OURS else f"{lead:.2f}")
        table.add_section()
    Console(width=120).print(table)
