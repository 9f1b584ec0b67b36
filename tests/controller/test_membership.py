import asyncio

import pytest

from simulator.cluster.apiserver.server import ApiFault
from simulator.hardware.fabric import GI
from simulator.hardware.ubse.engine import EngineFault
from superpod.api.names import Pair
from testing.rig import CRDS, DEBOUNCE, STALE_AFTER, until


@pytest.fixture
async def reported(rig):
    """Three unlabelled nodes that report the id 3."""
    rig.domain(3, "n1 n2 n3")
    rig.controller()
    await rig.reaches({"3": "n1 n2 n3"})
    await rig.shows("3", "ReportsCurrent", "True", "AllCurrent")
    return rig


def sizes(rig):
    """Every size that a HyperNode has had since it was first whole."""
    changes = [c for c in rig.history if c.plural == "hypernodes"]
    seen = [len(c.new["spec"]["members"]) if c.new else 0 for c in changes]
    return set(seen[seen.index(max(seen)) :])


async def test_the_label_wins_then_the_report_and_zero_is_an_id(rig):
    rig.domain(0, "a1 a2 a3")
    rig.domain(None, "b1 b2")
    rig.labelled("7", "c1")
    rig.label("a2", "7")
    rig.label("a3", "")
    rig.controller()
    await rig.reaches({"0": "a1 a3", "7": "a2 c1", "ub-b1": "b1 b2"})
    await rig.shows("7", "ReportsCurrent", "False", "ReportMissing")
    assert rig.superpod("0")["status"]["members"][0]["source"] == "report"
    assert rig.superpod("7")["status"]["members"] == [
        {"name": "a2", "source": "label", "slotId": 2, "hostName": "a2"},
        {"name": "c1", "source": "label"},
    ]
    assert rig.superpod("7")["spec"]["groups"][0]["nodes"] == [
        {"name": "a2", "ip": "10.8.0.2", "memory": {"total": "256Gi", "used": "128Gi"}},
        {"name": "c1", "ip": "10.8.0.6"},
    ]


async def test_removing_the_label_of_a_node_without_an_id_or_peers_takes_one_debounce(rig):
    rig.domain(None, "n1 n2", label="0", clos=True)
    rig.controller()
    await rig.reaches({"0": "n1 n2"})
    await asyncio.sleep(60)
    rig.label("n1", None)
    assert DEBOUNCE <= await rig.reaches({"0": "n2"}) < DEBOUNCE + 0.5


async def test_later_events_do_not_extend_the_debounce(rig):
    rig.labelled("0", "n1 n2")
    rig.controller()
    await rig.reaches({"0": "n1 n2"})
    await asyncio.sleep(60)
    rig.label("n1", "1")
    for second in range(int(DEBOUNCE) + 1):
        rig.label("n2", f"noise-{second}")
        await asyncio.sleep(1)
    assert rig.layout()["1"] == "n1"


async def test_only_an_existing_node_is_a_member(reported):
    reported.storage.delete("nodes", "n2")
    assert await reported.reaches({"3": "n1 n3"}) < DEBOUNCE + 0.5
    assert "n2" in reported.all("matrixmetrics")


async def test_not_ready_and_cordoned_nodes_stay_members_without_a_write(reported):
    not_ready = {"conditions": [{"type": "Ready", "status": "False"}]}
    reported.storage.edit("nodes", "n1", lambda n: n["status"].update(not_ready), status=True)
    reported.storage.edit("nodes", "n2", lambda n: n.update(spec={"unschedulable": True}))
    assert await reported.writes_during(STALE_AFTER * 2) == 0
    assert reported.layout() == {"3": "n1 n2 n3"}


async def test_every_label_value_gives_a_superpod(rig):
    values = ["Rack_A", "rack_a", "rack-a", "a..b", "a.-b", "A" * 63, "9" * 63, "007", "7"]
    for number, value in enumerate(values):
        rig.labelled(value, f"n{number}")
    rig.controller()
    await until(lambda: rig.layout() == {value: f"n{n}" for n, value in enumerate(values)})
    for number, value in enumerate(values):
        reference = rig.all("superpods")[Pair.of_id(value).superpod]["spec"]["hyperNodeRef"]
        assert rig.hypernodes()[reference.removeprefix("hn-t1-")] == f"n{number}"


async def test_replacing_an_agent_never_changes_membership(reported):
    await reported.stop("agent/n1")
    await asyncio.sleep(120)
    reported.engines["n1"].switch(running=False)
    reported.agent("n1")
    await asyncio.sleep(STALE_AFTER * 2)
    reported.engines["n1"].switch(running=True)
    await reported.shows("3", "ReportsCurrent", "True", "AllCurrent")
    assert sizes(reported) == {3}


async def test_a_stale_report_shows_as_a_condition_and_shrinks_nothing(reported):
    await reported.stop("agent/n1")
    took = await until(lambda: reported.condition("3", "ReportsCurrent")["status"] == "False", 2000)
    assert took == pytest.approx(STALE_AFTER, abs=15)
    assert await reported.shows("3", "ReportsCurrent", "False", "ReportStale") == "stale report: n1"
    assert await reported.writes_during(STALE_AFTER * 3) == 0
    assert sizes(reported) == {3}


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (EngineFault(status=30), "PermissionDenied"),
        (EngineFault(garbled=True), "BrokenReply"),
        (EngineFault(delay=60), "Timeout"),
    ],
)
async def test_failing_calls_show_as_a_condition_and_shrink_nothing(reported, fault, reason):
    reported.engines["n1"].faults.append(fault)
    assert reason in await reported.shows("3", "ReportsCurrent", "False", "ReadFailing")
    await asyncio.sleep(STALE_AFTER * 2)
    assert sizes(reported) == {3}
    assert "memory" in reported.superpod("3")["spec"]["groups"][0]["nodes"][0]


async def test_an_empty_node_list_shows_as_a_condition_and_shrinks_nothing(reported):
    for answers in reported.answers.values():
        answers.has_master = False
    await asyncio.sleep(STALE_AFTER * 2)
    assert "EmptyList" in await reported.shows("3", "ReportsCurrent", "False", "ReadFailing")
    assert reported.condition("3", "FabricHealthy")["status"] == "Unknown"
    assert sizes(reported) == {3}


async def lose_id(rig, how):
    if how == "deleted":
        await rig.stop("agent/n1")
        rig.storage.delete("matrixmetrics", "n1")
    else:
        rig.fabric.servers["n1"].firmware = how
    await rig.shows("3", "ReportsCurrent", "False", "MemberHeld")


@pytest.mark.parametrize(("how", "then"), [("deleted", {}), ("zero", {"0": "n1"})])
async def test_a_lost_id_is_held_for_stale_after_across_restarts(reported, how, then):
    await lose_id(reported, how)
    await asyncio.sleep(STALE_AFTER / 2)
    await reported.stop("controller-1")
    reported.controller()
    took = await reported.reaches({"3": "n2 n3"} | then, within=STALE_AFTER)
    assert STALE_AFTER / 2 <= took + 1 < STALE_AFTER / 2 + DEBOUNCE + 3


async def test_a_node_without_peers_whose_id_vanishes_is_held(rig):
    rig.domain(3, "n1 n2", clos=True)
    rig.controller()
    await rig.shows("3", "ReportsCurrent", "True", "AllCurrent")
    await lose_id(rig, "absent")
    assert await rig.reaches({"3": "n2"}, within=STALE_AFTER + DEBOUNCE + 2) >= STALE_AFTER - 1


async def test_an_id_that_comes_back_ends_the_hold(reported):
    for _ in range(2):
        await lose_id(reported, "zero")
        await asyncio.sleep(STALE_AFTER * 0.8)
        reported.fabric.servers["n1"].firmware = "ok"
        await reported.shows("3", "ReportsCurrent", "True", "AllCurrent")
    assert sizes(reported) == {3}


async def test_a_held_member_survives_the_deletion_of_both_objects(reported):
    await lose_id(reported, "deleted")
    reported.storage.delete("superpods", "superpod-3")
    reported.storage.delete("hypernodes", "hn-t1-3")
    assert await reported.reaches({"3": "n1 n2 n3"}) < DEBOUNCE + 0.5


async def test_a_label_or_another_id_moves_a_node_without_a_hold(reported):
    await lose_id(reported, "zero")
    reported.label("n1", "9")
    reported.fabric.move_server("n2", reported.domain(4, ""))
    await reported.reaches({"3": "n3", "4": "n2", "9": "n1"}, within=55)


async def test_a_malformed_report_is_logged_and_loses_nothing(reported, caplog):
    def loosen(crd):
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema

    await reported.stop("agent/n1")
    reported.storage.edit(CRDS, "matrixmetrics.matrix.openfuyao.cn", loosen)
    garbage = {"node_network_topology_info": {"slotId": "one"}}
    reported.storage.edit("matrixmetrics", "n1", lambda m: m.update(spec=garbage))
    assert "slotId" in await reported.shows("3", "ReportsCurrent", "False", "ReportMalformed")
    assert "MatrixMetric n1 is malformed: Expected `int`, got `str`" in caplog.text
    await reported.stop("controller-1")
    reported.controller()
    await asyncio.sleep(STALE_AFTER * 2)
    assert sizes(reported) == {3}
    reported.install_crd("matrixmetrics")
    reported.agent("n1")
    await reported.shows("3", "ReportsCurrent", "True", "AllCurrent")


@pytest.mark.parametrize("running", [True, False])
async def test_edits_and_stray_superpods_are_undone(reported, running):
    def vandalise(superpod):
        superpod["spec"]["groups"][0]["nodes"][0] = {"name": "outsider"}
        superpod["spec"] |= {"superPodId": "4", "tier": 2, "hyperNodeRef": "other"}
        superpod["metadata"]["labels"]["team"] = "ml"

    reported.labelled(None, "outsider")
    before, uids = reported.superpod("3"), reported.uids()
    if not running:
        await reported.stop("controller-1")
    reported.storage.edit("superpods", "superpod-3", vandalise)
    for name in ("superpod-9", "hand-made", "hn-t1-3"):
        group = {"name": "group-0", "tier": 1, "nodes": [{"name": "outsider"}]}
        spec = {"superPodId": "9", "tier": 1, "groups": [group]}
        reported.storage.create("superpods", {"metadata": {"name": name}, "spec": spec})
    if not running:
        reported.controller()
    await reported.reaches({"3": "n1 n2 n3"}, within=DEBOUNCE + 1)
    assert reported.superpod("3")["spec"] == before["spec"]
    assert reported.superpod("3")["metadata"]["labels"]["team"] == "ml"
    assert reported.uids() == uids


async def test_a_thousand_unchanged_nodes_cost_no_request_in_two_resyncs_and_a_restart(rig):
    # The controller would keep looking for a kind that is not installed.
    for plural in ("podgroups", "jobs"):
        rig.install_crd(plural)
    for index in range(125):
        rig.labelled(str(index), " ".join(f"n{index}-{slot}" for slot in range(8)))
    rig.storage.observers.clear()
    rig.controller()
    await asyncio.sleep(30)
    assert rig.writes() == {
        "superpodconfigs": 1,
        "hypernodes": 125,
        "superpods": 2 * 125,
        "events": 2 * 125,
        "nodes": 1000,
    }
    reads = rig.api.count("controller", ("get", "list"))
    assert await rig.writes_during(620) == 0
    assert rig.api.count("controller", ("get", "list")) == reads
    await rig.stop("controller-1")
    rig.controller()
    assert await rig.writes_during(60) == 0

    rig.label("n0-0", "1")
    # On each side a HyperNode, a spec, a status, and Events for the move and for its report.
    # The last write is the Node's label.
    assert await rig.writes_during(60) == 2 * 3 + 2 * 2 + 1


async def test_memory_alone_is_written_once_in_30_seconds(rig):
    rig.domain(0, "n1", agents=False)
    rig.agent("n1", interval=1, topology_interval=1)
    rig.controller()
    await rig.shows("0", "ReportsCurrent", "True", "AllCurrent")
    before = rig.api.count("controller")
    for second in range(120):
        rig.fabric.set_used("n1", (second % 7 * 10 + second // 7) * GI)
        await asyncio.sleep(1)
    assert rig.api.count("controller") - before == 4
    rig.fabric.set_used("n1", 200 * GI)
    nodes = lambda: rig.superpod("0")["spec"]["groups"][0]["nodes"]  # noqa: E731
    await until(lambda: nodes()[0]["memory"]["used"] == "200Gi", within=40)


async def test_membership_is_written_ahead_of_memory(rig):
    for index in range(30):
        rig.domain(index, f"n{index}", agents=False)
        rig.agent(f"n{index}", interval=1, topology_interval=1)
    rig.controller()
    await asyncio.sleep(60)
    rig.history.clear()
    for index in range(30):
        rig.fabric.set_used(f"n{index}", GI)
    rig.label("n9", "z")
    await asyncio.sleep(10)
    order = [c.name for c in rig.history if c.plural in ("superpods", "hypernodes")]
    assert len(order) == 29 + 5
    assert all(name.endswith("-9") or "-z" in name for name in order[:5]), order


async def test_one_object_that_cannot_be_written_blocks_no_other(rig, caplog):
    rig.labelled("0", "n1")
    rig.labelled("1", "n2")
    rig.labelled("2", "n3")
    rig.controller()
    await rig.reaches({"0": "n1", "1": "n2", "2": "n3"})
    refused = rig.api.inject(ApiFault("status", verbs=["update"], key="superpod-0", status=422))
    hanging = rig.api.inject(ApiFault("hang", verbs=["update"], key="superpod-1"))
    for label in "012":
        rig.labelled(label, f"new{label}")
    await until(lambda: rig.layout()["2"] == "n3 new2", within=DEBOUNCE + 1)
    await asyncio.sleep(300)
    assert "writing SuperPod superpod-0 failed and will be retried: 422" in caplog.text
    assert 10 < refused.fired < 25
    rig.api.clear(refused)
    rig.api.clear(hanging)
    await rig.reaches({"0": "n1 new0", "1": "n2 new1", "2": "n3 new2"}, within=60)


async def test_writes_that_hang_do_not_use_up_the_workers(rig):
    for index in range(40):
        rig.labelled(str(index), f"n{index}")
    rig.controller()
    await asyncio.sleep(30)
    for index in range(24):
        rig.api.inject(ApiFault("hang", verbs=["update"], key=f"hn-t1-{index}"))
        rig.labelled(str(index), f"new{index}")
    for number in range(10):
        await asyncio.sleep(7)
        rig.labelled("39", f"m{number}")
        await until(lambda n=number: f"m{n}" in rig.hypernodes()["39"], within=DEBOUNCE + 2)


@pytest.mark.parametrize("nodes", ["n1", "n1 n2"])
async def test_a_restart_does_not_bring_an_unlabelled_node_back_from_a_stuck_hypernode(rig, nodes):
    rig.labelled("7", nodes)
    rig.controller()
    await rig.reaches({"7": nodes})
    fault = rig.api.inject(ApiFault("status", plural="hypernodes", verbs=["update", "delete"]))
    rig.label("n1", None)
    await asyncio.sleep(60)
    await rig.stop("controller-1")
    rig.api.clear(fault)
    rig.controller()
    await rig.reaches({"7": "n2"} if "n2" in nodes else {}, within=2)


async def test_losing_both_crds_during_a_restart_shrinks_no_hypernode(reported):
    await reported.stop("controller-1", "agent/n1")
    for plural in ("superpods", "matrixmetrics"):
        reported.storage.delete(CRDS, f"{plural}.matrix.openfuyao.cn")
        reported.install_crd(plural)
    reported.controller()
    await reported.reaches({"3": "n1 n2 n3"})
    assert sizes(reported) == {3}


async def test_a_hold_dated_in_the_future_counts_from_now(reported):
    await lose_id(reported, "deleted")
    await reported.stop("controller-1")
    since = {"heldSince": "9999-12-31T23:59:59-01:00"}
    reported.storage.edit(
        "superpods", "superpod-3", lambda s: s["status"]["members"][0].update(since), status=True
    )
    reported.controller()
    await reported.reaches({"3": "n2 n3"}, within=STALE_AFTER + DEBOUNCE + 2)
