"""Masters and launchers, where they meet constraints, node selectors and other gangs."""

import asyncio

import pytest

from simulator.cluster.nodes import NPU
from testing.rig import until
from testing.volcano import pod

LONG = 200
QUICK = {"scale_out_delay": 20}


def not_elastic(job):
    del job["metadata"]["labels"]["elastic-scheduling"]


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize("job", [{}, {"kind": "AscendJob", "framework": "mindspore"}], ids=str)
async def test_a_launcher_holds_a_hard_job_in_its_superpod(cluster, job, seen):
    """With every worker gone, the free nodes of another SuperPod are still no spares."""
    name = await cluster.running("a1 a2", 2, master="without-npus", **job)
    cluster.rack("b", "b1 b2")
    if not seen:
        await cluster.stop(name)
    for node in ("a1", "a2"):
        cluster.npu(node, "chip")
    if not seen:
        await asyncio.sleep(60)
        cluster.elastic()
    await until(lambda: cluster.sizes()[1:], LONG)
    await cluster.runs(2)
    assert set(cluster.nodes_of().split()) == {"b1", "b2"}
    assert cluster.said("SpareCapacity") == []


@pytest.mark.parametrize("kind", ["Job", "AscendJob", "pods"])
async def test_the_master_of_a_waiting_gang_needs_a_node_too(cluster, kind):
    """Its three workers would fit on the free nodes. With its master it would take the Job's."""
    await cluster.running("a1 a2 a3 a4 a5", settings=QUICK)
    for node in ("a2", "a5"):
        cluster.npu(node, "chip")
    await cluster.runs(2)
    if kind == "pods":
        for n in range(4):
            waiting = pod(f"queued-{n}", {NPU: 8} | ({} if n else {"cpu": 1}), "queued")
            waiting["metadata"]["namespace"] = "default"
            cluster.storage.create("pods", waiting | {"status": {"phase": "Pending"}})
    else:
        cluster.submit(4, "queued", not_elastic, kind=kind, master="with-npus")
    for node in ("a2", "a5"):
        cluster.npu(node, None)
    await asyncio.sleep(LONG)
    assert cluster.sizes() == ["4x8", "2x8"]
    assert "while default/queued waits" in cluster.said("ScaleOutHeld")[-1]


def with_roles(job):
    for task in job["spec"]["tasks"]:
        task["template"]["spec"]["nodeSelector"] = {"role": task["name"]}


async def with_nodes_for_masters(cluster, *nodes):
    """The simulated Volcano reads no selector, but gives the master the first node."""
    cluster.rack("a", "a1 a2 a3 a4 a5")
    for name in cluster.all("nodes"):
        labels = {"role": "master" if name in nodes else "worker"}
        cluster.storage.patch("nodes", name, {"metadata": {"labels": labels}})
    cluster.submit(4, edit=with_roles, master="with-npus")
    cluster.elastic(**QUICK)
    await cluster.runs(4)
    await asyncio.sleep(10)


async def test_the_master_may_need_a_node_that_no_worker_may_use(cluster):
    await with_nodes_for_masters(cluster, "a1", "a5")
    cluster.volcano.eviction_delay = 3600
    cluster.npu("a3", "chip")
    await cluster.runs(2)
    await asyncio.sleep(LONG)
    cluster.npu("a3", None)
    await cluster.runs(4)
    assert cluster.sizes() == ["4x8", "2x8", "4x8"]


async def test_a_replacement_keeps_off_a_faulty_node_that_only_its_master_may_use(cluster):
    cluster.without_plugin()
    await with_nodes_for_masters(cluster, "a1", "a5")
    cluster.npu("a1", "network")
    await until(lambda: cluster.sizes()[1:], LONG)
    avoided = cluster.job()["metadata"]["annotations"]["matrix.openfuyao.cn/elastic-avoids"]
    assert (cluster.sizes(), avoided) == (["4x8", "4x8"], "a1")


async def test_a_taint_that_the_master_tolerates_does_not_strand_it(cluster):
    def edit(job):
        job["spec"]["tasks"][0]["template"]["spec"]["tolerations"] = [{"key": "masters"}]

    await cluster.running(edit=edit, master="with-npus")
    taints = [{"key": "masters", "effect": "NoSchedule"}]
    cluster.storage.patch("nodes", "a1", {"spec": {"taints": taints}})
    cluster.storage.delete("pods", "default/train-master-0")
    assert await cluster.writes_during(LONG, "elastic") == 0
