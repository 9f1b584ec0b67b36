"""A fault that a restart may mend is given time."""

import asyncio
import json

import pytest

from simulator.cluster.nodes import NPU
from simulator.cluster.training import devices
from testing.rig import until


@pytest.mark.parametrize("fault", ["chip", "network"])
@pytest.mark.parametrize("seconds", [5, 140])
async def test_a_short_fault_changes_nothing_although_its_pod_is_evicted(cluster, fault, seconds):
    await cluster.running()
    for _ in range(2):
        cluster.npu("a2", fault, level="RestartRequest")
        await asyncio.sleep(seconds)
        cluster.npu("a2", None)
        await asyncio.sleep(30)
    await asyncio.sleep(600)
    await cluster.runs(4)
    assert cluster.sizes() == ["4x8"]


@pytest.mark.parametrize(
    ("level", "delay"),
    [
        ("RestartRequest", 150),
        ("RestartBusiness", 150),
        ("RestartNPU", 150),
        ("PreSeparateNPU", 150),
        ("SubHealthFault", 150),
        ("NotHandleFault", 150),
        ("SeparateNPU", 0),
        ("ManuallySeparateNPU", 0),
        (None, 0),
    ],
)
async def test_when_a_lasting_fault_counts(cluster, level, delay):
    await cluster.running()
    cluster.npu("a2", "chip", level=level)
    assert delay <= await until(cluster.records, within=200) < delay + 7


@pytest.mark.parametrize("lag", [20, 100])
async def test_a_kubelet_that_lags_behind_a_short_fault_changes_nothing(cluster, lag):
    await cluster.running("a1 a2 a3 a4 a5")
    (idle,) = {"a1", "a2", "a3", "a4", "a5"} - set(busy := cluster.nodes_of().split())
    cluster.npu(idle, "chip")
    cluster.npu(busy[0], "chip", level="RestartRequest")
    await asyncio.sleep(10)
    devices.put(cluster.storage, devices.device_info(busy[0]))
    await asyncio.sleep(lag)
    cluster.npu(busy[0], None)
    await asyncio.sleep(600)
    assert (cluster.sizes(), cluster.nodes_of().split()) == (["4x8"], busy)


async def test_a_fault_that_gets_worse_counts_at_once(cluster):
    await cluster.running()
    cluster.npu("a2", "chip", level="RestartRequest")
    await asyncio.sleep(30)
    cluster.npu("a2", "chip", level="SeparateNPU")
    assert await until(cluster.records) < 7


def chip_fault(kind, level):
    fault = {"fault_type": kind, "npu_name": "Ascend910-3", "fault_handling": level}
    return {f"{NPU}-Fault": json.dumps([fault])}


@pytest.mark.parametrize(
    ("lists", "switch", "delay"),
    [
        ({f"{NPU}-Recovering": "Ascend910-3", f"{NPU}-Unhealthy": "Ascend910-3"}, None, 150),
        (chip_fault("NodeUnhealthy", "RestartNPU"), None, 150),
        (chip_fault("NodeUnhealthy", "SeparateNPU"), None, 0),
        ({}, "RestartRequest", 150),
        ({}, "Separate", 0),
    ],
)
async def test_resets_and_the_faults_of_a_whole_node(cluster, lists, switch, delay):
    await cluster.running()
    data = {"DeviceInfoCfg": devices.sealed("DeviceInfo", {"DeviceList": lists})}
    if switch:
        data["SwitchInfoCfg"] = json.dumps({"NodeStatus": "UnHealthy", "FaultLevel": switch})
    devices.put(cluster.storage, devices.configmap("kube-system", "mindx-dl-deviceinfo-a2", data))
    assert delay <= await until(cluster.records, within=200) < delay + 7


async def test_no_job_grows_into_a_chip_that_is_recovering(cluster):
    await cluster.running(settings={"scale_out_delay": 30.0})
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    cluster.npu("a2", "chip", level="RestartNPU")
    await asyncio.sleep(600)
    assert cluster.sizes() == ["4x8", "2x8"]
