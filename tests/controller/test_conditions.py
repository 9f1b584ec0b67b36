import asyncio

from simulator.hardware.ubse.engine import EngineFault
from superpod.ubse.codec import Call

HEALTHY, CONSISTENT = "FabricHealthy", "MembershipConsistent"


async def test_a_cut_link_and_a_urma_fault_come_and_go(rig):
    rig.domain(0, "n1 n2 n3")
    rig.controller()
    await rig.shows("0", HEALTHY, "True", "Healthy")
    rig.fabric.set_link("n3", "n1", up=False)
    assert await rig.shows("0", HEALTHY, "False", "LinkMissing") == "no link between n1 and n3"
    since = rig.condition("0", HEALTHY)["lastTransitionTime"]
    rig.fabric.set_link("n3", "n1", up=True)
    rig.fabric.set_urma("n2", "bonding_dev_1", faulty=True)
    assert "n2/bonding_dev_1" in await rig.shows("0", HEALTHY, "False", "UrmaFault")
    assert rig.condition("0", HEALTHY)["lastTransitionTime"] == since
    rig.fabric.set_urma("n2", "bonding_dev_1", faulty=False)
    await rig.shows("0", HEALTHY, "True", "Healthy")
    assert rig.condition("0", HEALTHY)["lastTransitionTime"] > since


async def test_peers_notice_a_dead_member_that_never_reported(rig):
    rig.domain(0, "n1 n2 n3", label="0", agents=False)
    rig.hardware.set_power("n3", on=False)
    rig.agent("n1")
    rig.controller()
    assert await rig.shows("0", HEALTHY, "False", "LinkMissing") == "n3 has no link to any peer"


async def test_one_node_without_urma_is_healthy(rig):
    rig.domain(0, "n1")
    rig.engines["n1"].faults.append(EngineFault(Call.URMA_DEVICES, status=41))
    rig.controller()
    await rig.shows("0", HEALTHY, "True", "Healthy")
    await rig.shows("0", "ReportsCurrent", "True", "AllCurrent")


async def test_two_domains_under_one_label(rig):
    rig.domain(0, "a1 a2", label="0")
    rig.domain(0, "b1 b2", label="0")
    rig.controller()
    await asyncio.sleep(20)
    message = await rig.shows("0", CONSISTENT, "False", "RepeatedSlots")
    assert "slot 1 (a1, b1), slot 2 (a2, b2)" in message
    assert "separate UB domains: (a1, a2), (b1, b2)" in message
    rig.label("b1", "1")
    rig.label("b2", "1")
    await rig.shows("0", CONSISTENT, "True", "Consistent")
    await rig.shows("1", CONSISTENT, "True", "Consistent")


async def test_disjoint_peers_without_a_repeated_slot(rig):
    rig.domain(0, "a1")
    rig.domain(0, "gone b2", agents=False)
    rig.fabric.remove_server("gone")
    # Only a daemon that has started since then does not list the slot as one of its own.
    for running in (False, True):
        rig.engines["b2"].switch(running=running)
    rig.agent("b2")
    rig.controller()
    await rig.shows("0", CONSISTENT, "False", "DisjointPeers")


async def test_a_label_that_parts_peers_shows_on_both_sides(rig):
    rig.domain(0, "n1 n2 n3")
    rig.controller()
    await rig.shows("0", CONSISTENT, "True", "Consistent")
    rig.label("n1", "7")
    message = await rig.shows("0", CONSISTENT, "False", "LabelDisagrees")
    assert message == "a label separates UB peers: (n2, n3) from (n1) in SuperPod 7"
    await rig.shows("7", CONSISTENT, "False", "LabelDisagrees")
    rig.storage.delete("nodes", "n1")
    await rig.shows("0", CONSISTENT, "True", "Consistent", within=6)


async def test_host_names_that_repeat_between_racks_raise_no_alarm(rig):
    rig.domain(0, "a1 a2", label="a", host_name="localhost")
    rig.domain(0, "b1 b2", label="b", host_name="localhost")
    rig.controller()
    await asyncio.sleep(20)
    assert [rig.condition(i, CONSISTENT)["status"] for i in "ab"] == ["True", "True"]


async def test_messages_stay_short_in_a_large_superpod(rig):
    rig.labelled("0", " ".join(f"n{number:03}" for number in range(384)))
    rig.controller()
    message = await rig.shows("0", "ReportsCurrent", "False", "ReportMissing")
    assert message == "no report: n000, n001, n002, n003, n004 and 379 more"
    assert rig.condition("0", CONSISTENT)["status"] == "Unknown"
