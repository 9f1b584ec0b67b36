"""Keeps the pods of each Job at hand, and tells what the hardware under them allows."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Change, Storage
from simulator.cluster.training import jobs
from simulator.cluster.training.capacity import schedulable_chips
from simulator.hardware.fabric import Fabric, Server


class BoundPod(NamedTuple):
    key: str
    server: Server
    chips: set[int]
    partition: int
    deleted: bool

    def is_hit(self, replicas: int) -> bool:
        return not self.chips <= schedulable_chips(self.server, replicas)


def is_active(job: Json) -> bool:
    return jobs.phase_of(job) in ("Pending", "Running")


def job_of(change: Change) -> str | None:
    """Name the Job that has changed, or whose pod has."""
    meta = (change.new or change.old or {})["metadata"]
    name: str = meta["name"]
    if change.plural == "pods":
        name = meta["ownerReferences"][0]["name"]
    return name if change.plural in ("jobs", "pods") else None


class Pods:
    def __init__(self, storage: Storage, fabric: Fabric) -> None:
        self._fabric = fabric
        self._by_job: dict[str, dict[str, BoundPod]] = {}
        storage.observers.append(self._changed)

    def __iter__(self) -> Iterator[BoundPod]:
        return (pod for pods in self._by_job.values() for pod in pods.values())

    def jobs(self) -> list[str]:
        return list(self._by_job)

    def of(self, job: str) -> list[BoundPod]:
        return list(self._by_job.get(job, {}).values())

    def _changed(self, change: Change) -> None:
        if change.plural != "pods" or not (job := job_of(change)):
            return
        pods = self._by_job.setdefault(job, {})
        if pod := change.new:
            server, chips = self._fabric.servers[jobs.node_of(pod)], jobs.chips_of(pod)
            facts = server, chips, jobs.partition_of(pod), jobs.is_deleted(pod)
            pods[change.name] = BoundPod(change.name, *facts)
        else:
            del pods[change.name]
            if not pods:
                del self._by_job[job]


def spans_superpods(pods: Collection[BoundPod]) -> bool:
    """Tell whether any partition does. A Job without partitions counts as one."""
    places = {(pod.partition, pod.server.domain.name) for pod in pods}
    return len(places) > len({pod.partition for pod in pods})


def on_broken_fabric(pods: Collection[BoundPod], fabric: Fabric) -> bool:
    """Tell whether two of their nodes share a SuperPod, but cannot use UB between them."""
    by_domain = defaultdict[str, dict[str, Server]](dict)
    for pod in pods:
        by_domain[pod.server.domain.name][pod.server.name] = pod.server
    for servers in (list(each.values()) for each in by_domain.values() if len(each) > 1):
        if any(s.urma and all(device.faulty for device in s.urma.values()) for s in servers):
            return True
        pairs = itertools.combinations(servers, 2) if servers[0].domain.meshed else ()
        if not all(fabric.working_cables(one.name, other.name) for one, other in pairs):
            return True
    return False
