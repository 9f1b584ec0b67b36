"""The formats of every version."""

import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator.cluster.training.devices import sealed
from superpod.api.mindcluster import (
    Heartbeat,
    Reading,
    chips,
    read_device_info,
    read_grace,
    read_node_info,
    read_switch,
)
from superpod.elastic.settings import ElasticSettings

NPU = "huawei.com/Ascend910"


def node(**inner):
    return read_node_info({"NodeInfo": sealed("NodeInfo", inner)})


def device(lists, resources=ElasticSettings.npu_resources, **more):
    text = sealed("DeviceInfo", {"DeviceList": lists, "UpdateTime": 1})
    return read_device_info({"DeviceInfoCfg": text, **more}, resources)


def test_the_published_check_code():
    inner = '{"HeartbeatTime":1700000000,"HeartbeatInterval":5}'
    code = "13322667b6bde00a4a474cf04d00e5a2d5c25dbf81304b59c7fffaf89f2335ae"
    found = read_node_info({"NodeInfo": f'{{"NodeInfo":{inner},"CheckCode":"{code}"}}'})
    assert found == Reading(heartbeat=Heartbeat("1700000000", 15))


@pytest.mark.parametrize(
    ("interval", "patience"), [(1, 3), (300, 900), (0, 15), (301, 15), (-5, 15)]
)
def test_an_interval_out_of_range_is_five_seconds(interval, patience):
    assert node(HeartbeatTime=1, HeartbeatInterval=interval).heartbeat.timeout == patience


def test_node_status_and_absence():
    assert read_node_info({}) == read_node_info({"NodeInfo": ""}) == Reading()
    assert node(FaultDevList=None, NodeStatus="Healthy") == Reading()
    assert node(FaultDevList=[], NodeStatus="PreSeparate") == Reading(barred=True)
    cpu = {"DeviceType": "CPU", "DeviceId": 0, "FaultCode": ["1A"], "FaultLevel": "SeparateFault"}
    assert (
        node(FaultDevList=[cpu], NodeStatus="UnHealthy").fault == "NodeD reports it unhealthy (CPU)"
    )


def test_the_layout_of_the_text_does_not_matter():
    go = '{"DeviceList":{"a":"\\u003cé\\u0026","%s-Unhealthy":"Ascend910-2"},"UpdateTime":1}' % NPU  # noqa: UP031
    inner = json.loads(go)
    inner["DeviceList"] = dict(reversed(inner["DeviceList"].items()))
    code = hashlib.sha256(go.encode()).hexdigest()
    text = json.dumps({"CheckCode": code, "SuperPodID": "3", "DeviceInfo": inner}, indent=2)
    found = read_device_info({"DeviceInfoCfg": "\ufeff" + text.replace("\n", "\r\n")}, [NPU])
    assert found == Reading(broken={"2"})


@pytest.mark.parametrize(
    ("kind", "level", "expected"),
    [
        ("CardUnhealthy", "NotHandleFault", Reading()),
        ("CardUnhealthy", "SubHealthFault", Reading(sub_healthy={"4"})),
        ("CardUnhealthy", "PreSeparateNPU", Reading(withheld={"4"}, pre_separated={"4"})),
        ("CardUnhealthy", "RestartRequest", Reading(broken={"4"}, recoverable={"4"})),
        ("CardUnhealthy", "SeparateNPU", Reading(broken={"4"})),
        ("CardNetworkUnhealthy", "SeparateNPU", Reading(cut_off={"4"})),
        ("NodeUnhealthy", "SeparateNPU", Reading("the device plugin reports it unhealthy")),
    ],
)
def test_fault_levels(kind, level, expected):
    fault = {
        "fault_type": kind,
        "npu_name": "Ascend910-4",
        "fault_level": "x",
        "fault_handling": level,
    }
    assert device({f"{NPU}-Fault": json.dumps([fault])}) == expected


def test_the_lists_and_the_other_keys():
    lists = {"huawei.com/npu-NetworkUnhealthy": "npu-1", "huawei.com/npu-Recovering": "npu-5"}
    lists |= {"huawei.com/npu-Unhealthy": "npu-2,npu-10", "example.org/x-Unhealthy": "x-7"}
    found = device(lists, ManuallySeparateNPU="npu-0")
    assert found == Reading(
        broken={"0", "2", "10"}, cut_off={"1"}, withheld={"5"}, recoverable={"5"}
    )
    assert device(lists, ["example.org/x"]) == Reading(broken={"7"})
    assert chips("Ascend910-3, Ascend910-2c-100-0,") == {"3", "0"}


@pytest.mark.parametrize(
    ("level", "status", "expected"),
    [
        ("NotHandle", "Healthy", Reading()),
        ("SubHealthFault", "SubHealthy", Reading(sub_healthy={"node"})),
        ("PreSeparate", "SubHealthy", Reading(barred=True, sub_healthy={"node"})),
        ("PreSeparate", "PreSeparate", Reading(barred=True)),
        ("PreSeparate", "Healthy", Reading(barred=True)),
        ("PreSeparate", "UnHealthy", Reading("its UB switch is pre-separated", barred=True)),
        ("", "UnHealthy", Reading("its UB switch is unhealthy")),
    ],
)
def test_a_switch_in_every_form(level, status, expected):
    assert read_switch(json.dumps({"FaultLevel": level, "NodeStatus": status}), "") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "cannot be read"),
        ("[" * 100_000, "cannot be read"),
        ("null", "no object NodeInfo"),
        ('{"NodeInfo":null,"CheckCode":"0"}', "no object NodeInfo"),
        ('{"NodeInfo":{}}', "no check code"),
        ('{"NodeInfo":{},"CheckCode":"0"}', "check code of NodeInfo is wrong"),
        (sealed("NodeInfo", {"HeartbeatTime": "now"}), "cannot be read"),
        (sealed("NodeInfo", {"NodeStatus": "Sick"}), "'Sick'"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_believed_says_why(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_node_info({"NodeInfo": text})


VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["DeviceList", f"{NPU}-Fault", "FaultDevList", "NodeStatus"]), inner
        )
    ),
)


@given(VALUES)
def test_any_content_is_read_or_refused(value):
    data = {"NodeInfo": sealed("NodeInfo", value), "DeviceInfoCfg": sealed("DeviceInfo", value)}
    for read in (read_node_info, lambda data: read_device_info(data, [NPU])):
        try:
            found = read(data)
        except ValueError as error:
            found = error
        assert isinstance(found, Reading) or str(found)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ('"600"', 600),
        ("2", 2),
        ('"3600"', 3600),
        ('"1"', None),
        ('"3601"', None),
        ("10m", None),
        ("[", None),
    ],
)
def test_grace_over_time(value, seconds):
    text = "configurations:\n- name: selector\n- name: init-params\n"
    text += f"  arguments: {{grace-over-time: {value}}}"
    assert read_grace({"volcano-scheduler.conf": text}) == seconds
