"""The demo's change of model, timed so that both are seen at work."""

import time

from clickwake.demo.scoreboard import Scoreboard
from core.errors import ClickwakeError
from core.registry import Registry

SECOND = "2"
_PATIENCE_S = 120


class Swap:
    """Promotes the second model once it exists, the first has made predictions, and `after_s` have passed."""

    def __init__(self, registry: Registry, board: Scoreboard, after_s: float) -> None:
        self._registry, self._board = registry, board
        self._due_at = time.monotonic() + after_s
        self._promoted_at: float | None = None

    def pending(self) -> bool:
        """Whether there is a better, second model that has made no prediction yet."""
        if SECOND in self._board.models or SECOND not in self._registry.versions():
            return False
        return not self._registry.refusal(SECOND)

    def advance(self) -> None:
        """Call often. Raises if the worker does not take up the promoted model."""
        now = time.monotonic()
        if now < self._due_at or not self._board.models or not self.pending():
            return
        if self._promoted_at is None:
            self._registry.promote(SECOND)
            self._promoted_at = now
        elif now - self._promoted_at > _PATIENCE_S:
            raise ClickwakeError(
                f"Model {SECOND} made no prediction within {_PATIENCE_S} s of its promotion."
            )
