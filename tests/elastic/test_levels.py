"""A fault that a restart may mend is given time."""

import asyncio
import json

import pytest

from simulator.nodes import NPU
from simulator.training import devices
from tests.rig import until


@pytest.mark.parametrize("fault", ["chip", "network"])
@pytest.mark.parametrize("seconds", [5, 140])
async def test_a_short_fault_changes_nothing_although_its_pod_is_evicted(yard, fault, seconds):
    await yard.running()
    for _ in range(2):
        yard.npu("a2", fault, level="RestartRequest")
        await asyncio.sleep(seconds)
        yard.npu("a2", None)
        await asyncio.sleep(30)
    await asyncio.sleep(600)
    await yard.runs(4)
    assert yard.sizes() == ["4x8"]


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
async def test_when_a_lasting_fault_counts(yard, level, delay):
    await yard.running()
    yard.npu("a2", "chip", level=level)
    assert delay <= await until(yard.records, within=200) < delay + 7


@pytest.mark.parametrize("lag", [20, 100])
async def test_a_kubelet_that_lags_behind_a_short_fault_changes_nothing(yard, lag):
    await yard.running("a1 a2 a3 a4 a5")
    (idle,) = {"a1", "a2", "a3", "a4", "a5"} - set(busy := yard.nodes_of().split())
    yard.npu(idle, "chip")
    yard.npu(busy[0], "chip", level="RestartRequest")
    await asyncio.sleep(10)
    devices.put(yard.storage, devices.device_info(busy[0]))
    await asyncio.sleep(lag)
    yard.npu(busy[0], None)
    await asyncio.sleep(600)
    assert (yard.sizes(), yard.nodes_of().split()) == (["4x8"], busy)


async def test_a_fault_that_gets_worse_counts_at_once(yard):
    await yard.running()
    yard.npu("a2", "chip", level="RestartRequest")
    await asyncio.sleep(30)
    yard.npu("a2", "chip", level="SeparateNPU")
    assert await until(yard.records) < 7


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
async def test_resets_and_the_faults_of_a_whole_node(yard, lists, switch, delay):
    await yard.running()
    data = {"DeviceInfoCfg": devices.sealed("DeviceInfo", {"DeviceList": lists})}
    if switch:
        data["SwitchInfoCfg"] = json.dumps({"NodeStatus": "UnHealthy", "FaultLevel": switch})
    devices.put(yard.storage, devices.configmap("kube-system", "mindx-dl-deviceinfo-a2", data))
    assert delay <= await until(yard.records, within=200) < delay + 7


async def test_no_job_grows_into_a_chip_that_is_recovering(yard):
    await yard.running(settings={"scale_out_delay": 30.0})
    yard.npu("a2", "chip")
    await yard.runs(2)
    yard.npu("a2", "chip", level="RestartNPU")
    await asyncio.sleep(600)
    assert yard.sizes() == ["4x8", "2x8"]
