"""Faults that the scheduler does not see: those of the fabric, and more with plain Volcano."""

import asyncio

import pytest

from superpod.elastic.jobs.marks import AVOID_ANNOTATION
from tests.elastic.cluster import break_urma, tolerate_everything

LONG = 300
FOUR, FIVE = "a1 a2 a3 a4", "a1 a2 a3 a4 a5"


async def meshed(cluster, nodes, replicas=4, quarantine="on", **job):
    cluster.signal(cluster.topology)
    cluster.controller(debounce=0.0, quarantine=quarantine)
    cluster.rack("a", nodes, agents=True)
    first = cluster.submit(replicas, policy="fit", **job)
    cluster.elastic()
    await cluster.runs(replicas)
    return first


def cut(cluster, faulty=True):
    cluster.fabric.set_link("a1", "a2", up=not faulty)


def kill_devices(cluster, faulty=True):
    break_urma(cluster, "a2", faulty)


def avoided(cluster):
    return cluster.job()["metadata"]["annotations"].get(AVOID_ANNOTATION, "")


@pytest.mark.parametrize(("quarantine", "affinity"), [("on", ""), ("off", "a2")])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [(cut, "no link between a1 and a2"), (kill_devices, "a2: none of its URMA devices works")],
)
async def test_a_fault_between_its_pods_costs_one_node(cluster, fault, cause, quarantine, affinity):
    first = await meshed(cluster, FOUR, quarantine=quarantine)
    fault(cluster)
    assert await cluster.runs(3, within=200) > 60
    assert cause in await cluster.says("ScaledIn")
    assert not {"a1", "a2"} <= set(cluster.nodes_of().split())
    assert (cluster.sizes(), bool(avoided(cluster))) == (["4x8", "3x8"], bool(affinity))
    fault(cluster, faulty=False)
    await cluster.runs(4, within=600)
    assert cluster.job()["spec"] == first["spec"]


async def test_a_job_that_tolerates_quarantine_keeps_the_affinity(cluster):
    await meshed(cluster, FOUR, edit=tolerate_everything)
    kill_devices(cluster)
    await cluster.runs(3, within=200)
    assert avoided(cluster) == "a2"


@pytest.mark.parametrize("quarantine", ["on", "off"])
@pytest.mark.parametrize(("nodes", "other"), [(FIVE, ""), (FOUR, "b1 b2 b3 b4")])
async def test_with_room_elsewhere_it_moves_once(cluster, nodes, other, quarantine):
    await meshed(cluster, nodes, quarantine=quarantine)
    cluster.rack("b", other)
    cut(cluster)
    await asyncio.sleep(LONG)
    await cluster.runs(4)
    assert cluster.sizes() == ["4x8", "4x8"]
    assert not {"a1", "a2"} <= set(cluster.nodes_of().split())


@pytest.mark.parametrize(("replicas", "fault"), [(1, kill_devices), (2, None)])
async def test_a_fault_that_parts_none_of_its_pods_changes_nothing(cluster, replicas, fault):
    await meshed(cluster, "a2 a3 a4", replicas)
    if fault:
        fault(cluster)
    else:
        cluster.fabric.set_link("a2", "a4", up=False)
        cluster.fabric.set_urma("a3", "bonding_dev_1", faulty=True)
    assert await cluster.writes_during(LONG, "elastic") == 0


async def test_a_link_that_returns_within_the_delay_changes_nothing(cluster):
    await meshed(cluster, FOUR)
    cut(cluster)
    await asyncio.sleep(50)
    cut(cluster, faulty=False)
    await asyncio.sleep(LONG)
    assert cluster.sizes() == ["4x8"]


async def test_a_node_that_is_cut_from_its_other_pods_is_no_spare(cluster):
    await meshed(cluster, FIVE, quarantine="off")
    cluster.fabric.set_link("a1", "a5", up=False)
    await asyncio.sleep(120)
    cluster.npu("a2", "chip")
    await cluster.runs(3)
    assert not cluster.said("SpareCapacity")


@pytest.mark.parametrize(
    ("fault", "affinity"),
    [
        (lambda cluster: cluster.npu("a2", "chip"), ""),
        (lambda cluster: cluster.npu("a2", "network"), "a2"),
        (lambda cluster: cluster.node_info("a2", {"NodeStatus": "UnHealthy"}), "a2"),
        (lambda cluster: cluster.power("a2", False), ""),
    ],
    ids=["chip", "network", "node", "dead"],
)
async def test_with_plain_volcano_it_moves_to_the_spare_node(cluster, fault, affinity):
    cluster.without_plugin()
    await cluster.running(FIVE)
    fault(cluster)
    assert await cluster.writes_during(25, "elastic", "jobs") == 0
    await asyncio.sleep(LONG)
    assert (cluster.sizes(), cluster.nodes_of()) == (["4x8", "4x8"], "a1 a3 a4 a5")
    assert (avoided(cluster), cluster.records()) == (affinity, {})


async def test_an_evicted_pod_that_a_dead_node_never_ends_moves_the_job(cluster):
    cluster.without_plugin()
    await cluster.running(FIVE)
    cluster.power("a2", False)
    cluster.storage.delete("pods", "default/train-worker-1")
    assert await cluster.writes_during(1000, "elastic", "jobs") == 0
    await cluster.says("Moved", within=200)
    await cluster.runs(4)


async def test_a_node_that_it_has_left_is_its_spare_after_the_repair(cluster):
    cluster.without_plugin()
    await cluster.running(FIVE)
    cluster.npu("a2", "network")
    await asyncio.sleep(200)
    cluster.npu("a2", None)
    cluster.npu("a3", "network")
    await asyncio.sleep(200)
    assert (cluster.nodes_of(), avoided(cluster)) == ("a1 a2 a4 a5", "a3")
