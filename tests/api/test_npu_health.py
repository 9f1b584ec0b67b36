"""Which of MindCluster's sources is believed."""

import msgspec
import pytest

from simulator.cluster.nodes import NPU
from simulator.cluster.training import clusterd, devices
from superpod.api.clusterd import DEVICE, NODE, Shards
from superpod.api.configmap import ConfigMap
from superpod.api.npu_health import HealthSources
from superpod.api.npu_node import NpuNode

BROKEN, SOUND = ({"DeviceList": devices.device_lists(chips)} for chips in ([3], []))


def stored(version, obj):
    obj["metadata"]["resourceVersion"] = str(version)
    return msgspec.convert(obj, ConfigMap)


def shard(version, name, **entries):
    return stored(version, clusterd.shard(name, entries))


def with_text(text):
    name = "cluster-info-device-0"
    return stored(9, devices.configmap("mindx-dl", name, {name: text}))


def health(*configmaps):
    by_key = {configmap.metadata.key: configmap for configmap in configmaps}
    node = msgspec.convert({"metadata": {"name": "a"}}, NpuNode)
    return HealthSources(by_key, by_key, Shards(configmaps), {}).read(node, [NPU])


def test_of_two_shards_with_the_node_the_later_counts():
    assert not health(shard(9, "device-0", a=SOUND), shard(2, "device-1", a=BROKEN)).device.broken
    assert health(shard(9, "device-0", a=SOUND), shard(10, "device-1", a=BROKEN)).device.broken


def test_numbered_shards_of_nodes_count_only_before_the_upgrade():
    old = shard(1, "node-0", a={"NodeStatus": "UnHealthy"})
    assert health(old).fault
    assert not health(old, shard(2, "node-cm")).fault


@pytest.mark.parametrize(
    ("status", "fault"), [("Healthy", ""), ("UnHealthy", "it is pre-separated")]
)
def test_a_node_that_clusterd_has_rewritten_is_barred(status, fault):
    entry = {"NodeStatus": status, "FaultDevList": [{"FaultLevel": "PreSeparateFault"}]}
    found = health(shard(1, "node-cm", a=entry))
    assert (found.fault, found.barred) == (fault, True)


def test_the_heartbeat_is_the_nodes_own():
    data = {"NodeInfo": devices.sealed("NodeInfo", {"HeartbeatTime": 5})}
    own = stored(1, devices.configmap("mindx-dl", "mindx-dl-nodeinfo-a", data))
    assert health(own, shard(2, "node-0", a={"NodeStatus": "Healthy"})).node.heartbeat.time == "5"


ENTRY = '{"mindx-dl-deviceinfo-a":%s}'


@pytest.mark.parametrize(
    "text",
    ["{", "[]", "[" * 100_000, *(ENTRY % v for v in ("null", "7", "{}", '{"DeviceList":[]}'))],
    ids=lambda text: text[:50],
)
def test_bad_data_leaves_the_nodes_own_report(text):
    found = health(stored(1, devices.device_info("a", [1])), with_text(text))
    assert found.device.broken == {"1"}
    assert "cluster-info-device-0" in found.unknown


@pytest.mark.parametrize("text", ["", " \r\n", "null", "\ufeff{}"])
def test_an_empty_shard_says_nothing(text):
    assert health(with_text(text)) == health()


def test_a_rewritten_shard_is_news_only_for_the_nodes_that_have_changed():
    entries, name = {f"n{i}": SOUND for i in range(100)}, "cluster-info-device-0"
    shards = Shards([shard(1, "device-0", **entries)])
    assert shards.update(name, shard(2, "device-0", **entries | {"n7": BROKEN}), 0) == {"n7"}


def test_a_moving_node_does_not_fall_back_to_a_shard_that_is_left_over():
    shards = Shards([shard(1, "device-2", a=BROKEN), shard(5, "device-0", a=SOUND)])
    shards.update("cluster-info-device-0", shard(6, "device-0"), 0)
    assert shards.entry(DEVICE, "a").version == 5


def test_a_node_that_leaves_the_list_of_faulty_nodes_is_healthy_at_once():
    shards = Shards([shard(1, "node-cm", a={"NodeStatus": "UnHealthy"})])
    assert shards.update("cluster-info-node-cm", shard(2, "node-cm"), 0) == {"a"}
    assert shards.entry(NODE, "a") is None
