"""Waiting for other processes, for as long as they make progress."""

import time
from collections.abc import Callable

from clickwake.local import Child
from core.errors import ClickwakeError

_STALL_S = 180


def wait_for(
    count: Callable[[], float], target: float = 1, every_s: float = 0.05, *, child: Child | None = None
) -> None:
    """A condition counts 1 once it is true. `child` does the work: if it ends or stalls, its log is shown."""
    reached, moved_at = -1.0, time.monotonic()
    while (now := count()) < target:
        if now != reached:
            reached, moved_at = now, time.monotonic()
        elif time.monotonic() - moved_at > _STALL_S:
            stalled = f"stalled at {now:,.0f} of {target:,.0f}"
            raise child.failure(stalled) if child else ClickwakeError(f"The run {stalled}.")
        if child and not child.running:
            raise child.failure(f"ended with code {child.exit_code}")
        time.sleep(every_s)
