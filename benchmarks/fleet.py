"""Nodes of a realistic size and their reports, and writing many of them to an API server."""

import asyncio
import hashlib
import json
import ssl
import time

import aiohttp
from msgspec.structs import replace

from simulator.hardware.fabric import GI, LARGEST_MESH, SOCKET_IDS
from superpod.api import matrixmetric as mm
from superpod.api.meta import to_time
from superpod.api.names import OUTPUT_LABEL, SUPERPOD_LABEL
from superpod.api.resources import MATRIXMETRICS, NODES

RACK, ZONE = "example.com/rack", "example.com/zone"
_MESH_KEYS = {"peers", "peersReadAt", "offlineSlots", "links", "linksReadAt"}
_CONDITIONS = {
    "NetworkUnavailable": ("False", "CalicoIsUp", "Calico is running on this node"),
    "MemoryPressure": ("False", "KubeletHasSufficientMemory", "kubelet has sufficient memory"),
    "DiskPressure": ("False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    "PIDPressure": ("False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    "Ready": ("True", "KubeletReady", "kubelet is posting ready status"),
}


def name_of(index):
    return f"node-{index:05}"


def _place(index, size):
    """A rack has 64 nodes, or two SuperPods if that is more. A zone has eight racks."""
    rack = index // max(2 * size, 64)
    return {SUPERPOD_LABEL: str(index // size), RACK: f"rack-{rack}", ZONE: f"zone-{rack // 8}"}


def node(index, size):
    name, then = name_of(index), "2030-01-01T00:00:00Z"
    digests = [hashlib.sha256(f"{index % 7} {n}".encode()).hexdigest() for n in range(30)]
    resources = {"cpu": "192", "memory": "1Ti", "pods": "110", "huawei.com/Ascend910": "8"}
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/arch": "arm64"}
    labels |= {"kubernetes.io/os": "linux", **_place(index, size)}
    system = ("machineID", "systemUUID", "bootID", "kernelVersion", "osImage", "kubeletVersion")
    return {
        "metadata": {
            "name": name,
            "labels": labels,
            "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        },
        "status": {
            "addresses": [
                {"type": "InternalIP", "address": f"10.8.{index // 250}.{index % 250 + 1}"},
                {"type": "Hostname", "address": name},
            ],
            "capacity": resources,
            "allocatable": resources,
            "conditions": [
                {"type": kind, "status": status, "reason": reason, "message": message}
                | {"lastHeartbeatTime": then, "lastTransitionTime": then}
                for kind, (status, reason, message) in _CONDITIONS.items()
            ],
            "nodeInfo": {key: digests[n][:32] for n, key in enumerate(system)},
            "images": [
                {
                    "names": [
                        f"images.example.com/training/platform/component-{n}{end}"
                        for end in (pin, ":v1.2.3")
                    ],
                    "sizeBytes": 123_456_789 + n,
                }
                for n, pin in enumerate(f"@sha256:{digest}" for digest in digests)
            ],
        },
    }


def report(index, size, count, now=None, free=128 * GI):
    """As the agent writes it. A SuperPod too large for a mesh is a Clos network.

    Its reports are given free memory all the same, so that there is a change to report.
    """
    now = to_time(now or time.time())
    first = index - index % size
    peers = {mm.Peer(n - first + 1, name_of(n)) for n in range(first, min(first + size, count))}
    slot = index - first + 1
    topology, mode = mm.Topology(now, slot, name_of(index), str(index // size)), "clos"
    if size <= LARGEST_MESH:
        others = sorted(peer.slot_id for peer in peers if peer.slot_id != slot)
        links = tuple(mm.OwnLink(o, s, o - 1, s, slot - 1) for o in others for s in SOCKET_IDS)
        lists = {"peers": frozenset(peers), "links": links, "offline_slots": ()}
        topology, mode = replace(topology, **lists, peers_read_at=now, links_read_at=now), "mesh"
    numa = tuple(mm.NumaNode(n, SOCKET_IDS[n // 2], 256 * GI, free + n * 4096) for n in range(4))
    urma = tuple(mm.DeviceHealth(f"bonding_dev_{n}", True) for n in (1, 2))
    spec = mm.Report(topology, mm.NumaMemory(now, numa), mm.UrmaHealth(now, urma), mode=mode)
    owner = {"apiVersion": "v1", "kind": "Node", "name": name_of(index), "uid": f"{index:036}"}
    meta = mm.ReportMeta(name_of(index), owner_references=(owner,))
    return json.loads(json.dumps(MATRIXMETRICS.to_dict(mm.MatrixMetric(meta, spec))))


def send(cluster, requests, parallel=8):
    """Each request is (method, path, body). A PATCH is a merge patch."""
    token = json.loads(cluster.kubeconfig.read_text())["users"][0]["user"]["token"]
    trust = ssl.create_default_context(cafile=cluster.ca_file)
    requests = iter(requests)

    async def work(session):
        for method, path, body in requests:
            kind = "merge-patch+json" if method == "PATCH" else "json"
            headers = {"Authorization": f"Bearer {token}", "Content-Type": f"application/{kind}"}
            data = None if body is None else json.dumps(body)
            async with session.request(method, path, data=data, headers=headers, ssl=trust) as got:
                assert got.ok, await got.text()
                await got.read()

    async def run():
        async with aiohttp.ClientSession(f"https://{cluster.host}:{cluster.port}") as session:
            await asyncio.gather(*(work(session) for _ in range(parallel)))

    asyncio.run(run())


def creation(index, size, count):
    yield "POST", NODES.path(), node(index, size)
    yield "POST", MATRIXMETRICS.path(), report(index, size, count)


def labelled_creations(count, size, first=0):
    """Each Node has the controller's label already, which saves thousands of writes."""
    for index in range(first, count):
        for method, path, body in creation(index, size, count):
            if path == NODES.path():
                body["metadata"]["labels"][OUTPUT_LABEL] = str(index // size)
            yield method, path, body


def labelling(index, label):
    return "PATCH", NODES.path(name_of(index)), {"metadata": {"labels": {SUPERPOD_LABEL: label}}}


def regroupings(indexes, size, count):
    for index in indexes:
        yield from _regrouping(index, size, count)


def _regrouping(index, size, count):
    spec = report(index, size, count)["spec"]
    topology = spec["node_network_topology_info"]
    topology |= dict.fromkeys(_MESH_KEYS - topology.keys())
    labels = _place(index, size) | {OUTPUT_LABEL: str(index // size)}
    yield "PATCH", NODES.path(name_of(index)), {"metadata": {"labels": labels}}
    yield "PATCH", MATRIXMETRICS.path(name_of(index)), {"spec": spec}
