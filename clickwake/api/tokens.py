"""Who may make which calls, and how often."""

import time
from collections.abc import Callable
from hashlib import sha256
from http import HTTPStatus
from typing import Literal, get_args

from fastapi import HTTPException

from core.errors import ClickwakeError
from core.settings.api import Api

Right = Literal["ranking", "privacy", "admin"]


class Holder:
    """Whoever has one token. They may spend up to a second's worth of requests at once."""

    def __init__(self, requests_per_s: int, clock: Callable[[], float]) -> None:
        self.rights: set[Right] = set()
        self._requests_per_s, self._clock = requests_per_s, clock
        self._allowance, self._asked_s = float(requests_per_s), clock()

    def require(self, right: Right) -> None:
        if right not in self.rights:
            raise HTTPException(HTTPStatus.FORBIDDEN, f"This needs a token from api.{right}_tokens.")

    def spend(self) -> None:
        now_s, rate = self._clock(), self._requests_per_s
        self._allowance = min(self._allowance + (now_s - self._asked_s) * rate, rate)
        self._asked_s = now_s
        if self._allowance < 1:
            raise too_many(f"A token may make {rate:,} requests a second (api.requests_per_s).")
        self._allowance -= 1


class Tokens:
    def __init__(self, settings: Api, clock: Callable[[], float] = time.monotonic) -> None:
        # By digest, so that the time a look-up takes says nothing about a token.
        self._holders: dict[bytes, Holder] = {}
        for right in get_args(Right):
            for token in getattr(settings, f"{right}_tokens"):
                holder = Holder(settings.requests_per_s, clock)
                self._holders.setdefault(_digest(token.get_secret_value()), holder).rights.add(right)
        if not self._holders:
            raise ClickwakeError(
                "The API has no tokens, so nobody could call it. Set api.ranking_tokens, api.privacy_tokens "
                "or api.admin_tokens to 24 or more random characters."
            )

    def holder(self, token: str | None) -> Holder:
        if token is None or (holder := self._holders.get(_digest(token))) is None:
            raise HTTPException(
                HTTPStatus.UNAUTHORIZED,
                "Send one of the API's tokens, as `Authorization: Bearer TOKEN`.",
                {"WWW-Authenticate": "Bearer"},
            )
        return holder


def too_many(reason: str) -> HTTPException:
    return HTTPException(HTTPStatus.TOO_MANY_REQUESTS, reason, {"Retry-After": "1"})


def _digest(token: str) -> bytes:
    return sha256(token.encode()).digest()
