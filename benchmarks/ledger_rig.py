"""A new ledger on local services, with its writer as a real process."""

import random
import secrets
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from chain.admin import deploy
from clickwake.local import Anvil, Child, Kafka, MySql, provision
from clickwake.local.stack import isolated
from clickwake.topics import Reader, Sender, for_ledger
from core.kafka import ensure_topics
from core.privacy import ConsentRecord, Record
from core.settings import Settings, variables
from stream.outlet import Records


class Services(NamedTuple):
    kafka: Kafka
    mysql: MySql
    anvil: Anvil


@contextmanager
def started(mysql: MySql | None = None) -> Iterator[Services]:
    """A `mysql` that is given runs already, and goes on running."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        services = Services(Kafka(Path(folder)), mysql or MySql(Path(folder)), Anvil(Path(folder)))
        own = [service for service in services if service is not mysql]
        provision(*(service.software for service in own))
        with ThreadPoolExecutor() as pool:
            list(pool.map(running.enter_context, own))
        # Their state is thrown away, and a clean stop takes seconds.
        for service in own:
            running.callback(service.child.kill)
        yield services


class Rig(ExitStack):
    """A context manager, with a database, key store, contract and topics of its own."""

    def __init__(self, services: Services, overrides: Mapping[str, str] | None = None) -> None:
        super().__init__()
        name = f"ledger_{secrets.token_hex(4)}"
        self.services = services
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.overrides = {
            **isolated(name),
            "kafka.brokers": services.kafka.address,
            "mysql.url": services.mysql.add_database(),
            "privacy.secret": secrets.token_hex(32),
            "ledger.master_secret": secrets.token_hex(32),
            "ledger.keys": str(self.folder / "keys"),
            "chain.url": services.anvil.address,
            "chain.private_key": services.anvil.funded_key(),
            **(overrides or {}),
        }
        self.overrides["chain.contract"] = deploy(self.settings.chain)
        self._writers: list[Child] = []

    @property
    def settings(self) -> Settings:
        return Settings.model_construct().replace(self.overrides)

    def start_writer(self, overrides: Mapping[str, str] | None = None) -> Child:
        argv = [sys.executable, "-m", "clickwake", "ledger", "run"]
        env = variables({**self.overrides, **(overrides or {})})
        log_path = self.folder / f"writer-{len(self._writers)}.log"
        self._writers.append(writer := Child("The ledger's writer", argv, log_path, env, cwd=self.folder))
        self.callback(writer.kill)
        return writer.start()

    def send(self, records: Sequence[Record]) -> None:
        self.send_raw(*for_ledger(records))

    def send_raw(self, keys: Sequence[bytes | None], values: Sequence[bytes | None]) -> None:
        settings = self.settings
        ensure_topics(settings)
        with Sender(settings) as sender:
            sender.publish(settings.topics.privacy, Records(keys, values))

    def uncommitted(self) -> int:
        settings = self.settings
        with Reader(settings, settings.topics.privacy, group=settings.ledger.group) as reader:
            return reader.backlog()


def consents(count: int, seed: int) -> list[Record]:
    """One in ten is of a user seen before."""
    rng = random.Random(seed)
    subjects: list[str] = []
    for number in range(count):
        subjects.append(rng.choice(subjects) if number % 10 == 9 else rng.randbytes(16).hex())
    return [
        ConsentRecord(id=rng.randbytes(16).hex(), subject=subject, ts=10**12 + at, personalised=at % 3 > 0)
        for at, subject in enumerate(subjects)
    ]
