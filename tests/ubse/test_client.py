import asyncio

import pytest

from simulator.hardware.ubse.engine import EngineFault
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


async def test_a_stuck_call_is_repeated_only_once_until_the_daemon_is_done_with_it(engine):
    engine.faults.append(EngineFault(Call.NUMA_BORROWS, delay=40))
    client = UbseClient(connect=engine.connect, timeout=1)
    while monotonic() < 39:
        with pytest.raises(UbseTimeoutError):
            await client.numa_borrows()
        await asyncio.gather(client.local_node(), client.shm_list())
        await asyncio.sleep(0.5)
    assert engine.requests[Call.NUMA_BORROWS.value] == 2
    assert engine.most_in_progress == 3
    engine.faults.clear()
    await asyncio.sleep(1.1)
    assert await client.numa_borrows() == []


async def time_out(*calls):
    for call in calls:
        with pytest.raises(UbseTimeoutError):
            await call()


async def test_a_new_master_is_asked_8_seconds_after_a_silent_one(engine):
    engine.faults.append(EngineFault(delay=60))
    client = UbseClient(connect=engine.connect)
    await time_out(client.node_list)
    engine.faults.clear()
    await asyncio.sleep(2.9)
    await time_out(client.node_list)
    assert monotonic() == pytest.approx(7.9)
    await asyncio.sleep(0.2)
    assert len(await client.node_list()) == 2
    # The call flows again, even while three requests are overdue.
    engine.faults += [EngineFault(call, delay=60) for call in (Call.SHM_LIST, Call.LINK_LIST)]
    await time_out(client.shm_list, client.link_list)
    assert len(await client.node_list()) == 2
    assert engine.in_progress == 3


async def test_nothing_is_repeated_while_three_requests_are_overdue(engine):
    engine.faults.append(EngineFault(delay=60))
    client = UbseClient(connect=engine.connect, timeout=1)
    await time_out(client.node_list, client.link_list)
    await asyncio.sleep(10)
    await asyncio.gather(time_out(client.node_list), time_out(client.link_list))
    assert engine.in_progress == engine.requests.total() == 3


async def test_a_repeat_does_not_delay_other_calls(engine):
    engine.faults.append(EngineFault(Call.NODE_LIST, delay=60))
    client = UbseClient(connect=engine.connect)
    await time_out(client.node_list)
    await asyncio.sleep(5)
    repeat = asyncio.create_task(time_out(client.node_list))
    await asyncio.sleep(1)
    await client.local_node()
    assert (engine.in_progress, repeat.done()) == (2, False)
    await repeat


async def test_a_call_that_is_never_answered_is_tried_again_after_65_seconds(engine):
    engine.faults.append(EngineFault(delay=1e6))
    client = UbseClient(connect=engine.connect, timeout=1)
    await time_out(client.urma_devices)
    await asyncio.sleep(8)
    await time_out(client.urma_devices)
    engine.faults.clear()
    await asyncio.sleep(55.9)
    await time_out(client.urma_devices)
    await asyncio.sleep(0.2)
    assert len(await client.urma_devices()) == 2


async def test_an_old_daemon_is_never_sent_the_operation_that_now_allocates(engine):
    engine.faults.append(EngineFault(Call.URMA_DEVICES, status=50))
    with pytest.raises(UbseStatusError):
        await UbseClient(connect=engine.connect).urma_devices()
    assert engine.requests == {(5, 4): 1}


async def test_a_reply_that_comes_together_with_the_timeout_counts(engine):
    engine.faults.append(EngineFault(delay=2))
    assert (await UbseClient(connect=engine.connect, timeout=2).local_node()).slot_id == 1
