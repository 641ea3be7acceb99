"""Errors, sorted by the response they need: refuse the input, wait and retry, or stop."""


class ClickwakeError(Exception):
    """A failure whose message says what is wrong, where, and what to do next. Stop."""


class BadEventError(ClickwakeError):
    """One event cannot be used. Refuse it and go on.

    `field` names the part at fault, or is empty when the message as a whole is.
    """

    def __init__(self, reason: str, field: str = "") -> None:
        super().__init__(reason)
        self.field = field


class NoExamplesError(ClickwakeError):
    """The events hold nothing that a task may learn from. The trainer waits for more."""


class OutageError(ClickwakeError):
    """A service did not answer. Wait, then make the same call again."""

    def __init__(self, service: str, cause: object) -> None:
        super().__init__(f"{service.capitalize()} is unavailable: {cause}")
        self.service = service


class PendingError(ClickwakeError):
    """A request is safely queued, but was not carried out within the time allowed. Stop waiting."""
