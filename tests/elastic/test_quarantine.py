"""Elastic Jobs beside the taint of quarantine, which the controller writes for real here."""

import asyncio

import pytest

from simulator.cluster.training import jobs
from superpod.api.names import FAULT_TAINT, QUARANTINE_ANNOTATION
from testing.rig import until
from tests.elastic.cluster import break_urma, tolerate_everything

HOUR = 3600


def tainted(cluster):
    specs = {name: node.get("spec", {}) for name, node in cluster.all("nodes").items()}
    return [n for n in specs if any(t["key"] == FAULT_TAINT for t in specs[n].get("taints") or ())]


async def running_beside_a_taint(cluster, nodes, out, **job):
    cluster.rack("a", nodes, agents=True)
    cluster.submit(4, **job)
    cluster.elastic()
    await cluster.runs(4)
    assert cluster.nodes_of() == "a1 a2 a3 a4"
    if out == "a2":
        # A link to a node that the Job does not use, and that may not be tainted itself.
        spared = {"annotations": {QUARANTINE_ANNOTATION: "never"}, "labels": {"nodeDEnable": None}}
        cluster.storage.patch("nodes", "a5", {"metadata": spared})
        cluster.fabric.servers["a5"].npus.clear()
        cluster.fabric.set_link("a2", "a5", up=False)
    else:
        break_urma(cluster, out)
    await until(lambda: tainted(cluster) == [out], within=300)


async def test_a_taint_under_a_running_pod_causes_no_resize(cluster):
    await running_beside_a_taint(cluster, "a1 a2 a3 a4 a5", "a2")
    assert await cluster.writes_during(HOUR, "elastic") == 0
    cluster.fabric.set_link("a2", "a5", up=True)
    await until(lambda: not tainted(cluster), within=600)
    assert await cluster.writes_during(HOUR, "elastic") == 0
    assert cluster.sizes() == ["4x8"]


@pytest.mark.parametrize("edit", [lambda job: None, tolerate_everything])
async def test_a_tainted_node_is_no_spare_and_no_room_to_grow(cluster, edit):
    await running_beside_a_taint(cluster, "a1 a2 a3 a4 a5", "a5", edit=edit)
    cluster.volcano.eviction_delay = 20
    cluster.npu("a2", "chip")
    await asyncio.sleep(HOUR)
    assert cluster.sizes() == ["4x8", "2x8"]
    break_urma(cluster, "a5", faulty=False)
    await cluster.runs(4, within=HOUR)


async def test_a_job_that_cannot_return_to_a_tainted_node_shrinks_until_the_release(cluster):
    await running_beside_a_taint(cluster, "a1 a2 a3 a4 a5", "a2")
    (pod,) = [p for p in jobs.pods_of(cluster.storage, cluster.job()) if jobs.node_of(p) == "a2"]
    cluster.storage.delete("pods", f"default/{pod['metadata']['name']}")
    await cluster.runs(2, within=600)
    assert "a2" not in cluster.nodes_of()
    cluster.fabric.set_link("a2", "a5", up=True)
    await cluster.runs(4, within=HOUR)
