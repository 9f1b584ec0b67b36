import asyncio

import pytest

from simulator.cluster.apiserver.server import ApiFault
from testing.rig import CRDS, DEBOUNCE, OURS, hypernode, until


@pytest.fixture
async def two(rig):
    rig.labelled("0", "a1 a2")
    rig.labelled("1", "b1 b2")
    rig.controller()
    await rig.reaches({"0": "a1 a2", "1": "b1 b2"})
    # The Events and the Nodes' labels follow.
    await asyncio.sleep(1)
    return rig


def references(rig, superpod_id):
    spec = rig.superpod(superpod_id)["spec"]
    return {spec.get("hyperNodeRef"), spec["groups"][0].get("hyperNodeRef")}


async def test_two_labels_in_quick_succession_behind_a_late_watch_give_one_hypernode(rig):
    rig.labelled(None, "n1 n2")
    name = rig.controller(debounce=0)
    await until(lambda: rig.ready(name))
    rig.api.inject(ApiFault("lag", plural="hypernodes", seconds=20))
    rig.label("n1", "0")
    await asyncio.sleep(0.01)
    rig.label("n2", "0")
    assert await rig.reaches({"0": "n1 n2"}) < 1
    await until(lambda: len(rig.all("events")) == 2)
    assert await rig.writes_during(60) == 0


async def test_already_exists_is_handled(two):
    answers = []
    two.api.observers.append(lambda _, route, status: answers.append((route.verb, status)))
    two.api.inject(ApiFault("lag", plural="hypernodes", seconds=50))
    uid = two.storage.create("hypernodes", hypernode("hn-t1-2", ["x"]))["metadata"]["uid"]
    two.labelled("2", "c1")
    await two.reaches({"0": "a1 a2", "1": "b1 b2", "2": "c1"}, within=DEBOUNCE + 1)
    assert answers.count(("create", 409)) == 1
    assert two.uids()["hn-t1-2"] == uid


@pytest.mark.parametrize(
    "mark",
    [
        {"labels": {"volcano.sh/network-topology-source": "ufm"}},
        {"labels": {"volcano.sh/network-topology-source": "label"} | OURS},
        {"labels": {"app.kubernetes.io/managed-by": "Helm"}},
        {"ownerReferences": [{"apiVersion": "v1", "kind": "X", "name": "x", "uid": "1"}]},
        {"annotations": {"argocd.argoproj.io/tracking-id": "x"}},
    ],
)
async def test_somebody_elses_hypernodes_are_left_alone_and_the_clash_is_reported(rig, mark):
    for name in ("leaf-hn-0", "hn-t1-0", "hn-t1-9"):
        rig.storage.create("hypernodes", hypernode(name, ["n1"], **mark))
    before = dict(rig.all("hypernodes"))
    rig.labelled("0", "n1 n2")
    rig.controller()
    assert "hn-t1-0" in await rig.shows("0", "HyperNodeReady", "False", "NameClash")
    assert references(rig, "0") == {None}
    await rig.stop("controller-1")
    rig.controller(hypernode_enabled=False)
    await asyncio.sleep(600)
    assert rig.all("hypernodes") == before


async def test_an_unmarked_hypernode_is_adopted_only_if_its_id_is_in_use(rig):
    rig.storage.create("hypernodes", hypernode("hn-t1-0", ["n2"], annotations={"note": "kept"}))
    unused = rig.storage.create("hypernodes", hypernode("hn-t1-9", ["x"]))
    uids = rig.uids()
    rig.labelled("0", "n1")
    rig.labelled("1", "n2")
    rig.controller()
    await until(lambda: rig.hypernodes() == {"0": "n1", "1": "n2", "9": "x"})
    await rig.shows("0", "HyperNodeReady", "True", "InSync")
    adopted = rig.all("hypernodes")["hn-t1-0"]["metadata"]
    assert (adopted["uid"], adopted["labels"]) == (uids["hn-t1-0"], OURS)
    assert adopted["annotations"]["note"] == "kept"
    assert rig.all("hypernodes")["hn-t1-9"] == unused


async def test_a_moving_node_leaves_before_it_joins(two):
    two.history.clear()
    two.label("b1", "0")
    await two.reaches({"0": "a1 a2 b1", "1": "b2"}, within=DEBOUNCE + 1)
    assert [c.name for c in two.history if c.plural == "hypernodes"] == ["hn-t1-1", "hn-t1-0"]


async def test_swapping_all_nodes_recreates_nothing(two):
    uids = two.uids()
    for node, label in {"a1": "1", "a2": "1", "b1": "0", "b2": "0"}.items():
        two.label(node, label)
    await two.reaches({"0": "b1 b2", "1": "a1 a2"}, within=DEBOUNCE + 1)
    assert two.uids() == uids


async def test_a_failed_removal_holds_back_that_node_only(two):
    fault = two.api.inject(ApiFault("status", verbs=["update"], key="hn-t1-1"))
    two.label("b1", "0")
    two.labelled("0", "a3")
    assert "b1 (in hn-t1-1)" in await two.shows("0", "HyperNodeReady", "False", "NodeHeldBack")
    assert "500" in await two.shows("1", "HyperNodeReady", "False", "WriteFailed")
    assert two.hypernodes() == {"0": "a1 a2 a3", "1": "b1 b2"}
    two.api.clear(fault)
    await two.reaches({"0": "a1 a2 a3 b1", "1": "b2"})
    await two.shows("0", "HyperNodeReady", "True", "InSync")


@pytest.mark.parametrize("read_back_fails", [False, True])
async def test_an_addition_whose_reply_was_lost_still_counts(two, read_back_fails):
    two.api.inject(ApiFault("lag", plural="hypernodes", seconds=50))
    two.api.inject(ApiFault("lose_reply", verbs=["update"], key="hn-t1-1", times=1))
    if read_back_fails:
        two.api.inject(ApiFault("status", verbs=["get"], plural="hypernodes"))
    two.labelled("1", "n")
    await until(lambda: two.hypernodes()["1"] == "b1 b2 n")
    two.api.inject(ApiFault("status", verbs=["update"], key="hn-t1-1", times=8))
    two.label("n", "0")
    await two.reaches({"0": "a1 a2 n", "1": "b1 b2"})


async def test_a_delete_does_not_hit_an_object_that_changed_hands_unseen(two):
    two.api.inject(ApiFault("lag", plural="hypernodes", seconds=50))
    theirs = {"labels": {"app.kubernetes.io/managed-by": "other"}}
    two.storage.edit("hypernodes", "hn-t1-1", lambda h: h["metadata"].update(theirs))
    two.label("b1", None)
    two.label("b2", None)
    await asyncio.sleep(120)
    assert two.layout() == {"0": "a1 a2"}
    assert two.hypernodes()["1"] == "b1 b2"


async def test_a_hypernode_that_a_finalizer_keeps_gives_up_its_nodes(two):
    two.storage.edit("hypernodes", "hn-t1-1", lambda h: h["metadata"].update(finalizers=["x/y"]))
    two.label("b1", "0")
    two.label("b2", "0")
    await until(lambda: two.hypernodes()["0"] == "a1 a2 b1 b2")
    await asyncio.sleep(1)
    assert await two.writes_during(600) == 0
    assert two.all("hypernodes")["hn-t1-1"]["metadata"]["finalizers"] == ["x/y"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda h: h["spec"].pop("tierName"),
        lambda h: h["spec"].update(tier=2),
        lambda h: h["spec"]["members"].pop(),
        lambda h: h["spec"]["members"].append(hypernode("", ["b1"])["spec"]["members"][0]),
        lambda h: h["spec"]["members"][0].update(selector={"regexMatch": {"pattern": ".*"}}),
        lambda h: h["metadata"].pop("labels"),
    ],
)
async def test_edits_are_undone(two, edit):
    before = two.all("hypernodes")["hn-t1-0"]
    two.storage.edit("hypernodes", "hn-t1-0", edit)
    assert await two.writes_during(DEBOUNCE + 1) == 1
    after = two.all("hypernodes")["hn-t1-0"]
    assert (after["spec"], after["metadata"]["labels"]) == (before["spec"], OURS)


async def test_volcanos_status_is_kept_and_causes_no_write(two):
    status = {"nodeCount": 2}
    two.storage.edit("hypernodes", "hn-t1-0", lambda h: h.update(status=status), status=True)
    assert await two.writes_during(600) == 0
    two.label("a1", "1")
    await two.reaches({"0": "a2", "1": "a1 b1 b2"})
    assert two.all("hypernodes")["hn-t1-0"]["status"] == status


@pytest.mark.parametrize("crd_readable", [True, False])
async def test_a_crd_that_prunes_tier_name_causes_no_write(rig, crd_readable):
    rig.install_crd("hypernodes", tier_name=False)
    if not crd_readable:
        rig.api.inject(ApiFault("status", plural=CRDS, status=403))
    rig.labelled("0", "n1")
    rig.controller()
    await asyncio.sleep(700)
    assert rig.writes() == {
        "hypernodes": 1,
        "superpods": 2,
        "events": 2,
        "nodes": 1,
        "superpodconfigs": 1,
    }
    await rig.stop("controller-1")
    name = rig.controller()
    assert await rig.writes_during(700) == 0
    assert rig.ready(name)


async def test_tier_name_appears_when_volcano_is_upgraded(rig):
    rig.install_crd("hypernodes", tier_name=False)
    rig.labelled("0", "n1")
    rig.controller()
    await rig.reaches({"0": "n1"})
    rig.install_crd("hypernodes")
    await until(lambda: rig.all("hypernodes")["hn-t1-0"]["spec"].get("tierName") == "superpod")


async def test_a_write_that_the_server_does_not_keep_is_not_repeated_in_a_loop(rig, caplog):
    def drop_members(crd):
        schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        del schema["properties"]["status"]["properties"]["members"]

    rig.storage.edit(CRDS, "superpods.matrix.openfuyao.cn", drop_members)
    # Or it would see the CRD for what it is, and not write at all.
    rig.api.inject(ApiFault("status", plural=CRDS, status=403))
    rig.labelled("0", "n1")
    rig.controller()
    assert await rig.writes_during(300, plural="superpods") < 25
    assert [e["reason"] for e in rig.all("events").values()].count("WriteFailed") == 1
    assert "is its CRD out of date?" in caplog.text


async def test_turning_linkage_off_removes_our_hypernodes_and_every_reference(two):
    assert references(two, "0") == {"hn-t1-0"}
    await two.stop("controller-1")
    two.controller(hypernode_enabled=False)
    await until(lambda: not two.hypernodes() and not two.condition("0", "HyperNodeReady"))
    assert references(two, "0") == {None}
    assert two.layout() == {"0": "a1 a2", "1": "b1 b2"}


async def test_without_linkage_volcano_need_not_exist(rig, caplog):
    rig.remove_crd("hypernodes")
    rig.labelled("0", "n1")
    name = rig.controller(hypernode_enabled=False)
    await asyncio.sleep(700)
    assert rig.writes() == {"superpods": 2, "events": 2, "nodes": 1, "superpodconfigs": 1}
    assert rig.ready(name)
    assert caplog.text == ""


async def test_hypernodes_follow_a_crd_that_is_installed_later(rig, caplog):
    rig.remove_crd("hypernodes")
    rig.labelled("0", "n1")
    name = rig.controller()
    await rig.shows("0", "HyperNodeReady", "False", "CRDMissing")
    assert rig.ready(name)
    assert references(rig, "0") == {None}
    assert "hypernodes.topology.volcano.sh failed and will be retried: its CRD" in caplog.text
    rig.install_crd("hypernodes")
    await rig.shows("0", "HyperNodeReady", "True", "InSync", within=20)
    assert references(rig, "0") == {"hn-t1-0"}


async def test_superpods_go_on_while_hypernodes_cannot_be_listed(two):
    fault = two.api.inject(ApiFault("unreachable", plural="hypernodes"))
    two.label("a1", "1")
    await two.shows("0", "HyperNodeReady", "Unknown", "ListFailed")
    assert two.layout() == {"0": "a2", "1": "a1 b1 b2"}
    assert references(two, "0") == {"hn-t1-0"}
    two.api.clear(fault)
    await two.reaches({"0": "a2", "1": "a1 b1 b2"})
