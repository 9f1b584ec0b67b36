"""When the simulated daemons notice a change, and that they always settle."""

import asyncio
import contextlib
import itertools
from random import Random

import pytest

from simulator.hardware.machines import Hardware, UbseFault
from superpod.runtime.environment import monotonic
from superpod.ubse import UbseClient, UbseStatusError, UbseTimeoutError, UbseUnreachableError
from superpod.ubse.records import UNUSED

EVERYONE = {"n1", "n2", "n3", "n4"}


@pytest.fixture
async def rack():
    """Its master is n1, and its standby n2."""
    hardware = Hardware()
    for domain in "ab":
        hardware.fabric.add_domain(domain, 0)
    for name in sorted(EVERYONE):
        hardware.add(name, "a")
    return hardware


def client(rack, node, timeout=0.05):
    return UbseClient(connect=rack.engines[node].connect, timeout=timeout)


async def online(rack, node):
    return {row.host_name for row in await client(rack, node).cluster_info() if row.online}


async def shows_after(rack, node, seconds, expected):
    """It shows just these online after that time, and not a moment earlier."""
    await asyncio.sleep(seconds - 0.2)
    with contextlib.suppress(UbseTimeoutError):  # A call to a silent master shows nothing.
        assert await online(rack, node) != expected
    await asyncio.sleep(0.3)
    assert await online(rack, node) == expected


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        (lambda rack: rack.engines["n4"].switch(running=False), 0.5),
        (lambda rack: rack.set_power("n4", on=False), 7),
        (lambda rack: rack.inject("n4", UbseFault("silent")), 7),
        (lambda rack: rack.fabric.isolate(["n4"], cables=False), 7),
        (lambda rack: rack.remove("n4"), 7),
        (lambda rack: rack.fabric.move_server("n4", "b"), 7),
    ],
)
async def test_a_lost_peer_goes_offline_and_stays_in_the_lists(rack, fault, seconds):
    fault(rack)
    await shows_after(rack, "n3", seconds, {"n1", "n2", "n3"})
    await asyncio.sleep(3600)
    assert len(await client(rack, "n3").node_list()) == 4
    assert len(await client(rack, "n3").link_list()) == 12


async def test_the_standby_answers_fresh_calls_while_an_earlier_one_waits(rack):
    rack.inject("n1", UbseFault("silent"))
    early = asyncio.create_task(client(rack, "n3", 100).cluster_info())
    await shows_after(rack, "n3", 5, {"n2"})
    await shows_after(rack, "n3", 2, {"n2", "n3", "n4"})
    links = await client(rack, "n3").link_list()
    assert [link.socket_id for link in links if link.slot_id == 1] == [UNUSED] * 6
    assert (await early, round(monotonic())) == ([], 60)


async def test_a_hung_daemon_answers_when_it_goes_on(rack):
    end = rack.inject("n3", UbseFault("silent"))
    asyncio.get_running_loop().call_later(3, end)
    assert rack.online_with("n3") == set()
    assert (await client(rack, "n3", 5).local_node()).slot_id == 3
    assert round(monotonic()) == 3
    assert await online(rack, "n1") == rack.online_with("n3") == EVERYONE


@pytest.mark.parametrize(("node", "seconds"), [("n1", 7), ("n2", 12), ("n3", 80)])
async def test_a_cut_off_node_becomes_its_own_master_until_the_repair(rack, node, seconds):
    repair = rack.fabric.isolate([node])
    await shows_after(rack, node, seconds, {node})
    assert not any(device.healthy for device in await client(rack, node).urma_devices())
    repair()
    await shows_after(rack, node, 32, EVERYONE)


async def test_each_half_of_a_split_has_a_master(rack):
    rack.fabric.isolate(["n3", "n4"])
    await shows_after(rack, "n4", 82, {"n3", "n4"})
    assert await online(rack, "n2") == {"n1", "n2"}
    assert [rack.fabric.working_cables("n3", peer) for peer in ("n1", "n4")] == [0, 2]


async def test_cut_cables_do_not_part_the_daemons(rack):
    for peer in ("n1", "n2", "n3"):
        rack.fabric.set_link("n4", peer, up=False)
    await asyncio.sleep(100)
    assert await online(rack, "n4") == EVERYONE
    assert len(await client(rack, "n4").cable_list()) == 6


async def test_a_new_server_goes_through_its_start(rack):
    rack.add("n5", "a", starting=True)
    with pytest.raises(UbseUnreachableError):
        await client(rack, "n5").local_node()
    await asyncio.sleep(1.1)
    with pytest.raises(UbseStatusError, match="status 50"):
        await client(rack, "n5").local_node()
    assert await client(rack, "n5").node_list() == []
    await asyncio.sleep(1)
    assert {node.host_name for node in await client(rack, "n5").node_list()} == EVERYONE
    await shows_after(rack, "n5", 5.9, EVERYONE | {"n5"})


async def test_a_node_that_boots_while_cut_off_lists_its_peers_offline(rack):
    rack.set_power("n4", on=False)
    rack.fabric.isolate(["n4"])
    rack.set_power("n4", on=True)
    await asyncio.sleep(2)
    rows = await client(rack, "n4").cluster_info()
    assert [row.role for row in rows] == [None, None, None, "master"]


@pytest.mark.parametrize("seed", range(60))
async def test_whatever_happens_the_replies_settle_on_the_hardwares_truth(rack, seed):
    random, fabric, endings = Random(seed), rack.fabric, []
    for _ in range(random.randint(1, 25)):
        node, peer = random.sample(sorted(EVERYONE), 2)
        match random.randrange(8):
            case 0:
                rack.set_power(node, on=not fabric.servers[node].powered)
            case 1:
                endings.append(rack.inject(node, UbseFault(random.choice(["down", "silent"]))))
            case 2:
                endings.append(fabric.isolate({node, random.choice([node, peer])}))
            case 3 if fabric.graph.has_edge(node, peer):
                fabric.set_link(node, peer, up=False, cable=random.choice([1, 2]), seen_by=node)
            case 4 if random.random() < 0.3:
                fabric.move_server(node, "b" if fabric.servers[node].domain.name == "a" else "a")
            case _ if endings:
                endings.pop(random.randrange(len(endings)))()
        await asyncio.sleep(random.choice([0, 0.3, 1, 3, 6, 11, 29, 79]))
    await asyncio.sleep(83)
    for node in filter(rack.online_with, sorted(EVERYONE)):
        group = rack.online_with(node)
        assert await online(rack, node) == group
        cables = [cable for cable in await client(rack, node).cable_list() if cable.link_id]
        pairs = itertools.combinations(group, 2)
        assert len(cables) == sum(itertools.starmap(fabric.working_cables, pairs))
