"""What the local services have in common: a port, a locked folder, and a start that waits."""

import fcntl
import secrets
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import ClassVar, Self

from clickwake.local.child import Child
from clickwake.local.software import Software, provision
from core.errors import ClickwakeError

HOST = "127.0.0.1"
START_TIMEOUT_S = 120
# Below the range that the system lends to outgoing connections, so that no client can take
# the port of a service while that is down.
PORTS = range(15_000, 32_000)

_ports_given: set[int] = set()


def free_port() -> int:
    """A loopback port that nothing listens on, and that this process has not been given before."""
    while True:
        port = secrets.choice(PORTS)
        if port not in _ports_given:
            with suppress(OSError), socket.socket() as probe:
                probe.bind((HOST, port))
                _ports_given.add(port)
                return port


def start_and_wait(child: Child, ready: Callable[[], bool]) -> None:
    await_ready(child.start(), ready)


def await_ready(child: Child, ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while not ready():
        if child.wait(0.02) is not None:
            raise child.failure(f"ended with code {child.exit_code} while starting")
        if time.monotonic() > deadline:
            raise child.failure(f"was not ready after {START_TIMEOUT_S} s")


class Service(ABC):
    """A server on a loopback port, with its state and its log in `folder`.

    Services of different kinds may share a folder. `child` is the server's process, to kill or freeze.
    """

    software: ClassVar[Software]
    child: Child

    def __init__(self, folder: Path, port: int | None) -> None:
        self.folder = Path(folder).absolute()
        self.port = port or free_port()
        self._lock: ExitStack | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def start(self) -> Self:
        """Install the server if need be, start it and block until it is ready.

        After a kill or a stop, it comes back on the same port with the same data.
        """
        if self.child.running:
            return self
        self._lock = self._lock or self._lock_folder()
        try:
            provision(self.software)
            self._launch()
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        """Stop the server, keep its state, and free the folder."""
        self._halt()
        if self._lock:
            self._lock.close()
            self._lock = None

    @abstractmethod
    def _launch(self) -> None:
        """Start `child` and wait until it is ready."""

    def _halt(self) -> None:
        self.child.stop()

    def _lock_folder(self) -> ExitStack:
        name = self.software.name
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            lock = held.enter_context((self.folder / f"{name.lower()}.lock").open("w"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ClickwakeError(
                    f"Another local {name} is using {self.folder}. Stop it first, or choose another folder."
                ) from None
            return held.pop_all()
