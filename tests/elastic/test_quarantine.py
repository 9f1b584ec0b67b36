"""Elastic Jobs beside the taint of quarantine, which the controller writes for real here."""

import asyncio

import pytest

from simulator.cluster.training import jobs
from superpod.api.names import FAULT_TAINT
from testing.rig import until

HOUR = 3600


def tainted(cluster):
    specs = {name: node.get("spec", {}) for name, node in cluster.all("nodes").items()}
    return [n for n in specs if any(t["key"] == FAULT_TAINT for t in specs[n].get("taints") or ())]


def break_urma(cluster, node, faulty=True):
    """Elastic training itself does not judge URMA devices, so it sees nothing but the taint."""
    for device in list(cluster.fabric.servers[node].urma):
        cluster.fabric.set_urma(node, device, faulty=faulty)


def tolerate_everything(job):
    job["spec"]["tasks"][0]["template"]["spec"]["tolerations"] = [{"operator": "Exists"}]


async def running_beside_a_taint(cluster, nodes, out, **job):
    cluster.rack("a", nodes, agents=True)
    cluster.submit(4, **job)
    cluster.elastic()
    await cluster.runs(4)
    assert cluster.nodes_of() == "a1 a2 a3 a4"
    break_urma(cluster, out)
    await until(lambda: tainted(cluster) == [out], within=300)


async def test_a_taint_under_a_running_pod_causes_no_resize(cluster):
    await running_beside_a_taint(cluster, "a1 a2 a3 a4", "a2")
    assert await cluster.writes_during(HOUR, "elastic") == 0
    break_urma(cluster, "a2", faulty=False)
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
    await running_beside_a_taint(cluster, "a1 a2 a3 a4", "a2")
    (pod,) = [p for p in jobs.pods_of(cluster.storage, cluster.job()) if jobs.node_of(p) == "a2"]
    cluster.storage.delete("pods", f"default/{pod['metadata']['name']}")
    await cluster.runs(2, within=600)
    assert "a2" not in cluster.nodes_of()
    break_urma(cluster, "a2", faulty=False)
    await cluster.runs(4, within=HOUR)
