import asyncio
import time

from stream.ranking.gate import HELPING_S, Gate


def entries(waits_s, work_s=HELPING_S):
    """For a crowd that comes together: each one's number and whether it got in, as they are answered."""
    gate, answered = Gate(), []

    async def enter(number, wait_s):
        inside = await gate.enter(work_s, time.monotonic() + wait_s)
        answered.append((number, inside))

    async def crowd():
        await asyncio.gather(*(enter(*each) for each in enumerate(waits_s)))

    asyncio.run(crowd())
    return answered


def test_a_helping_goes_in_at_once_and_those_with_no_time_to_wait_stay_out():
    assert entries([-60, -60, -60, 600], HELPING_S / 2) == [(0, True), (1, True), (2, False), (3, True)]


def test_the_oldest_goes_first():
    assert entries([600] * 4) == [(number, True) for number in range(4)]


def test_behind_a_stale_one_the_newest_goes_first(monkeypatch):
    now_s, real = [0.0], time.monotonic

    async def crowd():
        gate, order = Gate(), []
        tasks = [asyncio.create_task(gate.enter(HELPING_S, real() + 600)) for _ in range(5)]
        for task in tasks:
            task.add_done_callback(lambda task: order.append(tasks.index(task)))
        await asyncio.sleep(0)
        now_s[0] = 400
        tasks[4].cancel()
        await asyncio.wait(tasks)
        return [number for number in order if number != 4]

    monkeypatch.setattr(time, "monotonic", lambda: real() + now_s[0])
    assert asyncio.run(crowd()) == [0, 3, 2, 1]
