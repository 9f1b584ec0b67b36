"""An omitted flag destroys nothing, and no HyperNode is deleted under its parent."""

import asyncio

import pytest

from simulator.cluster.apiserver.server import ApiFault
from testing.rig import DEBOUNCE, until

LAYOUT = {"0": "a1 a2", "1": "b1"}
CONFIGS = "superpodconfigs"


@pytest.fixture
async def linked(rig):
    """Left by a controller that had linkage on."""
    rig.labelled("0", "a1 a2")
    rig.labelled("1", "b1")
    name = rig.controller()
    await rig.reaches(LAYOUT)
    await rig.stop(name)
    return rig


def choice(rig):
    return rig.all(CONFIGS).get("cluster", {}).get("spec", {}).get("hypernodeEnabled")


def bare(rig, **settings):
    return rig.controller(hypernode_enabled=None, **settings)


def parent(rig, *children, name="spine"):
    members = [{"type": "HyperNode", "selector": {"exactMatch": {"name": c}}} for c in children]
    if name in rig.all("hypernodes"):
        rig.storage.edit("hypernodes", name, lambda obj: obj["spec"].update(members=members))
    else:
        spec = {"tier": 2, "members": members}
        rig.storage.create("hypernodes", {"metadata": {"name": name}, "spec": spec})


def is_vacant(rig, superpod_id):
    return rig.hypernodes().get(superpod_id, "").startswith("superpod-vacant-")


async def test_in_a_new_cluster_linkage_is_off_and_nothing_is_stored(rig):
    rig.labelled("0", "a1")
    name = bare(rig)
    await asyncio.sleep(60)
    assert (rig.layout(), rig.hypernodes(), rig.all(CONFIGS)) == ({"0": "a1"}, {}, {})
    assert rig.ready(name)
    assert not rig.condition("0", "HyperNodeReady")


async def test_without_the_flag_the_last_choice_holds_and_costs_no_write(linked):
    assert choice(linked) is True
    assert await linked.writes_during(60, bare(linked)) == 0
    await linked.stop(*linked.processes)
    for name in list(linked.all("hypernodes")):
        linked.storage.delete("hypernodes", name)
    bare(linked)
    await linked.reaches(LAYOUT)


async def test_a_removal_that_was_cut_short_is_finished_without_the_flag(linked):
    fault = linked.api.inject(ApiFault("status", verbs=["delete"]))
    name = linked.controller(hypernode_enabled=False)
    await until(lambda: fault.fired)
    assert choice(linked) is False
    await linked.stop(name)
    linked.api.clear(fault)
    bare(linked)
    await until(lambda: not linked.hypernodes())


@pytest.mark.parametrize("lack", ["object", "CRD", "permission", "answer"])
async def test_with_no_choice_to_be_had_our_hypernodes_mean_on(linked, lack):
    linked.storage.delete(CONFIGS, "cluster")
    if lack == "CRD":
        linked.remove_crd(CONFIGS)
    elif lack != "object":
        status = 403 if lack == "permission" else 500
        linked.api.inject(ApiFault("status", plural=CONFIGS, status=status))
    uids, name = linked.uids(), bare(linked)
    await asyncio.sleep(60)
    assert linked.uids() == uids
    assert linked.ready(name)
    assert choice(linked) is (True if lack == "object" else None)
    # For a moment there is no HyperNode, which must not turn linkage off.
    for node in ("a1", "a2", "b1"):
        linked.label(node, "2")
    await linked.reaches({"2": "a1 a2 b1"})


async def test_with_no_choice_and_no_list_of_hypernodes_the_references_stay(linked):
    linked.storage.delete(CONFIGS, "cluster")
    fault = linked.api.inject(ApiFault("status", plural="hypernodes"))
    bare(linked)
    await linked.shows("0", "HyperNodeReady", "Unknown", "ListFailed")
    assert linked.superpod("0")["spec"]["hyperNodeRef"] == "hn-t1-0"
    linked.api.clear(fault)
    await linked.shows("0", "HyperNodeReady", "True", "InSync")


async def test_a_flag_acts_only_once_it_has_replaced_the_stored_choice(linked):
    fault = linked.api.inject(ApiFault("status", plural=CONFIGS, verbs=["patch"], status=403))
    name = linked.controller(hypernode_enabled=False)
    await asyncio.sleep(60)
    assert linked.hypernodes() == LAYOUT
    assert "SuperPodConfig cluster fails: 403" in linked.processes[name].daemon.why_not_ready()
    linked.api.clear(fault)
    await until(lambda: not linked.hypernodes())
    assert linked.ready(name)


async def test_an_edit_of_the_choice_acts_unless_a_flag_overrules_it(linked):
    def turn_off():
        linked.storage.patch(CONFIGS, "cluster", {"spec": {"hypernodeEnabled": False}})

    name, uids = linked.controller(), linked.uids()
    await asyncio.sleep(10)
    turn_off()
    await asyncio.sleep(60)
    assert (choice(linked), linked.uids()) == (True, uids)
    await linked.stop(name)
    bare(linked)
    await asyncio.sleep(10)
    turn_off()
    await until(lambda: not linked.hypernodes())


async def test_a_standby_stores_nothing(linked):
    linked.controller(leader_elect=True)
    await asyncio.sleep(10)
    standby = linked.controller(leader_elect=True, hypernode_enabled=False, namespace="default")
    assert await linked.writes_during(120, standby) == 0
    assert (choice(linked), linked.hypernodes()) == (True, LAYOUT)


async def test_an_emptied_hypernode_stays_vacant_until_nobody_names_it(linked):
    linked.controller()
    parent(linked, "hn-t1-0", "hn-t1-1")
    parent(linked, "hn-t1-1", name="other")
    uid = linked.uids()["hn-t1-1"]
    for label in ("0", "1", "0"):
        linked.label("b1", label)
        await asyncio.sleep(DEBOUNCE + 1)
        assert is_vacant(linked, "1") == (label == "0") != ("1" in linked.layout())
    assert linked.hypernodes()["0"] == "a1 a2 b1"
    assert await linked.writes_during(700) == 0
    linked.storage.delete("hypernodes", "other")
    await asyncio.sleep(60)
    assert linked.uids()["hn-t1-1"] == uid
    parent(linked, "hn-t1-0")
    await until(lambda: "1" not in linked.hypernodes(), within=DEBOUNCE + 1)


async def test_turning_linkage_off_leaves_a_named_hypernode_vacant(linked):
    parent(linked, "hn-t1-1")
    name = linked.controller(hypernode_enabled=False)
    await asyncio.sleep(60)
    await linked.stop(name)
    assert await linked.writes_during(60, bare(linked)) == 0
    assert is_vacant(linked, "1")
    assert "0" not in linked.hypernodes()
    assert "hyperNodeRef" not in linked.superpod("1")["spec"]
    linked.storage.delete("hypernodes", "spine")
    await until(lambda: not linked.hypernodes())


async def test_a_parent_that_the_watch_has_yet_to_show_keeps_its_child(linked):
    linked.controller()
    await asyncio.sleep(10)
    linked.api.inject(ApiFault("lag", "controller", "hypernodes", seconds=20))
    parent(linked, "hn-t1-1")
    linked.label("b1", "0")
    await asyncio.sleep(DEBOUNCE + 1)
    assert is_vacant(linked, "1")
