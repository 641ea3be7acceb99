import asyncio
import socket
from contextlib import aclosing

import pytest
from aiokafka import ConsumerRecord, TopicPartition

from clickwake.api.lookout import Lookout, dead_letters
from clickwake.api.lookout.shared import Shared
from clickwake.topics import Sender
from core.catalogue import Catalogue
from core.errors import OutageError
from core.settings import Settings
from stream.batch import Batch
from stream.outlet import Records
from stream.pulse import Pulse


def test_many_viewers_cost_one_look_even_if_some_give_up():
    looks = []

    async def look():
        looks.append(await asyncio.sleep(0.01))
        if len(looks) == 1:
            raise OutageError("kafka", "down")
        return len(looks)

    async def view():
        shared = Shared(look, fresh_s=0)
        with pytest.raises(OutageError):
            await shared.get()
        impatient, *others = (asyncio.create_task(shared.get()) for _ in range(50))
        await asyncio.sleep(0)
        impatient.cancel()
        return set(await asyncio.gather(*others))

    assert asyncio.run(view()) == {2}


def test_percentiles_are_of_all_workers_messages_together(live, monkeypatch):
    monkeypatch.setattr("stream.pulse.now_ms", lambda: 5000)

    def batch(count, delay_ms):
        record = ConsumerRecord("t", 0, 0, 5000 - delay_ms, 1, None, b"", None, 0, 0, ())
        return Batch({TopicPartition("t", 0): [record] * count})

    async def report():
        for count, delay_ms in ((981, 10), (19, 700)):
            async with aclosing(Pulse(live.settings.redis)) as pulse:
                pulse.note(batch(count, delay_ms))
                await pulse.report(7)
                beats = await pulse.read([7, 8])
        return beats

    busy, idle = asyncio.run(report())
    assert (busy.workers, sum(busy.messages.values())) == (2, 1000)
    assert 10 <= busy.delay_ms(0.5) < 11
    assert 700 <= busy.delay_ms(0.99) < 770
    assert (idle.workers, idle.delay_ms(0.5)) == (0, None)


def test_only_the_tail_of_the_dead_letters_is_read(live):
    letters = [b'{"topic":"t","partition":0,"offset":%d,"reason":"%d"}' % (n, n) for n in range(1000)]
    with Sender(live.settings) as sender:
        sender.publish(live.topics.dead_letters, Records([b"k"] * 1001, [*letters, b"not a letter"]))
    found = dead_letters.sample(live.settings)
    assert (found.retained, found.latest[0].reason) == (1001, "999")
    assert 20 <= found.fields[""] <= dead_letters.SAMPLE
    partition = found.latest[0].partition
    assert dead_letters.letter_at(live.settings, partition, 3).reason == "3"
    assert [dead_letters.letter_at(live.settings, partition, offset) for offset in (1000, 1001)] == [None] * 2


def test_silent_services_are_reported_down_in_time(monkeypatch):
    monkeypatch.setattr("clickwake.api.lookout.probes._PATIENCE_S", 0.5)

    async def states(settings):
        async with aclosing(Lookout(settings, lambda: Catalogue(settings))) as lookout:
            return {each.service: each.state for each in await lookout.probes.read()}

    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        given = {"kafka.brokers": address, "redis.url": f"redis://{address}", "triton.url": address}
        found = asyncio.run(states(Settings.load().replace(given)))
    assert {found[service] for service in ("Kafka", "Redis", "Triton")} == {"down"}
    assert (found["Workers"], found["MySQL"], found["Chain"]) == ("warn", "off", "off")
