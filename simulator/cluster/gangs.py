"""Models how Volcano places plain gangs of whole nodes, each within one HyperNode of tier 1.

It goes by the stored objects alone. So a taint is all that can keep a gang off a fault.
"""

import asyncio

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Change, Storage
from simulator.cluster.nodes import CPUS
from simulator.cluster.objects import is_closed, members_of
from simulator.cluster.training.jobs import NAMESPACE, job_key, node_of

_GROUP = "scheduling.k8s.io/group-name"
_RUNNING = {"status": {"phase": "Running"}}
_PERIOD = 1.0
_INPUTS = ("nodes", "hypernodes", "podgroups", "pods")


def gang_of(pod: Json) -> str | None:
    """Name the plain gang that the pod belongs to. A Job's pod has none."""
    name: str | None = pod["metadata"].get("annotations", {}).get(_GROUP)
    return name


def pods_of_gang(storage: Storage, name: str) -> list[Json]:
    return [pod for pod in storage.objects("pods").values() if gang_of(pod) == name]


def nodes_of_gang(storage: Storage, name: str) -> list[str]:
    return sorted(filter(None, map(node_of, pods_of_gang(storage, name))))


def gang_objects(name: str, size: int) -> tuple[Json, list[Json]]:
    """Build a PodGroup that must stay in one SuperPod, and its pods, which each fill a node."""
    meta = {"name": name, "namespace": NAMESPACE}
    spec = {"minMember": size, "networkTopology": {"mode": "hard", "highestTierAllowed": 1}}
    worker = {"name": "worker", "image": "worker", "resources": {"requests": {"cpu": CPUS}}}
    pods = [
        {
            "metadata": meta | {"name": f"{name}.{index}", "annotations": {_GROUP: name}},
            "spec": {"schedulerName": "volcano", "containers": [worker]},
            "status": {"phase": "Pending"},
        }
        for index in range(size)
    ]
    return {"metadata": meta, "spec": spec}, pods


class GangScheduler:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._waiting: dict[str, None] = {}
        self._timer: asyncio.TimerHandle | None = None
        storage.observers.append(self._changed)

    def close(self) -> None:
        self._waiting.clear()

    def submit(self, name: str, size: int) -> None:
        """Create a PodGroup and its pods. Raise `StatusError` if the API server refuses."""
        group, pods = gang_objects(name, size)
        self._storage.create("podgroups", group)
        self._waiting[name] = None
        for pod in pods:
            self._storage.create("pods", pod)

    def delete(self, name: str) -> None:
        self._waiting.pop(name, None)
        for pod in pods_of_gang(self._storage, name):
            self._storage.delete("pods", job_key(pod["metadata"]["name"]), grace=0)
        self._storage.delete("podgroups", job_key(name))

    def _changed(self, change: Change) -> None:
        if self._waiting and self._timer is None and change.plural in _INPUTS:
            self._timer = asyncio.get_running_loop().call_later(_PERIOD, self._schedule)

    def _schedule(self) -> None:
        """Bind all pods of each waiting gang or none, in the HyperNode with the least room."""
        self._timer, storage = None, self._storage
        for name in list(self._waiting):
            pods = pods_of_gang(storage, name)
            if nodes := min((r for r in self._rooms() if len(r) >= len(pods)), key=len, default=[]):
                del self._waiting[name]
                for pod, node in zip(pods, nodes, strict=False):
                    bound = pod | {"spec": pod["spec"] | {"nodeName": node}}
                    running = storage.update("pods", bound, "volcano") | _RUNNING
                    storage.update("pods", running, "kubelet", status=True)
                group = storage.get("podgroups", job_key(name)) | _RUNNING
                storage.update("podgroups", group, "volcano", status=True)

    def _rooms(self) -> list[list[str]]:
        """List the nodes that can take a pod, for each HyperNode."""
        objects = self._storage.objects
        taken = {node_of(pod) for pod in objects("pods").values() if gang_of(pod)}
        free = {name for name, node in objects("nodes").items() if not is_closed(node)} - taken
        leaves = (h for _, h in sorted(objects("hypernodes").items()) if h["spec"]["tier"] == 1)
        return [sorted(free.intersection(members_of(leaf))) for leaf in leaves]
