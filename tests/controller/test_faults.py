"""The faults of the fabric, from the simulated hardware to status, Events and metrics."""

import asyncio

import pytest

from simulator.cluster.apiserver.server import ApiFault
from simulator.hardware.machines import STATE_CALLS, UbseFault
from simulator.hardware.ubse.engine import EngineFault
from superpod.ubse.codec import Call
from testing.rig import STALE_AFTER, until

HEALTHY, CONSISTENT, CURRENT = "FabricHealthy", "MembershipConsistent", "ReportsCurrent"
ACCEPT = "matrix.openfuyao.cn/accept-cabling"
EIGHT = " ".join(f"n{slot}" for slot in range(1, 9))
HOURS_8 = 8 * 3600


async def started(rig, nodes="n1 n2 n3 n4"):
    """The agents sample at different moments, as real ones do."""
    rig.domain(0, nodes, label="0", agents=False)
    rig.controller()
    for node in nodes.split():
        rig.agent(node)
        await asyncio.sleep(30 / len(nodes.split()))
    await rig.shows("0", HEALTHY, "True", "Healthy")
    rig.history.clear()
    return rig


@pytest.fixture
async def four(rig):
    return await started(rig)


def ever_listed(rig):
    statuses = (c.new.get("status", {}) for c in rig.history if c.plural == "superpods" and c.new)
    return {" ".join([f["reason"], *f["nodes"]]) for s in statuses for f in s.get("faults", ())}


def history(rig):
    """Every fault in the status, open or ended."""
    faults = rig.superpod("0")["status"].get("faults", ())
    return sorted(" ".join([fault["reason"], *fault["nodes"]]) for fault in faults)


def ever_given(rig, kind):
    statuses = (c.new.get("status", {}) for c in rig.history if c.plural == "superpods" and c.new)
    return {c["reason"] for s in statuses for c in s.get("conditions", ()) if c["type"] == kind}


def refuse(rig, calls, status=30):
    for engine in rig.engines.values():
        engine.faults += [EngineFault(call, status=status) for call in calls]


@pytest.mark.parametrize("node", ["n1", "n2", "n5"], ids=["master", "standby", "agent"])
async def test_a_dead_node_is_named_once_within_a_minute_and_until_it_returns(rig, node):
    await started(rig, EIGHT)
    rig.lose(node)
    await until(lambda: rig.faults("0"), within=60)
    await asyncio.sleep(2 * STALE_AFTER)
    assert rig.condition("0", HEALTHY)["message"] == f"{node} has no link to any peer"
    (fault,) = rig.superpod("0")["status"]["faults"]
    began = await rig.metric("controller-1", "superpod_fault_start_time_seconds", nodes=node)
    assert began == [pytest.approx(rig.env.now() - 2 * STALE_AFTER, abs=1.1)]

    rig.restore(node)
    await rig.shows("0", HEALTHY, "True", "Healthy")
    (ended,) = rig.superpod("0")["status"]["faults"]
    assert ended == fault | {"until": ended["until"]}
    assert ever_listed(rig) == {f"LinkMissing {node}"}
    assert await rig.metric("controller-1", "superpod_fault_start_time_seconds") == []
    told = [reason for _, reason, _ in rig.events("superpod-0")]
    assert (told.count("LinkMissing"), told.count("FaultEnded")) == (1, 1)


@pytest.mark.parametrize("agents_down", [[], ["agent/n8"]])
async def test_an_orderly_shutdown_and_boot_name_only_that_node(rig, agents_down):
    await started(rig, EIGHT)
    stop = rig.hardware.inject("n5", UbseFault("down"))
    await asyncio.sleep(60)
    await rig.stop(*agents_down)
    rig.lose("n5")
    await asyncio.sleep(60)
    assert rig.faults("0") == ["LinkMissing n5"]
    rig.restore("n5")
    await asyncio.sleep(60)
    assert rig.faults("0") == ["NodeOffline n5"]
    stop()
    await asyncio.sleep(60)
    assert history(rig) == ["LinkMissing n5", "NodeOffline n5", "NodeOffline n5"]


@pytest.mark.parametrize("master_returns", [True, False])
@pytest.mark.parametrize("reason", ["LinkMissing", "NodeOffline"])
async def test_a_server_added_later_keeps_its_fault_under_a_new_master(
    four, reason, master_returns
):
    """Only the daemons that started after it was added still list its slot."""
    four.add_node("n5", "domain-0", "0", starting=True)
    four.agent("n5")
    await asyncio.sleep(200)
    if reason == "LinkMissing":
        four.lose("n5")
    else:
        four.fabric.isolate(["n5"], cables=False)
    await asyncio.sleep(60)
    four.lose("n1")
    await asyncio.sleep(20)
    if master_returns:
        four.restore("n1")
    await asyncio.sleep(2 * STALE_AFTER)
    assert [fault for fault in history(four) if "n5" in fault] == [f"{reason} n5"]
    assert f"{reason} n5" in four.faults("0")


async def test_a_live_node_that_loses_all_its_cables_is_named_once(rig):
    await started(rig, EIGHT)
    for peer in set(EIGHT.split()) - {"n5"}:
        rig.fabric.set_link("n5", peer, up=False)
    await asyncio.sleep(120)
    assert history(rig) == ["LinkMissing n5"]


@pytest.mark.parametrize("wait", [0, 8, 16, 24])
@pytest.mark.parametrize("cable", [None, 1])
@pytest.mark.parametrize("loss", ["daemon", "server"])
async def test_a_fault_of_a_pair_stays_one_fault_while_an_end_is_away(four, loss, cable, wait):
    four.fabric.set_link("n3", "n4", up=False, cable=cable)
    await asyncio.sleep(120 + wait)
    for away in (True, False):
        if loss == "daemon":
            four.engines["n4"].switch(running=not away)
        else:
            (four.lose if away else four.restore)("n4")
        await asyncio.sleep(120)
    pair = "LinkDegraded n3 n4" if cable else "LinkMissing n3 n4"
    assert history(four) == sorted(
        [pair, "NodeOffline n4" if loss == "daemon" else "LinkMissing n4"]
    )


@pytest.mark.parametrize("size", [3, 4])
@pytest.mark.parametrize("wait", [0, 10, 20])
async def test_a_rolling_upgrade_of_ubs_engine_names_each_node_once(rig, size, wait):
    nodes = EIGHT.split()[:size]
    await started(rig, " ".join(nodes))
    await asyncio.sleep(wait)
    for node in nodes:
        for running, seconds in ((False, 70), (True, 40)):
            rig.engines[node].switch(running=running)
            await asyncio.sleep(seconds)
    assert history(rig) == [f"NodeOffline {node}" for node in nodes]


async def test_an_empty_slot_is_not_taken_for_a_member_without_an_agent(rig):
    domain = rig.domain(0, "n1 n2 n3", label="0", agents=False)
    rig.hardware.add("empty", domain)
    for node in rig.fabric.servers:
        rig.hardware.set_power(node, on=False)
    for node in ("n1", "n2", "n3"):
        rig.restore(node)
    rig.controller()
    await rig.shows("0", HEALTHY, "True", "Healthy")
    assert rig.report("n1")["node_network_topology_info"]["offlineSlots"] == [4]
    rig.labelled("0", "other")
    await rig.shows("0", HEALTHY, "Unknown", "LinksUnknown")
    assert history(rig) == []


async def test_nodes_that_are_not_named_after_their_hosts_are_missing_only_once_known(rig):
    rig.domain(None, "n1 n2 n3", agents=False)
    rig.labelled(None, "master")
    for name in ("n1", "n2", "n3"):
        rig.fabric.servers[name].host_name = f"blade-{name}"
    rig.controller()
    for name in ("n1", "n2", "n3"):
        rig.agent(name)
        await asyncio.sleep(10)
    assert ever_listed(rig) == set()
    await rig.stop("agent/n3")
    rig.storage.delete("nodes", "n3")
    await asyncio.sleep(400)
    assert rig.faults("ub-blade-n1") == ["ServerMissing blade-n3"]


async def test_renaming_a_host_is_no_fault(four):
    four.fabric.servers["n3"].host_name = "blade3"
    for running in (False, True):
        four.engines["n3"].switch(running=running)
        await asyncio.sleep(2)
    await asyncio.sleep(200)
    assert history(four) == []


async def test_every_fault_of_a_large_split_has_its_event(rig):
    nodes = [f"n{slot}" for slot in range(1, 17)]
    await started(rig, " ".join(nodes))
    rig.fabric.isolate(nodes[8:])
    await asyncio.sleep(300)
    assert len(rig.faults("0")) == 64
    assert sum("no link between" in message for _, _, message in rig.events("superpod-0")) >= 64


async def test_the_survivor_of_two_names_the_other(rig):
    await started(rig, "n1 n2")
    rig.lose("n2")
    await asyncio.sleep(2 * STALE_AFTER)
    assert rig.faults("0") == sorted(ever_listed(rig)) == ["LinkMissing n2"]


@pytest.mark.parametrize("node", ["n1", "n3"], ids=["master", "agent"])
async def test_a_dead_daemon_is_offline_and_no_link_is_missing(four, node):
    four.engines[node].switch(running=False)
    await four.shows("0", HEALTHY, "False", "NodeOffline", within=60)
    await asyncio.sleep(2 * STALE_AFTER)
    assert four.faults("0") == sorted(ever_listed(four)) == [f"NodeOffline {node}"]


@pytest.mark.parametrize("seen_by", [None, "n3"])
async def test_one_cut_cable_of_two_degrades_the_link(four, seen_by):
    four.fabric.set_link("n3", "n4", up=False, cable=1, seen_by=seen_by)
    message = await four.shows("0", HEALTHY, "False", "LinkDegraded", within=60)
    assert (message, four.faults("0")) == (
        "n3 and n4 have 1 of their 2 cables",
        ["LinkDegraded n3 n4"],
    )


@pytest.mark.parametrize("seen_by", [None, "n3"])
async def test_accepted_cabling_lasts_until_the_pair_is_whole_and_covers_no_other(four, seen_by):
    four.fabric.set_link("n3", "n4", up=False, cable=1, seen_by=seen_by)
    await four.shows("0", HEALTHY, "False", "LinkDegraded")
    four.storage.edit(
        "superpods", "superpod-0", lambda s: s["metadata"]["annotations"].update({ACCEPT: ""})
    )
    await four.shows("0", HEALTHY, "True", "Healthy", within=6)
    await until(lambda: ACCEPT not in four.superpod("0")["metadata"]["annotations"], within=1)
    await four.stop("controller-1")
    four.controller()
    four.fabric.set_link("n1", "n2", up=False, cable=2)
    for running in (False, True):
        four.engines["n3"].switch(running=running)
        await asyncio.sleep(100)
    assert four.faults("0") == ["LinkDegraded n1 n2"]

    four.fabric.set_link("n3", "n4", up=True)
    await until(lambda: "acceptedCabling" not in four.superpod("0")["status"])
    four.fabric.set_link("n3", "n4", up=False, cable=1)
    await until(lambda: "LinkDegraded n3 n4" in four.faults("0"))


@pytest.mark.parametrize("node", ["n1", "n3"], ids=["master", "agent"])
async def test_a_node_that_boots_while_cut_off_is_an_isolated_member(four, node):
    four.lose(node)
    four.fabric.isolate([node])
    await asyncio.sleep(60)
    four.restore(node)
    await asyncio.sleep(2 * STALE_AFTER)
    assert four.report(node)["node_network_topology_info"]["peers"][1:] == []
    assert four.faults("0") == [f"LinkMissing {node}"]
    assert ever_given(four, CONSISTENT) == {"Consistent"}


async def test_a_mesh_that_falls_in_two_is_one_domain_with_missing_links(four):
    four.fabric.isolate(["n3", "n4"])
    await asyncio.sleep(300)
    assert four.faults("0") == [f"LinkMissing n{a} n{b}" for a in (1, 2) for b in (3, 4)]
    assert ever_given(four, CONSISTENT) == {"Consistent"}


async def test_a_healthy_clos_network_claims_no_links_and_no_used_memory(rig):
    rig.domain(0, "n1 n2", clos=True)
    rig.controller()
    message = await rig.shows("0", HEALTHY, "True", "Healthy")
    assert message == "no URMA device is faulty; in a Clos network UBS Engine shows no links"
    await rig.shows("0", CONSISTENT, "Unknown", "NotApplicable")
    await rig.shows("0", CURRENT, "True", "AllCurrent")
    nodes = rig.superpod("0")["spec"]["groups"][0]["nodes"]
    assert [node["memory"] for node in nodes] == [{"total": "256Gi"}] * 2
    rig.fabric.set_urma("n2", "bonding_dev_1", faulty=True)
    await rig.shows("0", HEALTHY, "False", "UrmaFault")


async def test_ai_mode_is_no_fault_and_its_reports_can_go_stale(rig):
    rig.domain(None, "n1 n2", ai=True, mind_cluster_id=0)
    rig.controller()
    await asyncio.sleep(2 * STALE_AFTER)
    assert rig.condition("0", HEALTHY)["reason"] == "NotApplicable"
    assert rig.condition("0", CURRENT)["reason"] == "AllCurrent"
    await rig.stop("agent/n1")
    await rig.shows("0", CURRENT, "False", "ReportStale", within=STALE_AFTER + 10)


async def test_two_racks_under_one_label_are_judged_each_by_itself(rig):
    rig.domain(0, "a1 a2 a3 a4", label="0")
    rig.domain(0, "b1 b2 b3 b4", label="0")
    rig.controller()
    await rig.shows("0", CURRENT, "True", "AllCurrent")
    message = await rig.shows("0", HEALTHY, "Unknown", "LinksUnknown")
    assert message == "no link joins these UB domains: (a1, a2, a3, a4), (b1, b2, b3, b4)"
    rig.fabric.set_link("a1", "a3", up=False)
    rig.lose("b2")
    await asyncio.sleep(2 * STALE_AFTER)
    assert ever_listed(rig) == {"LinkMissing a1 a3", "LinkMissing b2"}


async def test_racks_with_equal_host_names_under_one_label_are_not_judged(rig):
    for nodes in ("a1 a2", "b1 b2"):
        rig.domain(0, nodes, label="0", host_name="localhost")
    rig.controller()
    await rig.shows("0", CONSISTENT, "False", "RepeatedSlots")
    await asyncio.sleep(60)
    assert rig.condition("0", HEALTHY)["status"] == "Unknown"


async def test_a_cabled_server_without_a_node_is_missing_until_it_is_powered_off(four):
    await four.stop("agent/n4")
    four.storage.delete("nodes", "n4")
    await four.shows("0", HEALTHY, "False", "ServerMissing", within=6)
    assert four.faults("0") == ["ServerMissing n4"]
    four.hardware.set_power("n4", on=False)
    await four.shows("0", HEALTHY, "True", "Healthy")


@pytest.mark.parametrize("label", ["0", None])
async def test_a_node_without_an_agent_is_not_missing_whatever_its_host_name(rig, label):
    domain = rig.domain(0, "n1 n2", label="0")
    rig.add_node("n3", domain, label, host_name="Blade3.example.org")
    rig.controller()
    await asyncio.sleep(120)
    assert ever_listed(rig) == set()


async def test_a_fault_stays_open_while_the_reports_are_silent(four):
    four.fabric.set_link("n1", "n2", up=False)
    await four.shows("0", HEALTHY, "False", "LinkMissing")
    before = four.superpod("0")["status"]["faults"]
    for answers in four.answers.values():
        answers.has_master = False
    await four.shows("0", HEALTHY, "Unknown", "LinksUnknown")
    assert four.superpod("0")["status"]["faults"] == before


async def test_the_last_twenty_ended_faults_are_kept_newest_first(four):
    for number in range(25):
        for faulty, reason in ((True, "UrmaFault"), (False, "Healthy")):
            four.fabric.set_urma(f"n{number % 4 + 1}", "bonding_dev_1", faulty=faulty)
            await four.shows("0", HEALTHY, str(not faulty), reason)
    faults = four.superpod("0")["status"]["faults"]
    assert [fault["nodes"] for fault in faults] == [[f"n{n % 4 + 1}"] for n in range(24, 4, -1)]


@pytest.mark.parametrize("status", [30, 50], ids=["a role", "an older daemon"])
async def test_without_the_state_calls_faults_are_found_and_health_is_never_claimed(rig, status):
    rig.domain(0, EIGHT, label="0")
    refuse(rig, STATE_CALLS, status)
    rig.controller()
    await asyncio.sleep(120)
    rig.fabric.set_link("n1", "n2", up=False)
    rig.fabric.set_link("n3", "n4", up=False, cable=1)
    rig.lose("n7")
    await asyncio.sleep(120)
    assert rig.faults("0") == ["LinkDegraded n3 n4", "LinkMissing n1 n2", "NodeOffline n7"]
    rig.restore("n7")
    await until(lambda: len(rig.faults("0")) == 2)
    assert "Healthy" not in ever_given(rig, HEALTHY)


async def test_with_the_lists_alone_a_dead_node_and_clos_are_unknown(rig):
    rig.domain(0, "n1 n2 n3", label="0")
    rig.domain(1, "c1 c2", clos=True)
    refuse(rig, STATE_CALLS)
    for node in ("n1", "n2"):
        rig.engines[node].faults.append(EngineFault(Call.NUMA_STATS, status=30))
    rig.controller()
    await asyncio.sleep(60)
    rig.lose("n3")
    await asyncio.sleep(120)
    assert ever_given(rig, HEALTHY) == {"LinksUnknown"}
    assert rig.condition("1", CONSISTENT)["status"] == "Unknown"
    assert rig.superpod("1")["spec"]["groups"][0]["nodes"][0]["memory"] == {"total": "256Gi"}


@pytest.mark.parametrize("skew", [-HOURS_8, HOURS_8])
@pytest.mark.parametrize("whose", ["node", "controller"])
async def test_a_wrong_clock_changes_nothing(rig, whose, skew):
    rig.domain(1, "a1 a2")
    other = rig.domain(2, "b1 b2")
    rig.fabric.servers["a1"].clock_skew = skew * (whose == "node")
    rig.controller_skew = skew * (whose == "controller")
    rig.controller()
    await rig.shows("1", CURRENT, "True", "AllCurrent")
    rig.fabric.move_server("a1", other)
    await rig.reaches({"1": "a2", "2": "a1 b1 b2"}, within=60)
    await rig.stop("agent/a1")
    took = await until(lambda: rig.condition("2", CURRENT)["reason"] == "ReportStale", 2000)
    assert took == pytest.approx(STALE_AFTER, abs=10)


async def test_somebody_elses_label_does_not_make_a_stale_report_current(four):
    await four.stop("agent/n1")
    await four.shows("0", CURRENT, "False", "ReportStale", within=2000)
    four.storage.edit("matrixmetrics", "n1", lambda m: m["metadata"].update(labels={"a": "b"}))
    assert await four.writes_during(60) == 0


async def test_a_fault_whose_status_write_fails_is_told_once(four):
    four.api.inject(ApiFault("status", plural="superpods", verbs=["update"], times=3))
    four.lose("n4")
    await asyncio.sleep(120)
    assert [reason for _, reason, _ in four.events("superpod-0")].count("LinkMissing") == 1


async def test_the_pairs_of_a_split_give_way_once_one_side_turns_out_to_be_dead(four):
    four.fabric.isolate(["n3", "n4"])
    await until(lambda: len(four.faults("0")) == 4)
    for node in ("n3", "n4"):
        four.lose(node)
    await asyncio.sleep(2 * STALE_AFTER)
    assert four.faults("0") == ["LinkMissing n3", "LinkMissing n4"]
