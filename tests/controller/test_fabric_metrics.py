"""The metrics about quarantine and about the largest gang."""

import asyncio

import pytest

from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.nodes import set_ready, set_taint
from superpod.api.names import FAULT_TAINT
from superpod.controller import largest_gangs
from superpod.runtime.settings import Limit
from testing.rig import STALE_AFTER, until
from testing.volcano import pod

NODES = "n1 n2 n3 n4 n5 n6"
STATES, TAINTED = "superpod_quarantine_start_time_seconds", "superpod_quarantine_tainted"


async def started(rig, **settings):
    rig.domain(0, NODES, "0")
    controller = rig.controller(**settings)
    await rig.shows(0, "FabricHealthy", "True", "Healthy")
    return controller


async def gangs(rig, controller):
    """The largest gang, and the largest one of free nodes."""
    await asyncio.sleep(1)
    names = "superpod_largest_gang_nodes", "superpod_largest_free_gang_nodes"
    return [size for name in names for size in await rig.metric(controller, name)]


async def series(rig, controller, name):
    samples = (sample for sample in await rig.scrape(controller) if sample.name == name)
    return {" ".join(v for _, v in sorted(s.labels.items())): s.value for s in samples}


def taint(rig, nodes, key, effect="NoSchedule"):
    for name in nodes.split():
        given = {"key": key, "effect": effect}
        rig.storage.edit("nodes", name, lambda node, t=given: set_taint(node, t, present=True))


def break_devices(rig, node, *, faulty=True):
    for device in list(rig.fabric.servers[node].urma):
        rig.fabric.set_urma(node, device, faulty=faulty)


def states(rig):
    return {r["node"]: r["state"] for r in rig.superpod(0)["status"].get("quarantine", ())}


async def test_the_largest_gang_avoids_faults_also_with_quarantine_off(rig):
    controller = await started(rig, quarantine="off")
    assert await gangs(rig, controller) == [6, 6]
    rig.fabric.set_link("n1", "n2", up=False)
    rig.fabric.set_link("n1", "n3", up=False)
    rig.fabric.set_link("n5", "n6", up=False, cable=1)
    rig.fabric.set_urma("n4", "bonding_dev_1", faulty=True)
    await until(lambda: len(rig.faults(0)) == 4)
    assert await gangs(rig, controller) == [5, 5]

    # Without n2 and n3, the best mesh has n1 in it.
    for node in ("n2", "n3"):
        made = pod(node, {"cpu": "1"}, nodeName=node)
        rig.storage.create("pods", made | {"metadata": {"name": node, "namespace": "ml"}})
    owned = {"name": "agent", "namespace": "ml", "ownerReferences": [{"kind": "DaemonSet"}]}
    rig.storage.create("pods", pod("", {}, nodeName="n1") | {"metadata": owned})
    assert await gangs(rig, controller) == [5, 4]

    break_devices(rig, "n4")
    await until(lambda: "n4/bonding_dev_2" in str(rig.superpod(0)["status"]["faults"]))
    assert await gangs(rig, controller) == [4, 3]


async def test_a_node_with_dead_devices_stays_out_of_the_largest_gang_when_it_falls_silent(rig):
    controller = await started(rig, quarantine="off")
    break_devices(rig, "n1")
    rig.fabric.set_urma("n2", "bonding_dev_1", faulty=True)
    await until(lambda: len(rig.faults(0)) == 2)
    for node in ("n1", "n2"):
        rig.signal(f"agent/{node}", kill=True)
    await asyncio.sleep(STALE_AFTER + 60)
    assert await gangs(rig, controller) == [5, 5]


async def test_the_largest_gang_stays_in_one_ub_domain_and_needs_no_pods(rig):
    rig.domain(0, "n1 n2", "0")
    rig.domain(1, "n3 n4 n5", "0")
    controller = rig.controller(hypernode_enabled=False)
    await asyncio.sleep(120)
    assert await gangs(rig, controller) == [3]


async def test_the_largest_gang_leaves_out_nodes_that_take_no_pods(rig):
    controller = await started(rig)
    taint(rig, NODES, "example.org/training-only")
    taint(rig, "n1", "example.org/slow", "PreferNoSchedule")
    assert await gangs(rig, controller) == [6, 6]
    taint(rig, "n2", "example.org/repair", "NoExecute")
    rig.storage.edit("nodes", "n3", lambda node: node["spec"].update(unschedulable=True))
    rig.storage.edit("nodes", "n4", lambda node: set_ready(node, ready=False), status=True)
    assert await gangs(rig, controller) == [3, 3]
    taint(rig, NODES, "node.kubernetes.io/disk-pressure")
    assert await gangs(rig, controller) == [0, 0]


async def test_a_scrape_searches_only_the_superpods_that_have_changed(rig, monkeypatch):
    def counting(fabric, *rest, search=largest_gangs.largest_mesh):
        searched.append(sorted(fabric.servers))
        return search(fabric, *rest)

    searched = []
    monkeypatch.setattr(largest_gangs, "largest_mesh", counting)
    rig.domain(1, "m1 m2", "1")
    controller = await started(rig, quarantine="off")
    rig.fabric.set_link("n1", "n2", up=False)
    await asyncio.sleep(120)
    for _ in range(3):
        assert await gangs(rig, controller) == [5, 2, 5, 2]
    assert searched == [NODES.split()]


async def test_the_metrics_follow_a_node_through_quarantine(rig):
    async def shown(state):
        await until(lambda: states(rig) == {"n3": state}, 300)
        await asyncio.sleep(1)
        return [await series(rig, controller, name) for name in (STATES, TAINTED)]

    controller = await started(rig)
    assert await series(rig, controller, "superpod_quarantine_mode") == {"on": 1}
    break_devices(rig, "n3")
    for state in ("Pending", "Tainted", "Releasing"):
        since = {f"false n3 UrmaFault {state} 0": 0}
        recorded, tainted = await shown(state)
        assert recorded == dict.fromkeys(since, pytest.approx(rig.env.now() - 1, abs=2))
        assert tainted == ({} if state == "Pending" else {"n3 UrmaFault 0": 1})
        assert await gangs(rig, controller) == [5, 5]
        break_devices(rig, "n3", faulty=state == "Pending")
    assert await shown("Released") == [{}, {}]
    assert await gangs(rig, controller) == [6, 6]


@pytest.mark.parametrize("mode", ["on", "dry-run"])
async def test_the_metrics_show_the_limit_and_the_nodes_that_it_holds_back(rig, mode):
    controller = await started(rig, quarantine=mode, quarantine_max=Limit(1, percent=False))
    for node, state in (("n1", "Tainted"), ("n2", "HeldBack")):
        break_devices(rig, node)
        await until(lambda n=node, s=state: states(rig).get(n) == s, 300)
    dry = str(mode == "dry-run").lower()
    assert set(await series(rig, controller, STATES)) == {
        f"{dry} n1 UrmaFault Tainted 0",
        f"{dry} n2 UrmaFault HeldBack 0",
    }
    assert len(await series(rig, controller, TAINTED)) == (mode == "on")
    assert await series(rig, controller, "superpod_quarantine_limit_nodes") == {"": 1}
    assert await series(rig, controller, "superpod_quarantine_mode") == {mode: 1}


async def test_the_taints_shown_are_those_that_the_nodes_really_have(rig):
    rig.labelled(None, "loose")
    controller = await started(rig)
    rig.api.inject(ApiFault("status", plural="nodes", verbs=["patch"], status=403))
    taint(rig, "loose", FAULT_TAINT)
    break_devices(rig, "n1")
    await until(lambda: states(rig) == {"n1": "Tainted"}, 300)
    await asyncio.sleep(60)
    assert set(await series(rig, controller, STATES)) == {"false n1 UrmaFault Tainted 0"}
    assert await series(rig, controller, TAINTED) == {"loose  ": 1}
