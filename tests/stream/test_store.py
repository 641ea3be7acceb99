import asyncio
import struct
from contextlib import aclosing

import numpy as np
import pytest
from redis import Redis

from core.errors import ClickwakeError, OutageError
from core.events import Browse
from core.packing import pack
from core.strings import Strings
from stream.state.store import FORMAT, SHARDS, Store
from tests.live import T

USER = bytes(16)
STEP = pack([Browse(id="1", ts=T, user="u")])


def append_after(live, command, *arguments):
    """Run the command on the user's key, then read and append as a worker does."""

    async def main():
        async with aclosing(Store(live.settings.redis)) as store:
            with Redis.from_url(live.settings.redis.url.get_secret_value()) as redis:
                redis.execute_command(command, store.key(USER), *arguments)
            read, steps = await store.read([USER]), Strings.of([STEP])
            await store.append(read, np.array([0]), steps, [{} for _ in range(SHARDS)], {})

    asyncio.run(main())


@pytest.mark.parametrize(
    "value",
    [
        b"",
        struct.pack("<I", FORMAT),
        struct.pack("<Iq", FORMAT, 0) + STEP + b"x",
        struct.pack("<Iq", 0, 0) + STEP,
        struct.pack("<Iq", FORMAT + 1, 0) + STEP,
    ],
    ids=["empty", "short", "stray byte", "no format", "newer"],
)
def test_a_value_that_is_no_history_is_refused_by_its_key(live, value):
    with pytest.raises(ClickwakeError, match=r"no history in format 1 at .*\{0\}"):
        append_after(live, "SET", value)


def test_a_key_of_another_type_is_reported_rather_than_retried_in_silence(live):
    with pytest.raises(OutageError, match="wrong kind of value"):
        append_after(live, "SADD", "member")
