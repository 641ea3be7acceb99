"""What the benchmarks of the live path share: a stack with a model, and a timed backlog."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.waiting import wait_for
from clickwake.local import Child
from clickwake.local.roles import Worker
from clickwake.local.stack import Stack, isolated
from clickwake.topics import Sender
from core.errors import ClickwakeError
from core.events import Event
from core.kafka import ensure_topics
from core.recipe import Recipe
from core.registry import Registry
from core.settings import Settings, variables
from training.train import train


class Drain(NamedTuple):
    events: int
    seconds: float
    cpu_seconds: dict[str, float]
    """By process."""

    @property
    def per_cpu_second(self) -> float:
        return self.events / sum(self.cpu_seconds.values())


@contextmanager
def running_stack(learned: Iterable[Event], overrides: Mapping[str, str] | None = None) -> Iterator[Stack]:
    """The local stack, and the default model after one pass over `learned`."""
    with tempfile.TemporaryDirectory(prefix="clickwake-bench-") as folder:
        registry = Registry(f"{folder}/registry")
        own = {"registry": registry.location, **isolated("bench"), **(overrides or {})}
        with Stack(Path(folder), own) as stack:
            registry.publish(train(learned, Recipe(epochs=1)))
            try:
                yield stack
            except ClickwakeError as error:
                raise ClickwakeError(f"{error} The logs are in {_saved_logs(stack.folder)}.") from error


def _saved_logs(folder: Path) -> str:
    saved = tempfile.mkdtemp(prefix="clickwake-logs-")
    for log in [*folder.glob("*.log"), *folder.glob("*/*.log")]:
        shutil.copy(log, saved)
    return saved


def rival(stack: Stack, *args: str) -> tuple[Settings, Child]:
    """One of `benchmarks.rivals`, yet to be started, with topics and Redis keys of its own."""
    name = "-".join(args).replace(" ", "-")
    overrides = stack.overrides | isolated(name)
    ensure_topics(settings := stack.settings.replace(overrides))
    env = variables(overrides) | {"PYTHONPATH": str(Path(__file__).parents[1])}
    argv = [sys.executable, "-m", "benchmarks.rivals", *args]
    return settings, Child(args[0], argv, stack.folder / f"{name}.log", env, cwd=stack.folder)


def feed(stack: Stack, worker: Worker, events: Iterable[Event]) -> None:
    """Send events, and wait until the worker has been through them."""
    before = worker.metric("messages_total")
    with Sender(stack.settings) as sender:
        sent = sender.send(events)
    wait_for(lambda: worker.metric("messages_total"), before + sent, 0.2)


def drain(
    stack: Stack, settings: Settings, consumer: Child, events: Sequence[Event], done: Callable[[], float]
) -> Drain:
    """Build a backlog behind a paused consumer, and time it until `done` has counted every event.

    The pause must stay under the consumer's session timeout. Redis's and Triton's CPU time count too.
    """
    children = {"consumer": consumer} | {
        name: stack.services[f"{name}.url"].child
        for name in ("redis", "triton")
        if f"{name}.url" in stack.services
    }
    target = done() + len(events)
    consumer.freeze()
    with Sender(settings) as sender:
        sender.send(events)
    before = {name: child.cpu_seconds() for name, child in children.items()}
    started = time.perf_counter()
    consumer.thaw()
    wait_for(done, target, 0.1)
    seconds = time.perf_counter() - started
    return Drain(
        len(events), seconds, {name: child.cpu_seconds() - before[name] for name, child in children.items()}
    )
