"""From an impression's scheduled send to its prediction's arrival, beside a bare echo on the same broker.

KuaiRand's earlier events fill the histories, and its last ones are sent at a steady rate. The worker and
an echo on each of two clients take turns with the same events. A late send counts against whichever
is being timed.
"""

import gc
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from statistics import median
from typing import Any, NamedTuple

import msgspec
import numpy as np
from rich.console import Console
from rich.table import Column, Table

from benchmarks import rivals
from benchmarks.apart import STREAMING, install_apart
from benchmarks.harness import feed, rival, running_stack
from benchmarks.workloads import kuairand
from core.codec import encode
from core.errors import ClickwakeError
from core.events import Event, Impression
from core.settings import Settings

_RATES, _JUDGED_RATE = (1_000, 5_000, 10_000), 5_000
_RUNS, _RUN_S, _SETTLING_S = 5, 2.5, 0.5
_QUICK_ONE_USER_IN, _QUICK_RUNS, _QUICK_RUN_S = 5, 1, 1.5
_LEARNED = 20_000
_OURS = "Clickwake"
_TICK_S = 0.001
_LOST_AFTER_S = 60


class Delay(NamedTuple):
    median_ms: float
    p99_ms: float


class _Answer(msgspec.Struct):
    """A prediction, or an echoed event."""

    type: str = "prediction"
    id: str = ""
    impression: str = ""


class _Probe:
    """Sends to one form's input and listens to its click topic, on librdkafka, which takes the least CPU."""

    def __init__(self, settings: Settings) -> None:
        self._topic = settings.topics.events[0]
        self._producer = rivals.producer(settings, linger_ms=0)
        self._consumer = rivals.consumer(settings, settings.topics.clicks)

    def time(self, events: Sequence[Event], rate: int) -> Delay:
        """Of the impressions after the first moments, leaving out repeats."""
        messages = [(encode(event), event.user) for event in events]
        places = {e.id: place for place, e in reversed(list(enumerate(events))) if type(e) is Impression}
        while self._consumer.consume(1 << 16, 0.05):
            pass
        with ThreadPoolExecutor(1) as listener:
            listening = listener.submit(self._listen, set(places))
            started_s = self._send(messages, rate)
            arrivals_s = listening.result()
        delays_ms = [
            1000 * (arrivals_s[impression] - started_s - place / rate)
            for impression, place in places.items()
            if place >= _SETTLING_S * rate
        ]
        return Delay(*np.percentile(delays_ms, [50, 99]).tolist())

    def close(self) -> None:
        self._consumer.close()
        # It has no `close`, and would go on calling a broker that has stopped.
        del self._producer

    def _send(self, messages: Sequence[tuple[bytes, str | None]], rate: int) -> float:
        sent, started_s = 0, time.perf_counter()
        while sent < len(messages):
            due = int((time.perf_counter() - started_s) * rate) + 1
            for value, key in messages[sent:due]:
                self._producer.produce(self._topic, value, key)
            sent = due
            self._producer.poll(0)
            time.sleep(_TICK_S)
        self._producer.flush()
        return started_s

    def _listen(self, awaited: set[str]) -> dict[str, float]:
        arrivals_s, decode = {}, msgspec.json.Decoder(_Answer).decode
        while awaited:
            if not (first := self._consumer.poll(_LOST_AFTER_S)):
                raise ClickwakeError(f"{len(awaited):,} impressions got no answer.")
            messages, now_s = (first, *self._consumer.consume(1 << 12, 0)), time.perf_counter()
            for message in messages:
                answer = decode(message.value())
                if answer.type != "click" and (impression := answer.impression or answer.id) in awaited:
                    awaited.remove(impression)
                    arrivals_s[impression] = now_s
        return arrivals_s


def run(quick: bool) -> dict[str, Any]:
    """`ratio` is the faster echo's median over ours at 5,000 events a second.

    Each figure is the median of its runs.
    """
    install_apart(*STREAMING)
    events = kuairand(_QUICK_ONE_USER_IN if quick else 1)
    runs, run_s = (_QUICK_RUNS, _QUICK_RUN_S) if quick else (_RUNS, _RUN_S)
    # The first turn only warms the broker and both forms.
    turns = [_JUDGED_RATE, *_RATES * runs]
    sent = len(events) - int(sum(turns) * run_s)
    delays: dict[tuple[int, str], list[Delay]] = {}
    with running_stack(events[-_LEARNED:]) as stack, ExitStack() as running:
        forms = {}
        for name in rivals.ECHOES:
            forms[name], echo = rival(stack, name)
            running.enter_context(echo)
        forms[_OURS] = stack.settings
        feed(stack, stack.add_worker(), events[:sent])
        probes = {form: running.enter_context(closing(_Probe(own))) for form, own in forms.items()}
        gc.freeze()
        for turn, rate in enumerate(turns):
            some, sent = events[sent : (end := sent + int(rate * run_s))], end
            for form, probe in probes.items():
                delay = probe.time(some, rate)
                if turn:
                    delays.setdefault((rate, form), []).append(delay)
    usual = {key: Delay(*map(median, zip(*own, strict=True))) for key, own in delays.items()}
    _show(usual, delays)
    return {
        "ratio": round(_echo_ms(usual, _JUDGED_RATE) / usual[_JUDGED_RATE, _OURS].median_ms, 3),
        "delays": [
            {"rate": rate, "form": form, "median_ms": round(own.median_ms, 2), "p99_ms": round(own.p99_ms, 2)}
            for (rate, form), own in usual.items()
        ],
    }


def _echo_ms(usual: dict[tuple[int, str], Delay], rate: int) -> float:
    return min(usual[rate, name].median_ms for name in rivals.ECHOES)


def _show(usual: dict[tuple[int, str], Delay], delays: dict[tuple[int, str], list[Delay]]) -> None:
    figures = ("Median ms", "Least", "Most", "p99 ms", "Times the faster echo's")
    table = Table("Events/s", "Form", *(Column(header, justify="right") for header in figures))
    for (rate, form), delay in usual.items():
        medians_ms = [own.median_ms for own in delays[rate, form]]
        times = delay.median_ms / _echo_ms(usual, rate)
        cells = delay.median_ms, min(medians_ms), max(medians_ms), delay.p99_ms, times
        table.add_row(f"{rate:,}", form, *(f"{cell:.1f}" for cell in cells))
    Console(width=120).print(table)
