"""Builds what ClusterD writes about all servers, and its pod."""

import json
from collections.abc import Iterable

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Storage
from simulator.cluster.training import devices
from simulator.hardware.fabric import Fabric, Server

NAMESPACE = "mindx-dl"
POD = f"{NAMESPACE}/clusterd"
_SHARDS = 2


def shard(name: str, entries: dict[str, object]) -> Json:
    """Build the ConfigMap `cluster-info-NAME` from the entries, by their nodes' names."""
    kind, name = name.partition("-")[0], f"cluster-info-{name}"
    keyed = {f"mindx-dl-{kind}info-{node}": entry for node, entry in entries.items()}
    built = devices.configmap(NAMESPACE, name, {name: json.dumps(keyed) if keyed else ""})
    built["metadata"]["labels"] = {"mx-consumer-volcano": "true"}
    return built


def next_shards(fabric: Fabric) -> list[Json]:
    """Build one write of all its ConfigMaps. Every node changes shard at each write."""
    fabric.clusterd_writes += 1
    servers = [server for server in fabric.servers.values() if server.npus]
    nodes = {s.name: _rewritten(s, "node", info) for s in servers if (info := devices.noded(s))}
    built = [shard("node-cm", dict(nodes))]
    for number in range(_SHARDS):
        part = servers[(number + fabric.clusterd_writes) % _SHARDS :: _SHARDS]
        built.append(shard(f"switch-{number}", _switches(part)))
        built.append(shard(f"device-{number}", _devices(part)))
    return built


def _switches(servers: Iterable[Server]) -> dict[str, object]:
    return {s.name: _rewritten(s, "switch", devices.switch_of(s)) for s in servers}


def _devices(servers: Iterable[Server]) -> dict[str, object]:
    return {s.name: {"DeviceList": devices.lists_of(s, for_clusterd=True)} for s in servers}


def _rewritten(server: Server, part: str, info: Json) -> Json:
    if server.reports.get(part) != "PreSeparate":
        return info
    return info | {"NodeStatus": "UnHealthy" if server.busy_npus == set() else "Healthy"}


def pod(*, ready: bool) -> Json:
    """No scheduler takes this pod, so nobody else writes its status."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "clusterd", "namespace": NAMESPACE, "labels": {"app": "clusterd"}},
        "spec": {"schedulerName": "none", "containers": [{"name": "main", "image": "clusterd"}]},
        "status": {"phase": "Pending", "conditions": [{"type": "Ready", "status": str(ready)}]},
    }


def publish(storage: Storage, fabric: Fabric) -> None:
    for configmap in next_shards(fabric) if fabric.clusterd == "running" else ():
        devices.put(storage, configmap)


def publish_pod(storage: Storage, state: str) -> None:
    if state != "uninstalled":
        wanted = pod(ready=state == "running")
        if POD not in storage.objects("pods"):
            storage.create("pods", wanted)
        storage.edit("pods", POD, lambda obj: obj.update(status=wanted["status"]), status=True)
    elif POD in storage.objects("pods"):
        storage.delete("pods", POD, grace=0)
