import asyncio
from contextlib import aclosing

import pytest

from core.errors import OutageError
from stream.state import connection


@pytest.mark.parametrize(
    ("failing", "reason"), [(["BLPOP", "nothing", 0], "no answer in"), (["NONSENSE"], "unknown command")]
)
def test_a_round_that_fails_is_an_outage_and_leaves_no_reply_for_the_next(live, failing, reason):
    async def send():
        async with aclosing(connection.Connection(live.settings.redis)) as redis:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(connection, "_TIMEOUT_S", 1)
                with pytest.raises(OutageError, match=reason):
                    await redis.send([failing, ["ECHO", "stale"]])
            return await redis.send([["ECHO", 7], ["ECHO", "é"], ["CONFIG GET", "maxmemory"]])

    assert asyncio.run(send()) == [b"7", "é".encode(), {"maxmemory": "0"}]
