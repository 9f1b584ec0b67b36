"""Jobs that span SuperPods: those with a constraint to a higher tier, and those with partitions."""

import asyncio

import msgspec
import pytest

from simulator.cluster.objects import parent_object
from simulator.cluster.training import jobs
from simulator.scenario.job_spec import JobSpec
from superpod.api.volcano import Job
from superpod.elastic.jobs.policy import policy_of
from superpod.elastic.settings import ElasticSettings
from testing.rig import until

LONG = 400


async def start(cluster, layout, replicas, racks=(), **job):
    """`layout` has the size of the SuperPods a, b and so on. `racks` has their letters."""
    for label, count in zip("abcd", layout, strict=False):
        cluster.rack(label, " ".join(f"{label}{n + 1}" for n in range(count)))
    await until(lambda: len(cluster.all("hypernodes")) == len(layout))
    for rack in racks:
        parent = parent_object(f"rack-{rack}", [f"hn-t1-{label}" for label in rack])
        parent["spec"]["tierName"] = "rack"
        cluster.storage.create("hypernodes", parent)
    first = cluster.submit(replicas, **{"policy": "fit", "one_super_pod": False} | job)
    cluster.elastic()
    await cluster.runs(replicas)
    await asyncio.sleep(10)
    return first


def task(job):
    return job["spec"]["tasks"][0]


@pytest.mark.parametrize("tier", ["2", "rack"])
async def test_a_job_is_sized_by_one_hypernode_of_its_tier(cluster, tier):
    first = await start(cluster, [2, 2, 2], 4, ["ab", "c"], tier=tier)
    cluster.npu("a1", "chip")
    await cluster.runs(3)
    assert cluster.nodes_of() == "a2 b1 b2"
    cluster.npu("a1", None)
    await cluster.runs(4, within=400)
    assert cluster.job()["spec"] == first["spec"]


@pytest.mark.parametrize(
    ("layout", "racks", "tier", "sizes", "nodes"),
    [
        ([2, 2, 1], ["abc"], "2", ["4x8"], "a2 b1 b2 c1"),
        ([2, 2, 3, 2], ["ab", "cd"], "2", ["4x8", "4x8"], "c1 c2 c3 d1"),
        ([2, 2, 5], ["ab"], "2", ["4x8", "4x8"], "c1 c2 c3 c4"),
        ([2, 2, 1], ["ab"], "3", ["4x8"], "a2 b1 b2 c1"),
        ([2, 2, 1], ["ab"], "zone", ["4x8"], "a2 b1 b2 c1"),
    ],
    ids=["spare-in-rack", "other-rack", "superpod-without-rack", "above-the-tree", "unknown-name"],
)
async def test_it_keeps_its_size_where_volcano_has_room(cluster, layout, racks, tier, sizes, nodes):
    await start(cluster, layout, 4, racks, tier=tier)
    cluster.npu("a1", "chip")
    await asyncio.sleep(LONG)
    assert (cluster.sizes(), cluster.nodes_of()) == (sizes, nodes)


async def test_it_grows_when_a_superpod_joins_its_rack(cluster):
    await start(cluster, [2, 2, 1], 4, ["ab"], tier="rack")
    cluster.npu("a1", "chip")
    await cluster.runs(3)
    members = parent_object("", ["hn-t1-a", "hn-t1-b", "hn-t1-c"])["spec"]["members"]
    cluster.storage.patch("hypernodes", "rack-ab", {"spec": {"members": members}})
    await cluster.runs(4, within=400)


def policy(replicas, annotations=None, **spec):
    job = JobSpec(name="train", replicas=replicas, **spec).manifest()
    job["metadata"]["annotations"] |= annotations or {}
    return policy_of(msgspec.convert(job, Job), None, ElasticSettings.npu_resources)


@pytest.mark.parametrize(
    ("replicas", "spec", "sizes"),
    [
        (16, {}, [16, 8, 4]),
        (12, {}, [12, 4]),
        (16, {"policy": "fit"}, [16, 12, 8, 4]),
        (16, {"min_replicas": 9}, [16, 12]),
        (4, {}, [4]),
    ],
)
def test_the_sizes_are_whole_partitions(replicas, spec, sizes):
    assert [size.replicas for size in policy(replicas, partition_size=4, **spec).sizes] == sizes


def test_partitions_beside_blocks_are_refused():
    assert "Keep one" in policy(8, {"sp-block": "32"}, partition_size=4).message


@pytest.mark.parametrize(
    ("least", "shrunk"), [(3, (2, 4, 4)), (2, (2, 4, 4)), (1, (1, 2, 2)), (0, (0, 4, 4))]
)
async def test_it_loses_a_whole_partition_and_stays_legal(cluster, least, shrunk):
    def edit(job):
        task(job)["partitionPolicy"]["minPartitions"] = least
        job["spec"]["minAvailable"] = task(job)["minAvailable"] = 2 * least or 6

    # The node in d is no spare for a partition in a.
    first = await start(cluster, [2, 2, 2, 1], 6, partition_size=2, edit=edit)
    cluster.npu("a1", "chip")
    await cluster.runs(4)
    job = cluster.job()
    partitions = task(job)["partitionPolicy"]
    bounds = (partitions["minPartitions"], task(job)["minAvailable"], job["spec"]["minAvailable"])
    assert (partitions["totalPartitions"], bounds) == (2, shrunk)
    assert cluster.nodes_of() == "b1 b2 c1 c2"
    cluster.npu("a1", None)
    await cluster.runs(6, within=400)
    assert cluster.job()["spec"] == first["spec"]


@pytest.mark.parametrize(
    ("layout", "job", "sizes"),
    [
        ([3, 3], {}, ["4x8"]),
        ([2, 2, 2], {}, ["4x8", "4x8"]),
        ([2, 3], {}, ["4x8", "2x8"]),
        ([2, 2, 2], {"racks": ["ab", "c"], "tier": "2"}, ["4x8", "2x8"]),
        ([2, 3], {"racks": ["ab"], "partition_tier": "rack"}, ["4x8"]),
        ([2, 3], {"partition_tier": "2"}, ["4x8"]),
    ],
    ids=["spare-at-home", "moves", "spare-elsewhere", "other-rack", "wide-partition", "no-tier"],
)
async def test_a_partition_is_completed_only_within_its_constraint(cluster, layout, job, sizes):
    await start(cluster, layout, 4, partition_size=2, **job)
    cluster.npu("a1", "chip")
    await asyncio.sleep(LONG)
    assert (cluster.sizes(), jobs.phase_of(cluster.job())) == (sizes, "Running")


async def test_a_partition_that_has_lost_every_pod_moves_without_a_resize(cluster):
    await start(cluster, [2, 2, 2], 4, partition_size=2)
    cluster.npu("a1", "chip")
    cluster.npu("a2", "chip")
    await asyncio.sleep(LONG)
    assert (cluster.sizes(), cluster.nodes_of()) == (["4x8"], "b1 b2 c1 c2")


async def test_it_does_not_grow_into_nodes_that_make_no_partition(cluster):
    await start(cluster, [2, 2, 1], 4, partition_size=2)
    cluster.npu("a1", "chip")
    await asyncio.sleep(LONG)
    assert cluster.sizes() == ["4x8", "2x8"]
    assert not cluster.said("ScaleOutPending")


async def test_with_no_room_for_one_partition_the_event_names_both_constraints(cluster):
    await start(cluster, [2, 2], 4, ["ab"], tier="rack", partition_size=2)
    cluster.npu("a1", "chip")
    cluster.npu("b1", "chip")
    assert (
        "Not even 2 x 8 NPUs fit on the healthy nodes of any one HyperNode up to tier rack"
        " (label nodeDEnable=on), with each partition in any one SuperPod"
    ) in await cluster.says("NoCapacity")


async def test_a_node_that_went_unseen_costs_its_partition(cluster):
    await start(cluster, [2, 2, 1], 4, partition_size=2)
    await cluster.stop(next(name for name in cluster.processes if name.startswith("elastic")))
    cluster.storage.delete("nodes", "a1")
    cluster.fabric.servers["a1"].registered = False
    await asyncio.sleep(60)
    cluster.elastic()
    await cluster.runs(2)


async def test_a_waiting_job_whose_partitions_cannot_fit_holds_no_growth(cluster):
    await start(cluster, [2, 2], 4, partition_size=2)
    cluster.npu("a1", "chip")
    await cluster.runs(2)
    plain = {"one_super_pod": False, "edit": lambda job: job["metadata"].pop("labels")}
    cluster.submit(3, "queued", partition_size=3, **plain)
    cluster.npu("a1", None)
    await cluster.runs(4, within=400)


@pytest.mark.parametrize("writes", range(1, 11))
async def test_a_kill_after_any_write_loses_no_partition(cluster, writes):
    first = await start(cluster, [2, 2], 4, partition_size=2)
    left = cluster.on_write(writes, lambda change: cluster.signal(change.actor, kill=True))
    cluster.npu("a1", "chip")
    await until(lambda: left[0] <= 0)
    cluster.elastic(scale_out_delay=10)
    await cluster.runs(2)
    assert task(cluster.job())["partitionPolicy"]["totalPartitions"] == 1
    cluster.npu("a1", None)
    await cluster.runs(4)
    assert cluster.job()["spec"] == first["spec"]
