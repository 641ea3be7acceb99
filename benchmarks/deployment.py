"""Every role on local services, with stores that a benchmark can fill through Kafka."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.ledger_rig import consents
from benchmarks.waiting import wait_for
from chain.contract import Contract
from clickwake.local import Child
from clickwake.local.stack import Stack, isolated
from clickwake.topics import Reader, Sender
from core.archive.store import Store
from core.catalogue import Catalogue
from core.privacy import Record
from stream.spans import by_name


@contextmanager
def deployment(publish_models: Callable[[str], object], *, api: bool = False) -> Iterator[Stack]:
    """`publish_models` is given the registry's location, and works while the services start."""
    with tempfile.TemporaryDirectory(prefix="clickwake-bench-") as folder, ThreadPoolExecutor(1) as thread:
        own = isolated("bench") | {
            "registry": f"{folder}/registry",
            # An erasure's time would otherwise be the wait for the archiver's next round.
            "archive.flush_every_s": "1",
            # Nothing that is timed may be cut short.
            "api.deadline_ms": "10000",
            "worker.session_timeout_s": "30",
        }
        published = thread.submit(publish_models, own["registry"])
        with Stack(Path(folder), own, ledger="own", archiver=True, api=api) as stack:
            published.result()
            stack.add_worker()
            try:
                yield stack
            finally:
                # Their state is thrown away, and a clean stop takes seconds.
                for child in processes(stack).values():
                    child.kill()


def processes(stack: Stack) -> dict[str, Child]:
    """Roles by their commands, and services by their sections of the settings."""
    roles = {"loader": stack.loader, "ledger": stack.ledger, "archiver": stack.archiver}
    roles |= {"worker": stack.workers[0].child, "api": stack.api and stack.api.child}
    services = {setting.partition(".")[0]: service.child for setting, service in stack.services.items()}
    return {name: child for name, child in (roles | services).items() if child}


def cpu_seconds(stack: Stack, *names: str) -> float:
    return sum(child.cpu_seconds() for name, child in processes(stack).items() if name in names)


def grow_ledger(stack: Stack, size: int, first: Sequence[Record] = ()) -> None:
    """With the `first` records and then other users', until the chain has anchored at least `size`."""
    contract = Contract(stack.settings.chain)
    others = consents(size - contract.head().size - len(first), seed=size)
    with Sender(stack.settings) as sender:
        sender.record([*first, *others])
    wait_for(lambda: contract.head().size, size, 0.1, child=stack.ledger)


def await_archiver(stack: Stack) -> None:
    """Until the archive and the catalogue have all that the topics hold now."""
    settings = stack.settings
    store = Store(settings.archive.location)

    def caught_up(topics: Sequence[str], offsets: Callable[[], Mapping[str, int]]) -> Callable[[], None]:
        with Reader(settings, *topics, from_start=False) as reader:
            ends = by_name(reader.ends())

        def reached() -> int:
            stored = offsets()
            return sum(min(stored.get(name, 0), end) for name, end in ends.items())

        return partial(wait_for, reached, sum(ends.values()), child=stack.archiver)

    with Catalogue(settings) as catalogue:
        waits = (
            caught_up([*settings.topics.events, settings.topics.clicks], lambda: store.latest().offsets),
            caught_up(settings.topics.events, lambda: getattr(catalogue.activity.progress(), "offsets", {})),
        )
        for wait in waits:
            wait()


def settle(stack: Stack) -> None:
    """Until every role has been through the events that were sent."""
    settings = stack.settings
    with Reader(settings, *settings.topics.events, from_start=False) as reader:
        sent = sum(reader.ends().values())

    def committed() -> int:
        with Reader(settings, *settings.topics.events, group=settings.kafka.group) as reader:
            return sent - reader.backlog()

    wait_for(committed, sent, 0.3, child=stack.workers[0].child)
    await_archiver(stack)
