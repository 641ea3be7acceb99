"""The faults that `benchmarks.faults` draws from. Each returns once what it broke has been started again."""

import re
import time
from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import NamedTuple

from redis import Redis

from clickwake.local import Child
from clickwake.local.roles import Worker
from clickwake.local.stack import Stack

SESSION_TIMEOUT_S = 6
_LEAST_WORKERS = 3
_BRIEFLY_S = 1
_DOWN_S = 0.5
# What Kubernetes allows between SIGTERM and SIGKILL.
_GRACE_S = 30
_SAMPLE = re.compile(r"^clickwake_(\w+) (\S+)$", re.MULTILINE)


class Rig:
    """A stack and its workers."""

    def __init__(self, stack: Stack) -> None:
        self.workers: list[Worker] = []
        """Those that should be running and answering."""
        self.crashes: list[str] = []
        self.triton_crashes = 0
        self._stack = stack
        self._redis = stack.services["redis.url"]
        self._samples: dict[Worker, dict[str, float]] = {}
        self._hiring = Lock()
        self._killing = {setting: Lock() for setting in stack.services}
        for _ in range(_LEAST_WORKERS):
            self.add_worker()

    def read(self, worker: Worker) -> dict[str, float]:
        """Its metrics that have no labels. Prometheus's own parser would take as long as a batch."""
        samples = {name: float(value) for name, value in _SAMPLE.findall(worker.get("/metrics")[1])}
        self._samples[worker] = samples or self._samples.get(worker, {})
        return samples

    def total(self, metric: str) -> int:
        """Over every worker that there has been, as last read."""
        return int(sum(samples.get(metric, 0) for samples in list(self._samples.values())))

    def watch(self) -> None:
        """Read each worker's metrics, and replace any that has ended unasked. A Triton too.

        Frozen for a second, Triton 2.51 can take its Python for dead, and crash while restarting it.
        """
        with self._killing["triton.url"]:
            if not (triton := self._stack.services["triton.url"]).child.running:
                self.triton_crashes += 1
                triton.start()
        for worker in self.workers[:]:
            self.read(worker)
            if not worker.child.running and worker in self.workers:
                self.workers.remove(worker)
                self._note_crash(worker.child)
                self.add_worker()

    def add_worker(self) -> None:
        with self._hiring:
            self.workers.append(self._stack.add_worker(wait=False))

    def kill_worker(self, worker: Worker) -> None:
        self.workers.remove(worker)
        worker.child.kill()
        self.add_worker()

    def replace_worker(self, worker: Worker) -> None:
        self._stop(worker)
        self.add_worker()

    def resize(self, worker: Worker) -> None:
        if len(self.workers) > _LEAST_WORKERS:
            self._stop(worker)
        else:
            self.add_worker()

    def freeze_worker(self, worker: Worker, *, seconds: float) -> None:
        self.workers.remove(worker)
        _freeze(worker.child, seconds)
        self.workers.append(worker)

    def freeze(self, _: Worker, *, setting: str, seconds: float) -> None:
        _freeze(self._stack.services[setting].child, seconds)

    def kill(self, _: Worker, *, setting: str) -> None:
        service = self._stack.services[setting]
        with self._killing[setting]:
            service.child.kill()
            time.sleep(_DOWN_S)
            service.start()

    def snapshot_redis(self) -> None:
        with Redis.from_url(self._redis.address) as client:
            client.bgsave()

    def restart_redis(self, _: Worker) -> None:
        self._redis.child.stop()
        self._redis.start()

    def empty_redis(self, _: Worker) -> None:
        """The snapshot is put back afterwards, so that the next kill finds one."""
        self._redis.child.kill()
        snapshot = self._redis.folder / "dump.rdb"
        hidden = snapshot.rename(snapshot.with_suffix(".hidden"))
        self._redis.start()
        hidden.rename(snapshot)

    def kill_loader(self, _: Worker) -> None:
        self._loader.kill()
        self._loader.start()

    def freeze_loader(self, _: Worker) -> None:
        _freeze(self._loader, _BRIEFLY_S)

    @property
    def _loader(self) -> Child:
        assert self._stack.loader is not None
        return self._stack.loader

    def _stop(self, worker: Worker) -> None:
        self.workers.remove(worker)
        # One that is still importing has no handler for the signal, and nothing to finish.
        serving = self.read(worker)
        worker.child.stop(_GRACE_S)
        if serving and worker.child.exit_code:
            self._note_crash(worker.child)

    def _note_crash(self, child: Child) -> None:
        self.crashes.append(str(child.failure(f"ended with code {child.exit_code}")))


def _freeze(child: Child, seconds: float) -> None:
    child.freeze()
    time.sleep(seconds)
    child.thaw()


class Fault(NamedTuple):
    target: str
    """Faults overlap only if their targets differ."""
    what: str
    strike: Callable[[Rig, Worker], None]
    """It is given a worker that has a batch in flight."""
    times: int
    """In the full run."""
    quick: bool = False

    @property
    def name(self) -> str:
        return f"{self.target} {self.what}"


def _freezes(target: str, strike: Callable[..., None], timeout_s: int, long_times: int) -> list[Fault]:
    long_s = timeout_s + 2
    return [
        Fault(target, f"frozen for {_BRIEFLY_S} s", partial(strike, seconds=_BRIEFLY_S), 6, quick=True),
        Fault(
            target, f"frozen for {long_s} s, past the timeout", partial(strike, seconds=long_s), long_times
        ),
    ]


FAULTS = (
    Fault("Worker", "killed", Rig.kill_worker, 16, quick=True),
    Fault("Worker", "replaced after SIGTERM", Rig.replace_worker, 6, quick=True),
    Fault("Worker", "added or removed", Rig.resize, 8),
    *_freezes("Worker", Rig.freeze_worker, SESSION_TIMEOUT_S + 2, 10),
    Fault("Redis", "killed, back from a snapshot", partial(Rig.kill, setting="redis.url"), 8, quick=True),
    Fault("Redis", "killed, back empty", Rig.empty_redis, 3, quick=True),
    Fault("Redis", "restarted, back whole", Rig.restart_redis, 5),
    *_freezes("Redis", partial(Rig.freeze, setting="redis.url"), 10, 4),
    Fault("Triton", "killed", partial(Rig.kill, setting="triton.url"), 4, quick=True),
    *_freezes("Triton", partial(Rig.freeze, setting="triton.url"), 20, 2),
    Fault("Loader", "killed", Rig.kill_loader, 3),
    Fault("Loader", "frozen", Rig.freeze_loader, 2),
    Fault("Kafka", "killed", partial(Rig.kill, setting="kafka.brokers"), 5, quick=True),
    *_freezes("Kafka", partial(Rig.freeze, setting="kafka.brokers"), 10, 4),
)
