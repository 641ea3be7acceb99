import asyncio
from contextlib import aclosing

import pytest

from clickwake.local.kafka import Kafka
from clickwake.local.stack import isolated
from stream.intake import EvictedError
from stream.outlet import Outlet, Records
from tests.live import Live


def one(live, value):
    return {live.topics.clicks: Records([b"key"], [b"%d" % value])}


def test_more_than_one_request_can_hold_arrives_whole_and_in_order(live):
    # The short ones would still fit a batch that has just turned a long one away.
    values = [b"%d" % number + b" " * (400_000 if number % 2 else 0) for number in range(12)]

    async def publish():
        async with aclosing(Outlet(live.settings.kafka)) as outlet:
            await outlet.publish({live.topics.clicks: Records([b"key"] * len(values), values)})

    asyncio.run(publish())
    assert live.clicks() == list(range(12))


def test_nothing_is_acknowledged_before_kafka_confirms_it(tmp_path):
    async def publish(kafka, live):
        async with aclosing(Outlet(live.settings.kafka)) as outlet:
            await outlet.publish(one(live, 1))
            kafka.child.freeze()
            publishing = asyncio.create_task(outlet.publish(one(live, 2)))
            done, _ = await asyncio.wait([publishing], timeout=1)
            kafka.child.thaw()
            assert not done
            await publishing

    with (
        Kafka(tmp_path) as kafka,
        Live(tmp_path, isolated("outlet") | {"kafka.brokers": kafka.address}) as live,
    ):
        asyncio.run(publish(kafka, live))
        assert live.clicks() == [1, 2]


def test_records_already_queued_are_not_written_once_the_gate_shuts(live):
    openings = [True]

    async def gate():
        if not openings:
            raise EvictedError("evicted")
        openings.pop()

    async def publish():
        async with aclosing(Outlet(live.settings.kafka, gate)) as outlet:
            await outlet.publish(one(live, 1))

    with pytest.raises(EvictedError):
        asyncio.run(publish())
    assert live.clicks() == []


def test_abandoned_records_never_arrive_after_newer_ones(live):
    async def publish():
        arrivals, opened = asyncio.Queue(), asyncio.Event()

        async def gate():
            arrivals.put_nowait(None)
            if asyncio.current_task() is not stale:
                await opened.wait()

        async with aclosing(Outlet(live.settings.kafka, gate)) as outlet:
            stale = asyncio.create_task(outlet.publish(one(live, 1)))
            await arrivals.get()
            await arrivals.get()
            stale.cancel()
            outlet.abandon()
            opened.set()
            await outlet.publish(one(live, 2))

    asyncio.run(publish())
    assert live.clicks() == [2]
