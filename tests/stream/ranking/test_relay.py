import asyncio
import time

from core.errors import OutageError
from core.health import Health
from stream.ranking.relay import Relay


class Service:
    """Doubles numbers, while it is open and not broken."""

    def __init__(self):
        self.batches, self.open, self.fault = [], asyncio.Event(), None
        self.outages = Health()
        self.relay = Relay("redis", self.send, self.probe, self.outages)

    async def probe(self):
        await self.open.wait()
        if self.fault:
            raise self.fault

    async def send(self, items):
        self.batches.append(items)
        await self.probe()
        return [2 * item for item in items]

    def ask(self, item, within_s=600):
        return asyncio.create_task(self.relay.ask(item, time.monotonic() + within_s))

    async def called(self, times):
        while len(self.batches) < times:  # noqa: ASYNC110
            await asyncio.sleep(0)


def run(scenario):
    async def bounded():
        await asyncio.wait_for(scenario(service := Service()), 60)
        await service.relay.aclose()

    asyncio.run(bounded())


def test_a_lone_item_goes_at_once_and_those_that_come_meanwhile_go_together():
    async def scenario(service):
        first = service.ask(1)
        await service.called(1)
        rest = [service.ask(n) for n in (2, 3, 4, 5)]
        await asyncio.sleep(0)
        rest.pop(1).cancel()
        await asyncio.sleep(0)
        service.open.set()
        assert await asyncio.gather(first, *rest) == [2, 4, 8, 10]
        assert service.batches == [[1], [2, 4, 5]]

    run(scenario)


def test_calls_do_not_pile_up_behind_a_frozen_one_and_only_the_patient_wait():
    async def scenario(service):
        patient = service.ask(1)
        await service.called(1)
        assert await service.ask(2, 0.2) is None
        hurried = service.ask(3, 0.1)
        await asyncio.sleep(0)
        assert hurried.result() is None
        service.open.set()
        assert (await patient, await service.ask(4)) == (2, 8)
        assert service.batches == [[1], [4]]

    run(scenario)


def test_after_any_failure_only_the_probe_is_sent_until_it_succeeds():
    async def scenario(service):
        service.open.set()
        for fault in (OutageError("redis", "refused"), ValueError("garbled")):
            service.fault, service.batches = fault, []
            assert [await service.ask(n) for n in (1, 2, 3)] == [None] * 3
            assert (service.batches, service.outages.down()) == ([[1]], {"redis"})
            service.fault = None
            await service.relay.check()
            assert (await service.ask(4), service.outages.down()) == (8, set())

    run(scenario)
