"""One trainer at a time, on any store that can create a file exclusively.

Each holder has a numbered file, which it rewrites while it lives. The highest number holds the lock, and
the next may be claimed once that file is released or stale. So no takeover replaces or deletes a live claim.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from core.errors import ClickwakeError
from core.folder import Folder

log = logging.getLogger(__name__)

_TURNS = "trainer/lock"
_RELEASED = b"released"


class BusyError(ClickwakeError):
    """Another trainer holds the lock."""


@contextmanager
def locked(folder: Folder, expiry_s: float) -> Iterator[Callable[[], None]]:
    """Gives a check to call before each write: a holder that was frozen may have lost the lock meanwhile."""
    earlier = folder.numbers(_TURNS)
    turn = max(earlier, default=0) + 1
    own = f"{_TURNS}/{turn}"
    busy = BusyError(
        f"Another trainer is at work on {folder.location}. If it has died, try again in {expiry_s:g} s."
    )

    def check() -> None:
        if folder.numbers(_TURNS)[-1:] != [turn]:
            raise busy

    def renew() -> None:
        while not done.wait(expiry_s / 4):
            try:
                folder.put(own, b"")
            except ClickwakeError as error:
                log.warning("%s", error)

    if _held(folder, earlier, expiry_s) or not folder.claim(own):
        raise busy
    check()
    done, renewer = Event(), Thread(target=renew, daemon=True)
    renewer.start()
    try:
        for old in earlier:
            folder.remove(f"{_TURNS}/{old}")
        yield check
    finally:
        done.set()
        renewer.join()
        with suppress(ClickwakeError):
            folder.put(own, _RELEASED)


def outwait_the_dead(folder: Folder, expiry_s: float) -> None:
    """Returns once the lock is free, or has been held for so long that its holder must be alive."""
    deadline_s = time.monotonic() + expiry_s
    while time.monotonic() < deadline_s and _held(folder, folder.numbers(_TURNS), expiry_s):
        time.sleep(min(expiry_s / 4, 1))


def _held(folder: Folder, turns: list[int], expiry_s: float) -> bool:
    if not turns:
        return False
    last = f"{_TURNS}/{turns[-1]}"
    return folder.get(last) != _RELEASED and (folder.age_s(last) or 0) < expiry_s
