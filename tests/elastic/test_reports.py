"""ClusterD, pre-separation, sub-health, and chips that are faulty but still allocatable."""

import asyncio

import pytest

from simulator.cluster.training import clusterd, devices
from superpod.api.selector import parse_selector
from superpod.elastic.jobs.marks import AVOID_ANNOTATION

QUICK = {"scale_out_delay": 20.0, "recovery_delay": 40.0}
BROKEN = {"DeviceList": devices.device_lists([3])}


def report(cluster, node, part, level):
    server = cluster.fabric.servers[node]
    server.reports = {part: level} if level else {}
    server.report_count += 1
    devices.publish(cluster.storage, server)
    clusterd.publish(cluster.storage, cluster.fabric)


def set_clusterd(cluster, state):
    cluster.fabric.clusterd = state
    clusterd.publish(cluster.storage, cluster.fabric)
    clusterd.publish_pod(cluster.storage, state)


def write_shard(cluster, name, **entries):
    devices.put(cluster.storage, clusterd.shard(name, entries))


async def test_a_fault_that_only_clusterd_knows_lasts_until_it_is_uninstalled(cluster):
    await cluster.running(settings=QUICK)
    set_clusterd(cluster, "running")
    report(cluster, "a2", 3, "Separate")
    assert "a2: NPU 3 failed" in await cluster.says("ScaledIn")
    for state in ("running", "down"):
        set_clusterd(cluster, state)
        report(cluster, "a2", 3, "Separate")
        await asyncio.sleep(60)
    assert "ClusterD is not ready" in await cluster.says("HealthUnknown", "a2")
    assert cluster.sizes() == ["4x8", "2x8"]
    cluster.fabric.servers["a2"].reports.clear()
    set_clusterd(cluster, "uninstalled")
    await cluster.runs(4)


async def test_a_fault_that_clusterd_hides_counts_once_clusterd_is_down(cluster):
    await cluster.running()
    set_clusterd(cluster, "running")
    devices.put(cluster.storage, devices.device_info("a2", [3]))
    assert await cluster.writes_during(60, "elastic") == 0
    set_clusterd(cluster, "down")
    await cluster.runs(2)


async def test_a_node_that_keeps_changing_shard_keeps_its_fault_until_it_is_in_none(cluster):
    await cluster.running(settings=QUICK)
    cluster.volcano.has_plugin = False
    healing = {"DeviceList": devices.device_lists([3], levels=[(3, "RestartNPU")])}
    for turn in range(12):
        write_shard(cluster, f"device-{turn % 2}")
        await asyncio.sleep(1)
        write_shard(cluster, f"device-{1 - turn % 2}", a2=healing)
        await asyncio.sleep(4)
    assert cluster.sizes() == ["4x8", "2x8"]
    write_shard(cluster, "device-0")
    assert 35 < await cluster.runs(4) < 70


async def test_one_bad_entry_hides_no_other(cluster):
    await cluster.running()
    write_shard(cluster, "device-0", a1={"DeviceList": 7}, a2=BROKEN)
    assert "a2: NPU 3 failed" in await cluster.says("ScaledIn")
    assert "its entry in cluster-info-device-0" in await cluster.says("HealthUnknown", "a1")
    assert not cluster.said("HealthUnknown", "a3")


@pytest.mark.parametrize(
    ("part", "state"),
    [("switch", "uninstalled"), ("switch", "running"), ("node", "running"), (3, "running")],
)
async def test_pods_stay_on_a_pre_separated_part_and_a_resize_loses_it(cluster, part, state):
    cluster.without_plugin()
    await cluster.running(policy="fit", settings={"scale_out_delay": 20.0})
    set_clusterd(cluster, state)
    report(cluster, "a1", part, "PreSeparate")
    assert await cluster.writes_during(160, "elastic") == 0
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    assert (cluster.sizes(), cluster.nodes_of()) == (["4x8", "2x8"], "a3 a4")
    cluster.npu("a2", None)
    await cluster.runs(3)
    assert cluster.nodes_of() == "a2 a3 a4"


async def test_a_pre_separated_chip_gets_no_time_to_recover_when_its_pod_ends(cluster):
    await cluster.running()
    report(cluster, "a1", 3, "PreSeparate")
    await asyncio.sleep(10)
    cluster.storage.delete("pods", "default/train-worker-0")
    assert await cluster.runs(2) < 60


async def test_a_pre_separated_chip_that_a_pod_holds_costs_the_others_nothing(cluster):
    await cluster.running("a1 a2", replicas=3, npus=4)
    assert cluster.nodes_of() == "a1 a1 a2"
    report(cluster, "a2", 0, "PreSeparate")
    cluster.npu("a1", "chip", 0)
    await cluster.says("SpareCapacity")
    await asyncio.sleep(60)
    assert (cluster.sizes(), cluster.nodes_of()) == (["3x4"], "a1 a2 a2")


async def test_the_annotation_of_an_unhealthy_node(cluster):
    await cluster.running()
    report(cluster, "a2", "annotation", "Separate")
    assert "a2: its annotation NodeHealthyStatus is UnHealthy" in await cluster.says("ScaledIn")


@pytest.mark.parametrize(("part", "what"), [(3, "NPU 3"), ("switch", "its UB switch")])
async def test_sub_health_concerns_only_the_job_that_asks(cluster, part, what):
    cluster.rack("b", "b1 b2")
    cluster.submit(2, "other", sub_healthy_strategy="ignore")
    await cluster.runs(2, name="other")
    await cluster.running("a1 a2", 2, QUICK, sub_healthy_strategy="graceExit")
    report(cluster, "b1", part, "SubHealthy")
    report(cluster, "a1", part, "SubHealthy")
    assert await cluster.runs(1) > 40
    assert f"a1: {what} is sub-healthy" in await cluster.says("ScaledIn")
    report(cluster, "a1", part, None)
    await cluster.runs(2)
    assert cluster.sizes("other") == ["2x8"]


async def test_sub_health_costs_a_whole_block(cluster):
    job = {"sub_healthy_strategy": "graceExit", "sp_block": 16, "policy": "fit"}
    await cluster.running(settings=QUICK, one_super_pod=False, **job)
    cluster.rack("b", "b1")
    report(cluster, "a1", "switch", "SubHealthy")
    await cluster.runs(2)
    assert "a1" not in cluster.nodes_of()
    report(cluster, "a1", "switch", None)
    await cluster.runs(4)
    assert cluster.sizes() == ["4x8", "2x8", "4x8"]


async def test_a_node_that_joins_the_pool_brings_its_entry_in_clusterd(cluster):
    await cluster.running(settings=QUICK | {"pool_selector": parse_selector("!reserved")})
    cluster.volcano.eviction_delay = 3600
    cluster.storage.patch("nodes", "a2", {"metadata": {"labels": {"reserved": "yes"}}})
    set_clusterd(cluster, "running")
    report(cluster, "a2", 3, "Separate")
    await asyncio.sleep(60)
    assert cluster.sizes() == ["4x8"]
    cluster.storage.patch("nodes", "a2", {"metadata": {"labels": {"reserved": None}}})
    assert "a2: NPU 3 failed" in await cluster.says("ScaledIn")


@pytest.mark.parametrize(("strategy", "sizes"), [("forceExit", 2), ("hotSwitch", 1)])
async def test_a_hot_switch_gets_time(cluster, strategy, sizes):
    cluster.volcano.eviction_delay = 600
    await cluster.running("a1 a2 a3", 2, QUICK, sub_healthy_strategy=strategy)
    report(cluster, "a1", "switch", "SubHealthy")
    await asyncio.sleep(120)
    assert cluster.sizes() == ["2x8"] * sizes


@pytest.mark.parametrize(
    ("plugin", "nodes", "sizes", "placed", "avoided"),
    [
        (False, "a1 a2 a3", ["4x4", "4x4"], "a2 a2 a3 a3", "a1"),
        (False, "a1 a2", ["4x4", "2x4"], "a2 a2", "a1"),
        (True, "a1 a2", ["4x4", "3x4"], "a1 a2 a2", None),
    ],
)
async def test_a_pod_on_part_of_a_node_never_gets_the_chip_without_network_again(
    cluster, plugin, nodes, sizes, placed, avoided
):
    if not plugin:
        cluster.without_plugin()
    await cluster.running(nodes, npus=4, policy="fit")
    cluster.npu("a1", "network", 0)
    await asyncio.sleep(120)
    assert (cluster.sizes(), cluster.nodes_of()) == (sizes, placed)
    assert cluster.job()["metadata"]["annotations"].get(AVOID_ANNOTATION) == avoided
    assert not cluster.said("PlacedOnFault")
