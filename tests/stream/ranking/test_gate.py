import asyncio
import time

from stream.ranking.gate import FIRST_ROOM_S, Gate


async def queue(gate, count, work_s=FIRST_ROOM_S, wait_s=600):
    tasks = [asyncio.create_task(gate.enter(work_s, time.monotonic() + wait_s)) for _ in range(count)]
    await asyncio.sleep(0)
    return tasks


async def entered(tasks):
    await asyncio.sleep(0)
    return [number for number, task in enumerate(tasks) if task.done() and not task.cancelled()]


def test_the_oldest_goes_first_until_it_is_stale_and_one_that_is_cancelled_frees_its_place(monkeypatch):
    async def scenario():
        tasks = await queue(gate := Gate(), 6, 1)
        assert await entered(tasks) == [0]
        assert not await gate.enter(1, time.monotonic() - 1)
        gate.leave(1, in_time=False)
        assert await entered(tasks) == [0, 1]
        later_s = time.monotonic() + 400
        monkeypatch.setattr(time, "monotonic", lambda: later_s)
        gate.leave(1, in_time=False)
        tasks[5].cancel()
        await asyncio.sleep(0)
        assert await entered(tasks) == [0, 1, 4]

    asyncio.run(scenario())


def test_the_room_grows_while_requests_are_in_time_and_shrinks_when_they_are_not():
    async def scenario():
        tasks, left = await queue(gate := Gate(), 200, work_s := FIRST_ROOM_S / 3.5), 0

        async def inside_after(count, in_time):
            nonlocal left
            for _ in range(count):
                gate.leave(work_s, in_time=in_time)
            left += count
            return len(await entered(tasks)) - left

        assert [await inside_after(0, True), await inside_after(60, True)] == [4, 19]
        assert await inside_after(20, False) == 1

    asyncio.run(scenario())
