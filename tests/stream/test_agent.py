"""The private parts of Faust and aiokafka that the worker leans on, and what it does when things go wrong."""

import asyncio
import inspect
from contextlib import aclosing

import faust
import pytest
from aiokafka import errors
from aiokafka.protocol.commit import OffsetFetchResponse_v3
from faust.transport.drivers import aiokafka as driver
from kafka import TopicPartition

from core.errors import OutageError
from core.kafka import admin
from stream import agent
from stream.intake import Intake
from stream.record_batch import key_partitions
from tests.live import eventually, visit


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(agent.App, faust.App), (agent._Consumer, driver.Consumer), (agent._Whole, faust.Schema)],
)
def test_faust_still_has_each_method_that_is_overridden(ours, theirs):
    methods = {name: own for name, own in vars(ours).items() if inspect.isfunction(own) and name[1] != "_"}
    assert methods
    for name, own in methods.items():
        original = getattr(theirs, name)
        assert inspect.iscoroutinefunction(own) == inspect.iscoroutinefunction(original)
        assert own.__code__.co_argcount == original.__code__.co_argcount


def test_the_agent_gets_each_job_whole_and_in_order():
    jobs = [object() for _ in range(100)]

    async def through():
        seen = asyncio.Queue()
        app = agent.App("test", seen.put_nowait)
        await app.start()
        try:
            for job in jobs:
                await app.jobs.put(job)
            return [await asyncio.wait_for(seen.get(), 60) for _ in jobs]
        finally:
            await app.stop()

    assert asyncio.run(through()) == jobs


def test_an_error_in_a_batch_ends_the_worker_without_committing(live):
    events = visit("u", 0, 20)
    live.send(events[:10])
    worker = live.start_worker()
    live.settle()
    ((key, history),) = live.stored().items()
    with live.redis() as client:
        client.set(key, b"\xff" + history[1:])
    live.send(events[10:])
    assert worker.child.wait(60) == 1
    assert "format" in worker.child.log_tail()
    assert (live.lag(), len(live.clicks())) == (10, 5)


def test_messages_that_kafka_deleted_unread_are_an_error_and_a_metric(live):
    events = visit("u", 0, 30)
    live.send(events[:10])
    first = live.start_worker()
    live.settle()
    first.child.stop()
    live.send(events[10:])
    partition = TopicPartition(live.topics.events[0], int(key_partitions([b"u"], live.topics.partitions)[0]))
    with admin(live.settings.kafka) as client:
        client.delete_records({partition: 17})
    second = live.start_worker()
    assert eventually(lambda: second.metric("expired_messages_total")) == 7
    eventually(lambda: "Kafka deleted 7 messages" in second.child.log_tail())
    live.settle()


def test_a_coordinator_that_is_still_loading_is_an_outage_and_not_a_new_group(live):
    async def loading(_):
        return OffsetFetchResponse_v3(0, [], errors.GroupLoadInProgressError.errno)

    async def ask():
        async with aclosing(Intake(live.settings, lambda: asyncio.sleep(0))) as intake:
            await intake.start()
            assert set((await intake.committed(intake.partitions)).values()) == {0}
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(intake._consumer._coordinator, "_send_req", loading)
                with pytest.raises(OutageError, match="LoadInProgress"):
                    await intake.committed(intake.partitions)

    asyncio.run(ask())


def test_an_evicted_worker_does_not_publish_over_its_successor(live):
    events, briefly = visit("u", 0, 400), {"worker.session_timeout_s": "6", "triton.url": ""}
    live.send(events[:10])
    evicted = live.start_worker(briefly)
    live.settle()
    with live.redis() as client:
        # Its next batch waits for Redis, and goes on only after the thaw.
        client.client_pause(60_000, all=False)
        live.send(events[10:20])
        eventually(lambda: evicted.metric("batches_in_flight"))
        evicted.child.freeze()
        client.client_unpause()
    live.send(events[20:])
    live.start_worker(briefly)
    live.settle()
    published = len(live.clicks()), len(live.read(live.topics.interests))
    evicted.child.thaw()
    eventually(lambda: evicted.child.log_tail().count("Reading") == 2)
    assert (len(live.clicks()), len(live.read(live.topics.interests))) == published
    live.assert_equals_score(events)
