"""Routine keys keep out of the way of urgent ones."""

import asyncio

import pytest

from superpod.runtime.workqueue import WorkQueue


@pytest.fixture
async def working():
    """A queue with four turns of 10 s, and the keys that its workers have taken and never end."""

    async def work():
        async with queue.take() as key:
            taken.append(key)
            await asyncio.Event().wait()

    queue, taken = WorkQueue(4, 10), []
    workers = [asyncio.create_task(work()) for _ in range(8)]
    yield queue, taken
    for worker in workers:
        worker.cancel()
    await asyncio.wait(workers)


async def test_routine_keys_leave_half_of_the_turns_free(working):
    queue, taken = working
    for key in range(6):
        queue.add(key, urgent=False)
    await asyncio.sleep(1)
    queue.add("urgent")
    await asyncio.sleep(1)
    assert taken == [0, 1, "urgent"]
    await asyncio.sleep(10)
    assert taken == [0, 1, "urgent", 2, 3]


async def test_a_hold_stops_only_routine_keys_and_ends(working):
    queue, taken = working
    queue.hold_routine(2)
    queue.add("routine", urgent=False)
    queue.add("urgent")
    await asyncio.sleep(1)
    assert taken == ["urgent"]
    await asyncio.sleep(1.5)
    assert taken == ["urgent", "routine"]
