"""Only the sizes that Ascend's scheduler plugin accepts."""

import asyncio

import msgspec
import pytest

from simulator.scenario.job_spec import JobSpec
from superpod.api.volcano import Job
from superpod.elastic.jobs.policy import policy_of
from superpod.elastic.settings import ElasticSettings

POLICY = "huawei.com/schedule_policy"


def terms(annotations, replicas, npus, **spec):
    job = JobSpec(name="train", replicas=replicas, npus=npus, **spec).manifest()
    job["metadata"]["annotations"] |= annotations
    return policy_of(msgspec.convert(job, Job), None, ElasticSettings.npu_resources)


def allowed(*args, **spec):
    found = terms(*args, **spec)
    return [
        (size.replicas, *map(int, found.blocks.annotations_at(size).values()))
        for size in found.sizes
    ]


def test_the_sizes_and_their_blocks():
    sp32, sp64 = {"sp-block": "32"}, {"sp-block": "64"}
    assert allowed(sp32, 8, 16, policy="fit") == [(8, 32), (6, 32), (4, 32), (2, 32), (1, 16)]
    assert allowed(sp64, 4, 16, policy="fit") == [(4, 64), (3, 48), (2, 32), (1, 16)]
    assert allowed(sp32, 6, 16) == [(6, 32), (2, 32), (1, 16)]
    assert allowed(sp32, 6, 16, min_replicas=3) == [(6, 32), (4, 32)]
    assert allowed(sp32, 6, 16, min_replicas=5) == [(6, 32)]
    assert allowed({"sp-block": "16"}, 1, 16) == [(1, 16), (1, 8), (1, 4), (1, 2), (1, 1)]
    assert allowed({"sp-block": "4"}, 4, 8) == [(4, 4), (2, 4), (1, 8)]
    assert allowed(sp64 | {"ra-block": "32"}, 8, 8, policy="fit") == [
        (8, 64, 32),
        (4, 32, 32),
        (3, 24, 8),
        (2, 16, 16),
        (1, 8, 8),
    ]
    assert allowed({"ra-block": "16"}, 6, 8, policy="fit") == [(6, 16), (4, 16), (2, 16), (1, 8)]
    levels = {POLICY: "multilevel", "huawei.com/affinity-config": "level1=2,level2=4"}
    assert allowed(levels, 12, 8, policy="fit") == [(12,), (8,), (4,)]


@pytest.mark.parametrize("text", ["many", "0", "", "-16", "48", "24"])
def test_a_block_that_is_invalid_is_named(text):
    assert "its sp-block" in terms({"sp-block": text}, 4, 16).message


def test_a_rack_block_that_does_not_divide_its_superpod_block_is_named():
    assert "its ra-block of 32" in terms({"sp-block": "16", "ra-block": "32"}, 4, 8).message


def on_job(value):
    return lambda job: job["metadata"]["annotations"].update({"sp-block": value})


@pytest.mark.parametrize("place", ["job", "template"])
async def test_the_block_is_lowered_and_restored_where_it_was(cluster, place):
    def annotations(job):
        holder = job if place == "job" else job["spec"]["tasks"][0]["template"]
        return holder.setdefault("metadata", {}).setdefault("annotations", {})

    await cluster.running(edit=lambda job: annotations(job).update({"sp-block": "32"}))
    for node, replicas, block in (("a1", 2, "16"), ("a2 a3", 1, "8")):
        for name in node.split():
            cluster.npu(name, "chip")
        await cluster.runs(replicas)
        assert annotations(cluster.job())["sp-block"] == block
    for name in ("a1", "a2", "a3"):
        cluster.npu(name, None)
    await cluster.runs(4, within=400)
    assert annotations(cluster.job())["sp-block"] == "32"


async def test_a_block_that_its_owner_sets_is_kept(cluster):
    await cluster.running(edit=on_job("32"))
    cluster.npu("a1", "chip")
    await cluster.runs(2)
    cluster.storage.edit("jobs", "default/train", on_job("8"))
    cluster.npu("a1", None)
    await cluster.runs(4, within=400)
    assert cluster.job()["metadata"]["annotations"]["sp-block"] == "8"


@pytest.mark.parametrize(("spare", "sizes"), [("c1", ["4x8", "2x8"]), ("c1 c2", ["4x8", "4x8"])])
async def test_each_block_must_fit_in_one_superpod(cluster, spare, sizes):
    cluster.rack("b", "b1 b2")
    await cluster.running("a1 a2", edit=on_job("16"), one_super_pod=False, policy="fit")
    cluster.rack("c", spare)
    cluster.npu("a1", "chip")
    await asyncio.sleep(1000)
    assert cluster.sizes() == sizes
    await cluster.runs(int(sizes[-1][0]), within=1)


async def test_two_blocks_that_each_lose_a_pod_are_not_taken_for_a_whole_one(cluster):
    await cluster.running(edit=on_job("16"), one_super_pod=False)
    cluster.rack("b", "b1 b2")
    for node in ("a1", "a3"):
        cluster.npu(node, "chip")
    await asyncio.sleep(100)
    assert cluster.nodes_of() == "a2 a4 b1 b2"


@pytest.mark.parametrize(
    ("racks", "sizes"), [("1 1 2 2 3 4", ["4x8", "2x8"]), ("1 1 2 2 3 3", ["4x8", "4x8"])]
)
async def test_each_rack_block_must_fit_in_one_rack(cluster, racks, sizes):
    blocks = {"sp-block": "32", "ra-block": "16"}
    await cluster.running(
        "a1 a2 a3 a4 a5 a6", edit=lambda job: job["metadata"]["annotations"].update(blocks)
    )
    assert cluster.nodes_of() == "a1 a2 a3 a4"
    for number, rack in enumerate(racks.split(), start=1):
        labels = {"huawei.com/topotree.rackid": rack}
        cluster.storage.edit(
            "nodes", f"a{number}", lambda node, new=labels: node["metadata"]["labels"].update(new)
        )
    cluster.npu("a1", "chip")
    await asyncio.sleep(200)
    assert cluster.sizes() == sizes
