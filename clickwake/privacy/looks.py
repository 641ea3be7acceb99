"""Tell the ledger that someone is about to look at users' data."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple
from uuid import uuid4

from clickwake.topics import for_ledger
from core.consent import Standing
from core.errors import OutageError
from core.history import arrange, unpack
from core.privacy import AccessRecord, Pseudonyms
from core.settings import Settings
from core.times import now_ms
from stream.outlet import Outlet
from stream.state.store import Store

NOBODY = ""
"""No user has this id. A look at data that names none is recorded under it."""

_CONFIRMED_WITHIN_S = 10


class Known(NamedTuple):
    standing: Standing
    last_step_ms: int
    """0 without a history."""


async def record_look(settings: Settings, outlet: Outlet, users: Sequence[str]) -> dict[str, Known]:
    """Returns once Kafka has the records, with what Redis knows of the users unless it is down."""
    subjects = list(map(Pseudonyms(settings.privacy).of, users or [NOBODY]))
    known = []
    with suppress(OutageError):
        async with aclosing(Store(settings.redis)) as store:
            read = await store.read(subjects)
        standings, (histories, _) = read.standings(), arrange(*unpack(read.steps()), len(subjects))
        lasts_ms = enumerate(histories.latest_ms().tolist())
        known = [Known(standings.get(row, Standing()), last_ms) for row, last_ms in lasts_ms]
    # The ledger drops a record that is dated within an erasure, which can reach ahead of our clock.
    ts = max([now_ms(), *(each.standing.erased_through + 1 for each in known)])
    records = [AccessRecord(id=uuid4().hex, subject=subject.hex(), ts=ts) for subject in subjects]
    try:
        async with asyncio.timeout(_CONFIRMED_WITHIN_S):
            await outlet.publish({settings.topics.privacy: for_ledger(records)})
    except TimeoutError:
        raise OutageError("kafka", f"no answer in {_CONFIRMED_WITHIN_S} s") from None
    return dict(zip(users, known, strict=False))
