"""Finds the running gangs that a fault of the fabric or of an NPU touches."""

from collections.abc import Iterator
from typing import NamedTuple

from superpod.api.mindcluster import NPU_RESOURCES, SUB_HEALTHY, minds_sub_health
from superpod.api.pod import Pod
from superpod.doctor.cluster import Cluster
from superpod.doctor.npus import chip_list
from superpod.scheduling.gang import Gang
from superpod.scheduling.npus import chips_lost, chips_of, installed, sub_health_of
from superpod.scheduling.requests import requests_of
from superpod.topology.fabric.meshes import faults_touching
from superpod.topology.fabric.model import Fault

NPU_FAULT = "NpuFault"


class Touched(NamedTuple):
    gang: Gang
    faults: list[Fault]


def touched(cluster: Cluster) -> Iterator[Touched]:
    """Yield the gangs with their faults. Where nothing is faulty, it needs no gangs or pods."""
    if not cluster.has_faults:
        return
    cluster.pods.require()
    for gang in cluster.gangs:
        pairs = sorted(set(filter(None, map(cluster.membership.pair_of, gang.nodes))))
        faults = faults_touching(gang.nodes, (f for pair in pairs for f in cluster.faults[pair]))
        faults += sorted({fault for pod in gang.bound for fault in _npu_faults(cluster, gang, pod)})
        if faults:
            yield Touched(gang, faults)


def _npu_faults(cluster: Cluster, gang: Gang, pod: Pod) -> Iterator[Fault]:
    name = pod.spec.node_name
    if not (health := cluster.npus.get(name)):
        return
    if health.fault:
        yield Fault(NPU_FAULT, (name,), f"{name}: {health.fault}")
    device = health.device
    failed = device.broken | device.cut_off if len(gang.nodes) > 1 else device.broken
    ailing = device.sub_healthy if minds_sub_health(gang.metadata.labels) else frozenset()
    for resource in requests_of(pod.spec).keys() & NPU_RESOURCES if failed or ailing else ():
        spare = (
            installed(cluster.nodes.items[name], resource) - cluster.used[name][resource] // 1000
        )
        if lost := chips_lost(chips_of(pod), failed, spare):
            how = "failed" if device.broken & lost else "lost the network"
            yield Fault(NPU_FAULT, (name,), f"{name}: NPU {chip_list(lost)} {how}")
        elif what := sub_health_of(chips_of(pod), ailing, spare):
            yield Fault(NPU_FAULT, (name,), f"{name}: {what} {SUB_HEALTHY}")
