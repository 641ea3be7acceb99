import asyncio
from contextlib import aclosing

from core.events import Browse
from stream.intake import Intake
from tests.live import T


def test_long_interest_records_make_batches_smaller(live):
    live.send(Browse(id=str(n), ts=T, user="u") for n in range(1100))

    async def sizes():
        settings, fetched = live.settings.replace({"worker.top_campaigns": 1000}), []
        async with aclosing(Intake(settings, lambda: asyncio.sleep(0))) as intake, asyncio.timeout(60):
            await intake.start()
            while sum(fetched) < 1100:
                fetched.append(sum(map(len, (await intake.fetch(1)).values())))
        return fetched

    assert max(asyncio.run(sizes())) == 1048
