"""Sizes are chosen by the constraint and the pods that the scheduler will see."""

import asyncio

import pytest

from superpod.elastic import reconciler
from testing.rig import parent_hypernode, until


async def test_a_hard_job_of_tier_2_is_sized_to_one_hypernode_of_that_tier(cluster):
    for rack in "abc":
        cluster.rack(rack, f"{rack}1 {rack}2")
    for name, children in {"left": ["hn-t1-a", "hn-t1-b"], "right": ["hn-t1-c"]}.items():
        cluster.storage.create("hypernodes", parent_hypernode(name, *children))
    tier_2 = {"mode": "hard", "highestTierAllowed": 2}
    cluster.submit(4, one_super_pod=False, policy="fit")
    cluster.elastic()
    await cluster.runs(4)
    assert cluster.nodes_of() == "a1 a2 b1 b2"
    cluster.storage.edit(
        "jobs", "default/train", lambda j: j["spec"].update(networkTopology=tier_2)
    )
    await asyncio.sleep(10)
    cluster.npu("a2", "chip")
    await until(lambda: cluster.sizes() == ["4x8", "3x8"])


@pytest.mark.parametrize(("runtime", "reason"), [("ascend", "SpareCapacity"), ("", "ScaledIn")])
async def test_a_toleration_of_its_runtime_class_opens_a_spare_node(cluster, runtime, reason):
    def edit(job):
        job["spec"]["tasks"][0]["template"]["spec"]["runtimeClassName"] = runtime

    taint = {"key": "ascend", "effect": "NoSchedule"}
    scheduling = {"tolerations": [taint]}
    cluster.storage.create(
        "runtimeclasses", {"metadata": {"name": "ascend"}, "scheduling": scheduling}
    )
    await cluster.running("a1 a2 a3 a4 a5", edit=edit)
    cluster.storage.edit("nodes", "a5", lambda node: node.update(spec={"taints": [taint]}))
    cluster.volcano.eviction_delay = 20
    cluster.npu("a2", "chip")
    assert "a2: NPU 3 failed" in await cluster.says(reason)


async def test_a_snapshot_gives_the_same_decisions_each_time(cluster, monkeypatch):
    def twice(snapshot):
        first = list(plan(snapshot))
        assert first == list(plan(snapshot))
        sizes.update(str(decision.size) for decision in first if decision and decision.size)
        return first

    plan, sizes = reconciler.plan, set()
    monkeypatch.setattr(reconciler, "plan", twice)
    await cluster.running()
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    cluster.npu("a2", None)
    await cluster.runs(4, within=400)
    assert sizes == {"2 x 8 NPUs", "4 x 8 NPUs"}
