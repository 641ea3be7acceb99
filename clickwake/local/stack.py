"""The whole system on one machine: the services that the settings leave unset, and the roles."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, Self

from clickwake.local import secrets
from clickwake.local.child import Child
from clickwake.local.kafka import Kafka
from clickwake.local.redis import Redis
from clickwake.local.roles import Api, Monitored, Overrides, Worker, role
from clickwake.local.service import Service, await_ready, start_and_wait
from clickwake.local.software import provision
from clickwake.local.triton import Triton
from core.kafka import ensure_topics
from core.registry import Registry
from core.settings import Settings


def isolated(name: str) -> dict[str, str]:
    """Overrides that keep a run's topics, group and Redis keys apart from everything else."""
    topics = ("events", "clicks", "interests", "dead_letters", "consent", "privacy", "aliases")
    return {f"topics.{topic}": f"{name}.{topic}" for topic in topics} | {
        "kafka.group": f"{name}.worker",
        "ledger.group": f"{name}.ledger",
        "archive.group": f"{name}.archiver",
        "catalogue.group": f"{name}.catalogue",
        "redis.prefix": name,
    }


class Stack:
    """A context manager. State and logs go in `folder`; `settings` reach what was started."""

    def __init__(
        self,
        folder: Path,
        overrides: Overrides | None = None,
        *,
        ledger: Literal["own", "settings"] | None = None,
        archiver: bool = False,
        api: bool = False,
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
        self.api = None
        if api:
            self.api = Api(self.overrides | self.made, folder / "api.log", secrets.kept(folder, "api"))
            self.made |= self.api.made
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
        children = self.loader, self.ledger, self.archiver, self.api.child if self.api else None
        return [child for child in children if child is not None]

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

    def await_api(self) -> Api:
        """Block until the API is ready. If the registry had a model when it started, it then ranks."""
        if (api := self.api) is None:
            raise ValueError("this stack was made without an API")
        await_ready(api.child, lambda: self._ready(api))
        return api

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

    def _ready(self, worker: Monitored) -> bool:
        self.check()
        time.sleep(0.1)
        return worker.ready()
