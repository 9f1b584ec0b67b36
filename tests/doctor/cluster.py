"""Ways to fill, to break and to examine the cluster of the fixture `healthy`."""

import asyncio
import math
from dataclasses import replace

from simulator.cluster.nodes import NPU
from simulator.cluster.training import devices
from superpod.api.config import TierLabel
from superpod.doctor.checks import examine
from superpod.doctor.installation import read_installation
from superpod.doctor.reading import EVERYTHING, read_cluster
from superpod.elastic.obstacles import why_not_resizable
from superpod.kube.api import Api
from testing.exports import kueue_crds, kueue_objects
from testing.rig import CRDS, STALE_AFTER

HARD = {"mode": "hard", "highestTierAllowed": 1}
RACK = (TierLabel("rack", "example.com/rack"),)
GANG, JOB = "PodGroup/default/gang", "Job/default/queued"
CONFIG = "ConfigMap/volcano-system/volcano-scheduler-configmap"
SUPERPOD_CRD = "superpods.matrix.openfuyao.cn"
SCHEDULER = """actions: enqueue, allocate
tiers: [{plugins: [{name: gang}, {name: predicates}, {name: network-topology-aware}]}]"""


async def seen(rig, pending_after=math.inf, namespace=None):
    """No scheduler runs here, so unless a test says otherwise, no gang has waited too long."""
    api = Api(rig.api.connect("cli"))
    cluster = await read_cluster(api, STALE_AFTER, *EVERYTHING, namespace=namespace)
    return replace(cluster, pending_after=pending_after, elastic_obstacle=why_not_resizable)


async def findings(rig, **how):
    return examine(
        await seen(rig, **how), await read_installation(Api(rig.api.connect("cli")), None)
    )


def create(rig, plural, name, metadata=None, **fields):
    meta = {"name": name, "namespace": "default"} | (metadata or {})
    rig.storage.create(plural, {"metadata": meta, **fields})


def containers(cpu):
    return {"containers": [{"resources": {"requests": {"cpu": cpu} if cpu else {}}}]}


def gang(rig, nodes=("", ""), cpu=8, pod=None, labels=None, name="gang", owner=None, **spec):
    spec = {"minMember": len(nodes), "networkTopology": HARD} | spec
    create(rig, "podgroups", name, {"ownerReferences": [owner] if owner else []}, spec=spec)
    for number, node in enumerate(nodes):
        meta = {"annotations": {"scheduling.k8s.io/group-name": name}, "labels": labels or {}}
        own = containers(cpu) | {"nodeName": node} | (pod or {})
        create(rig, "pods", f"{name}-{number}", meta, spec=own)


def queued_job(rig, replicas, pod):
    task = {"name": "w", "replicas": replicas, "template": {"spec": pod}}
    create(rig, "jobs", "queued", spec={"networkTopology": HARD, "tasks": [task]})


def install_kueue(rig, levels, version="v1beta2", **flavor):
    """Its two kinds, with a Topology and a ResourceFlavor that are both named t."""
    objects = kueue_objects("t", levels, version, **flavor)
    for definition, obj in zip(kueue_crds(version), objects, strict=True):
        rig.storage.create(CRDS, definition)
        rig.storage.create(definition["spec"]["names"]["plural"], obj)


def cordon(rig, node):
    rig.storage.patch("nodes", node, {"spec": {"unschedulable": True}})


def exempt(rig, node):
    annotations = {"matrix.openfuyao.cn/quarantine": "never"}
    rig.storage.patch("nodes", node, {"metadata": {"annotations": annotations}})


def kill_urma(rig, node, faulty=True):
    for device in rig.fabric.servers[node].urma:
        rig.fabric.set_urma(node, device, faulty=faulty)


def restart_controller(rig, **settings):
    rig.signal(rig.leader)
    rig.leader = rig.controller(leader_elect=True, **settings)


def report_npus(rig, node, broken=(), **faults):
    """Give the node 8 NPUs, of which the kubelet withholds the broken ones."""

    def offer(obj):
        obj["status"]["capacity"][NPU] = "8"
        obj["status"]["allocatable"][NPU] = str(8 - len(broken))

    rig.storage.edit("nodes", node, offer, status=True)
    devices.put(rig.storage, devices.device_info(node, broken, **faults))


def report_node(rig, node, status):
    data = {"NodeInfo": devices.sealed("NodeInfo", {"NodeStatus": status})}
    devices.put(rig.storage, devices.configmap("mindx-dl", f"mindx-dl-nodeinfo-{node}", data))


def npus(count):
    return {"containers": [{"resources": {"limits": {NPU: count}}}]}


async def fixes(rig, code, after=0):
    await asyncio.sleep(after)
    return [found.fix for found in await findings(rig) if found.code == code]
