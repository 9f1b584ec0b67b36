import asyncio

import pytest

from simulator.ubse.engine import EngineFault
from superpod.runtime.environment import monotonic
from superpod.ubse import UbseClient, UbseStatusError, UbseTimeoutError
from superpod.ubse.codec import Call


@pytest.fixture
async def engine(rig):
    rig.domain(0, "n1 n2", agents=False)
    return rig.engines["n1"]


async def test_a_late_reply_is_a_timeout(engine):
    engine.faults.append(EngineFault(delay=3))
    with pytest.raises(UbseTimeoutError, match="within 2s"):
        await UbseClient(connect=engine.connect, timeout=2).local_node()
    assert monotonic() == pytest.approx(2)


async def test_keeps_two_requests_in_flight_and_times_each_from_its_start(engine):
    engine.faults.append(EngineFault(delay=1))
    client = UbseClient(connect=engine.connect, timeout=2)
    nodes = await asyncio.gather(*(client.local_node() for _ in range(20)))
    assert {node.host_name for node in nodes} == {"n1"}
    assert engine.most_in_progress == 2


async def test_a_briefly_busy_daemon_is_asked_again(engine):
    engine.faults.append(EngineFault(status=20))
    client = UbseClient(connect=engine.connect)
    with pytest.raises(UbseStatusError, match="too many requests"):
        await client.local_node()
    asyncio.get_running_loop().call_later(0.1, engine.faults.clear)
    assert (await client.local_node()).slot_id == 1


async def test_a_stuck_call_is_not_repeated_until_the_daemon_is_done_with_it(engine):
    engine.faults.append(EngineFault(Call.NUMA_BORROWS, delay=40))
    client = UbseClient(connect=engine.connect, timeout=1)
    while monotonic() < 39:
        with pytest.raises(UbseTimeoutError):
            await client.numa_borrows()
        await asyncio.gather(client.local_node(), client.shm_list())
        await asyncio.sleep(0.5)
    assert engine.requests[Call.NUMA_BORROWS.value] == 1
    assert engine.most_in_progress == 2
    engine.faults.clear()
    await asyncio.sleep(1.1)
    assert await client.numa_borrows() == []


async def test_a_call_that_is_never_answered_is_tried_again_after_65_seconds(engine):
    engine.faults.append(EngineFault(delay=1e6))
    client = UbseClient(connect=engine.connect, timeout=1)
    with pytest.raises(UbseTimeoutError):
        await client.urma_devices()
    engine.faults.clear()
    await asyncio.sleep(65.1)
    assert len(await client.urma_devices()) == 2


async def test_an_old_daemon_is_never_sent_the_operation_that_now_allocates(engine):
    engine.faults.append(EngineFault(Call.URMA_DEVICES, status=50))
    with pytest.raises(UbseStatusError):
        await UbseClient(connect=engine.connect).urma_devices()
    assert engine.requests == {(5, 4): 1}
