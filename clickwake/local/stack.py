"""The whole system on one machine: the services that the settings leave unset, and the roles."""

import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path
from typing import Literal, Self

from prometheus_client.parser import text_string_to_metric_families

from clickwake.local import secrets
from clickwake.local.child import Child
from clickwake.local.kafka import Kafka
from clickwake.local.redis import Redis
from clickwake.local.service import HOST, Service, free_port, start_and_wait
from clickwake.local.software import provision
from clickwake.local.triton import Triton
from core.kafka import ensure_topics
from core.registry import Registry
from core.settings import Settings, variables

Overrides = Mapping[str, str]
"""Settings by their dotted names, such as `topics.events`."""


def isolated(name: str) -> dict[str, str]:
    """Overrides that keep a run's topics, group and Redis keys apart from everything else."""
    topics = ("events", "clicks", "interests", "dead_letters", "consent", "privacy")
    return {f"topics.{topic}": f"{name}.{topic}" for topic in topics} | {
        "kafka.group": f"{name}.worker",
        "ledger.group": f"{name}.ledger",
        "archive.group": f"{name}.archiver",
        "catalogue.group": f"{name}.catalogue",
        "redis.prefix": name,
    }


def role(command: str, overrides: Overrides, log_path: Path) -> Child:
    # -P: the working folder is the user's, and may hold a `core` or `stream` of its own.
    argv = [sys.executable, "-P", "-m", "clickwake", *command.split()]
    return Child(f"The {command.split()[0]}", argv, log_path, variables(overrides))


class Worker:
    """A worker process, and its monitoring port."""

    def __init__(self, overrides: Overrides, log_path: Path) -> None:
        self.port = free_port()
        self.child = role(
            "worker", {**overrides, "monitor.host": HOST, "monitor.port": str(self.port)}, log_path
        )
        token = Settings.load(local_addresses=False).replace(overrides).monitor.token
        self._headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}

    def get(self, path: str) -> tuple[int, str]:
        """The status and body at `path`, or status 0 if the worker is not listening."""
        connection = HTTPConnection(HOST, self.port, timeout=5)
        try:
            connection.request("GET", path, headers=self._headers)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except OSError:
            return 0, ""
        finally:
            connection.close()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples of `clickwake_NAME` that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (
            sample for family in families for sample in family.samples if sample.name == f"clickwake_{name}"
        )
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def ready(self) -> bool:
        return self.get("/ready")[0] == 200


class Stack:
    """A context manager. State and logs go in `folder`; `settings` reach what was started."""

    def __init__(
        self,
        folder: Path,
        overrides: Overrides | None = None,
        *,
        ledger: Literal["own", "settings"] | None = None,
        archiver: bool = False,
    ) -> None:
        """With `ledger`, it also runs the privacy ledger, its database and its chain.

        An `own` ledger uses none that the settings name, as what goes into one cannot be taken back.
        """
        self.folder = folder
        self.overrides = dict(overrides or {})
        given = Settings.load(local_addresses=False).replace(self.overrides)
        self.services: dict[str, Service] = {}
        """The local ones, by the setting that holds their address."""
        if not given.kafka.brokers:
            self.services["kafka.brokers"] = Kafka(folder / "kafka")
        if given.redis.url is None:
            self.services["redis.url"] = Redis(folder / "redis")
        if given.triton.url is None and Triton.supported():
            self.services["triton.url"] = Triton(folder / "triton")
        self._ledger = None
        if ledger:
            from clickwake.local.ledger import LocalLedger  # web3 takes a second to import.

            self._ledger = LocalLedger(folder, given if ledger == "settings" else Settings.model_construct())
            self.services |= self._ledger.services
        self.made = {name: service.address for name, service in self.services.items()}
        """The settings that this stack chose: addresses and secrets."""
        if given.privacy.secret is None:
            self.made["privacy.secret"] = secrets.kept(folder, "privacy")
        self.made |= self._ledger.made if self._ledger else {}
        if archiver:
            # The usual waits suit a bucket. On a laptop, an erasure should be over in seconds.
            local = {
                "location": str(folder.absolute() / "archive"),
                "flush_every_s": "5",
                "purge_every_s": "0",
            }
            self.made |= {
                f"archive.{name}": local[name] for name in local.keys() - given.archive.model_fields_set
            }
        self.overrides |= self.made
        self.settings = given.replace(self.overrides)
        self.loader = self._role("loader") if self.settings.triton.url else None
        self.ledger = self._role("ledger run") if ledger else None
        self.archiver = self._role("archiver") if archiver else None
        self.workers: list[Worker] = []
        self._running = ExitStack()

    @property
    def roles(self) -> list[Child]:
        """Those that start with the stack, which workers do not."""
        return [child for child in (self.loader, self.ledger, self.archiver) if child is not None]

    def __enter__(self) -> Self:
        self.provision()
        with ExitStack() as running:
            running.callback(self._on_each_service, Service.stop)
            self._on_each_service(lambda service: service.start())
            ensure_topics(self.settings)
            if self._ledger is not None:
                self._ledger.prepare(self.settings)
            for child in self.roles:
                running.enter_context(child)
            self._running = running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def provision(self) -> None:
        """Download what is not in the cache yet. Entering does so too."""
        provision(*(service.software for service in self.services.values()))

    def add_worker(self, *, wait: bool = True) -> Worker:
        """Start a worker. If there is a model, `wait` blocks until the worker scores with it."""
        worker = Worker(self.overrides, self.folder / f"worker-{len(self.workers) + 1}.log")
        self.workers.append(worker)
        self._running.callback(worker.child.stop)
        if wait and Registry(self.settings.registry).current():
            start_and_wait(worker.child, lambda: self._ready(worker))
        else:
            worker.child.start()
        return worker

    def check(self) -> None:
        """Raise, with the end of its log, if a process has ended."""
        services = (service.child for service in self.services.values())
        for child in (*services, *self.roles, *(worker.child for worker in self.workers)):
            if not child.running:
                raise child.failure(f"ended with code {child.exit_code}")

    def _role(self, command: str) -> Child:
        return role(
            command, self.overrides | {"monitor.port": "0"}, self.folder / f"{command.split()[0]}.log"
        )

    def _on_each_service(self, act: Callable[[Service], object]) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(act, self.services.values()))

    def _ready(self, worker: Worker) -> bool:
        self.check()
        time.sleep(0.1)
        return worker.ready()
