"""Keeps the pods of each Job at hand, and tells what the hardware under them allows."""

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
