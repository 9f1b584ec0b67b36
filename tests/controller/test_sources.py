"""Membership by MindCluster's id and by peers, and the label that shows it."""

import asyncio

import pytest

from simulator.cluster.apiserver.server import ApiFault
from testing.rig import DEBOUNCE, STALE_AFTER, until

OUTPUT = "matrix.openfuyao.cn/superpod"
THEIR_LABEL = "huawei.com/topotree.superpodid"
A, B = "a1 a2 a3 a4", "b1 b2 b3 b4"


def sources(rig, superpod_id):
    return [member["source"] for member in rig.superpod(superpod_id)["status"]["members"]]


def labels(rig):
    found = {name: n["metadata"]["labels"].get(OUTPUT) for name, n in rig.all("nodes").items()}
    return {name: label for name, label in found.items() if label}


def ever_held(rig):
    """Every list of members that a HyperNode has had."""
    specs = (c.new["spec"] for c in rig.history if c.plural == "hypernodes" and c.new)
    return {" ".join(m["selector"]["exactMatch"]["name"] for m in s["members"]) for s in specs}


async def restart(rig):
    await rig.stop(*[name for name in rig.processes if name.startswith("controller")])
    rig.controller()


@pytest.mark.parametrize(
    ("reported", "annotation", "label", "wanted"),
    [
        (None, "0", None, ("0", "mindcluster")),
        (None, "5", "6", ("5", "mindcluster")),
        (None, None, "6", ("6", "mindcluster")),
        (None, "007", None, ("7", "mindcluster")),
        (None, "a rack", "6", ("6", "mindcluster")),
        (None, "-2", "3", None),
        (None, "9" * 70, None, None),
        (0, "5", None, ("5", "mindcluster")),
        (0, "-1", "3", ("0", "report")),
        (4, "5", None, ("4", "report")),
    ],
)
async def test_the_order_of_the_sources(rig, reported, annotation, label, wanted):
    def mark(node):
        node["metadata"]["annotations"] = {"superPodID": annotation} if annotation else {}
        node["metadata"]["labels"] |= {THEIR_LABEL: label} if label else {}

    rig.domain(reported, "n1")
    rig.controller()
    await asyncio.sleep(20)
    rig.storage.edit("nodes", "n1", mark)
    await asyncio.sleep(DEBOUNCE + 1)
    assert [(i, *sources(rig, i)) for i in rig.layout()] == ([wanted] if wanted else [])
    rig.label("n1", "mine")
    await rig.reaches({"mine": "n1"}, within=DEBOUNCE + 1)


async def test_meshes_without_an_id_become_superpods_and_a_single_node_does_not(rig):
    rig.domain(None, A)
    rig.domain(None, "b1 b2")
    rig.fabric.servers["b1"].host_name = "Rack_B.Example.org" + "x" * 46
    rig.domain(None, "alone")
    rig.controller()
    long = "ub-rack-b-example-org" + "x" * 36
    await rig.reaches({"ub-a1": A, long: "b1 b2"})
    assert sources(rig, "ub-a1") == ["peers"] * 4
    await until(lambda: labels(rig).get("b2") == long)


async def test_a_derived_id_outlives_its_node_and_is_not_given_twice(rig):
    rig.domain(None, A)
    rig.controller()
    await rig.reaches({"ub-a1": A})
    rig.lose("a1")
    rig.storage.delete("nodes", "a1")
    await asyncio.sleep(120)
    await restart(rig)
    rig.domain(None, "c1 c2", host_name="a1")
    await rig.reaches({"ub-a1": "a2 a3 a4", "ub-a1-2": "c1 c2"})


async def test_a_node_without_an_id_joins_its_peers_if_they_are_in_exactly_one_superpod(rig):
    rig.domain(None, "a1 a2 a3")
    rig.domain(None, "b1 b2 b3")
    for node, label in {"a1": "x", "b1": "y", "b2": "z"}.items():
        rig.label(node, label)
    rig.controller()
    await rig.reaches({"x": "a1 a2 a3", "y": "b1", "z": "b2"})
    assert sources(rig, "x") == ["label", "peers", "peers"]
    rig.label("b2", "y")
    await rig.reaches({"x": "a1 a2 a3", "y": "b1 b2 b3"}, within=DEBOUNCE + 1)


async def test_labelling_one_node_does_not_take_the_rack_along(rig):
    rig.domain(None, A)
    rig.controller()
    await rig.reaches({"ub-a1": A})
    rig.label("a1", "spare")
    await rig.reaches({"ub-a1": "a2 a3 a4", "spare": "a1"})
    await rig.shows("ub-a1", "MembershipConsistent", "False", "LabelDisagrees")
    rig.label("a1", None)
    await rig.reaches({"ub-a1": A}, within=DEBOUNCE + 1)


async def test_an_id_that_vanishes_leaves_a_mesh_where_it_is(rig):
    rig.domain(3, A)
    rig.controller()
    await rig.reaches({"3": A})
    for firmware, source in (("absent", "peers"), ("ok", "report")):
        for server in rig.fabric.servers.values():
            server.firmware = firmware
        await asyncio.sleep(2 * STALE_AFTER)
        assert sources(rig, "3") == [source] * 4
    assert ever_held(rig) <= {A, "a1", "a2", "a3", "a4"}


@pytest.mark.parametrize("reported", [0, 7])
async def test_racks_that_report_one_id_never_share_a_hypernode(rig, reported):
    rig.domain(reported, A, agents=False)
    rig.domain(reported, B, agents=False)
    rig.controller(debounce=0.0)
    for node in ["a2", "b3", "b1", "a1", "b4", "a3", "a4", "b2"]:
        rig.agent(node)
        await asyncio.sleep(3)
    await rig.reaches({str(reported): A, "ub-b1": B})
    assert all(len({name[0] for name in held.split()}) == 1 for held in ever_held(rig))
    assert rig.superpod("ub-b1")["status"]["members"][0]["reportedId"] == str(reported)

    for node in A.split():
        rig.storage.delete("nodes", node)
    await restart(rig)
    await asyncio.sleep(2 * STALE_AFTER)
    assert rig.layout() == {"ub-b1": B}
    rig.fabric.servers["b1"].domain.super_pod_id = 9
    await rig.reaches({"9": B})


async def test_the_rack_with_most_members_keeps_the_id_when_the_labels_go(rig):
    rig.domain(0, "a1 a2", label="0")
    rig.domain(0, "b1 b2 b3", label="0")
    rig.controller()
    await rig.shows("0", "ReportsCurrent", "True", "AllCurrent")
    uid = rig.uids()["hn-t1-0"]
    for node in rig.fabric.servers:
        rig.label(node, None)
    await rig.reaches({"0": "b1 b2 b3", "ub-a1": "a1 a2"}, within=DEBOUNCE + 1)
    assert rig.uids()["hn-t1-0"] == uid


async def test_a_rack_labelled_0_is_not_joined_by_one_that_merely_reports_0(rig):
    rig.domain(0, "a1 a2", label="0")
    rig.domain(0, B)
    rig.controller()
    await rig.reaches({"0": "a1 a2", "ub-b1": B})


async def test_clos_networks_that_report_one_id_are_not_split(rig):
    rig.domain(0, "a1 a2", clos=True)
    rig.domain(0, "b1 b2", clos=True)
    rig.controller()
    await rig.reaches({"0": "a1 a2 b1 b2"})
    await rig.shows("0", "MembershipConsistent", "False", "RepeatedSlots")


@pytest.mark.parametrize("reported", [None, 0, 7])
@pytest.mark.parametrize("parted", [["b1"], ["b3"], ["b3", "b4"], ["b1", "b2"]], ids=" ".join)
async def test_peers_stay_together_through_isolation_reboots_and_restarts(rig, reported, parted):
    rig.domain(reported, A)
    await asyncio.sleep(1)
    rig.controller()
    await asyncio.sleep(20)
    rig.domain(reported, B)
    await asyncio.sleep(60)
    layout = rig.layout()
    assert layout["ub-b1"] == B
    rig.history.clear()
    repair = rig.fabric.isolate(parted)
    await asyncio.sleep(200)
    rig.lose(parted[0])
    await restart(rig)
    await asyncio.sleep(20)
    rig.restore(parted[0])
    await asyncio.sleep(2 * STALE_AFTER)
    repair()
    await rig.shows("ub-b1", "FabricHealthy", "True", "Healthy")
    assert (rig.layout(), ever_held(rig)) == (layout, set())


@pytest.mark.parametrize("reported", [None, 0])
@pytest.mark.parametrize("moved", ["a4", "a3 a4"])
async def test_a_node_moves_once_it_is_steadily_online_in_another_mesh(rig, reported, moved):
    rig.domain(reported, A)
    other = rig.domain(reported, "b1 b2 b3")
    await asyncio.sleep(1)
    rig.controller()
    first = "ub-a1" if reported is None else "0"
    await rig.reaches({first: A, "ub-b1": "b1 b2 b3"})
    for node in moved.split():
        rig.fabric.move_server(node, other)
    await rig.reaches({first: A.removesuffix(f" {moved}"), "ub-b1": f"{moved} b1 b2 b3"})
    assert not any("a1" in held and "b1" in held for held in ever_held(rig))


async def test_the_output_label_follows_membership_and_edits_are_undone(rig):
    rig.domain(3, "n1 n2", clos=True)
    rig.labelled("Rack_A", "n3")
    rig.labelled(None, "outsider")
    rig.controller()
    await until(lambda: labels(rig) == {"n1": "3", "n2": "3", "n3": "Rack_A"})
    for node in ("n1", "outsider"):
        rig.storage.edit("nodes", node, lambda n: n["metadata"]["labels"].update({OUTPUT: "9"}))
    rig.label("n3", None)
    await until(lambda: labels(rig) == {"n1": "3", "n2": "3"}, within=DEBOUNCE + 1)
    await rig.reaches({"3": "n1 n2"})
    await asyncio.sleep(DEBOUNCE + 1)
    assert await rig.writes_during(1000) == 0


async def test_without_the_permission_all_else_goes_on_and_a_condition_says_so(rig):
    for index in range(20):
        rig.labelled(str(index), f"n{index}")
    refused = rig.api.inject(ApiFault("status", verbs=["patch"], status=403))
    controller = rig.controller()
    await rig.reaches({str(index): f"n{index}" for index in range(20)})
    assert "403 Forbidden" in await rig.shows("19", "NodesLabelled", "False", "WriteFailed")
    await asyncio.sleep(60)
    assert await rig.writes_during(600, plural="superpods") == 0
    assert refused.fired < 45
    assert rig.ready(controller)
    rig.api.clear(refused)
    await until(lambda: len(labels(rig)) == 20, within=31)
    await until(lambda: not any(rig.condition(str(i), "NodesLabelled") for i in range(20)), 6)


async def test_one_node_that_cannot_be_labelled_keeps_no_other_waiting_for_long(rig):
    rig.labelled("0", "n1")
    rig.labelled("1", "n2 n3")
    rig.api.inject(ApiFault("status", verbs=["patch"], key="n1", status=422))
    rig.controller()
    await until(lambda: labels(rig) == {"n2": "1", "n3": "1"}, within=2)
    await rig.shows("0", "NodesLabelled", "False", "WriteFailed")
    await until(lambda: not rig.condition("1", "NodesLabelled"), within=1)


@pytest.mark.parametrize("delay", [0, 2, 5])
@pytest.mark.parametrize("master", [True, False])
async def test_a_larger_rack_that_starts_later_never_enters_the_first_ones_hypernode(
    rig, delay, master
):
    rig.domain(0, A)
    rig.controller()
    await rig.reaches({"0": A})
    large = " ".join(f"b{slot}" for slot in range(1, 9))
    rig.domain(0, large, agents=False)
    for on in (False, True):
        for node in large.split():
            rig.hardware.set_power(node, on=on)
    await asyncio.sleep(delay)
    for node in large.split():
        rig.answers[node].has_master = master
        rig.agent(node)
    await asyncio.sleep(100)
    for answers in rig.answers.values():
        answers.has_master = True
    await rig.reaches({"0": A, "ub-b1": large})
    assert all(len({name[0] for name in held.split()}) == 1 for held in ever_held(rig))


@pytest.mark.parametrize("reported", [None, 0])
async def test_a_node_that_is_cut_off_when_first_seen_is_an_isolated_member(rig, reported):
    for nodes in (A, B):
        rig.domain(reported, nodes, agents=False)
    rig.fabric.isolate(["b4"])
    await asyncio.sleep(200)
    for node in rig.fabric.servers:
        rig.agent(node)
    rig.controller()
    await rig.reaches({"ub-a1" if reported is None else "0": A, "ub-b1": B})
    await until(lambda: rig.faults("ub-b1") == ["LinkMissing b4"])


@pytest.mark.parametrize("mode", [{}, {"clos": True}, {"ai": True}], ids=["mesh", "clos", "ai"])
async def test_mindclusters_id_0_is_not_joined_by_a_mesh_that_merely_reports_0(rig, mode):
    rig.domain(None, A, mind_cluster_id=0, **mode)
    rig.controller()
    await rig.shows("0", "ReportsCurrent", "True", "AllCurrent")
    rig.domain(0, B)
    await rig.reaches({"0": A, "ub-b1": B})


async def test_peers_whose_ids_differ_are_reported(rig):
    rig.domain(5, A)
    for node in ("a3", "a4"):
        rig.fabric.servers[node].firmware = "zero"
    rig.controller()
    message = await rig.shows("5", "MembershipConsistent", "False", "IdsDisagree")
    assert message == "UB peers have different ids: (a1, a2) from (a3, a4) in SuperPod 0"


async def test_a_change_concerns_one_rack_although_short_host_names_repeat(rig):
    for rack in range(10):
        nodes = [f"node{slot}.rack{rack}" for slot in (1, 2, 3)]
        rig.domain(None, " ".join(nodes))
    controller = rig.controller(resync=1e6)
    await asyncio.sleep(60)
    assert len(rig.layout()) == 10
    (before,) = await rig.metric(controller, "superpod_controller_reconciles_total")
    rig.lose("node3.rack4")
    await asyncio.sleep(60)
    (after,) = await rig.metric(controller, "superpod_controller_reconciles_total")
    assert rig.faults("ub-node1-rack4") == ["LinkMissing node3.rack4"]
    assert after - before < 5
