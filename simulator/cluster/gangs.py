"""Models how Volcano places plain gangs of whole nodes, each within one HyperNode.

It goes by the stored objects alone. So a taint is all that can keep a gang off a fault.
"""

import asyncio

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Change, Storage
from simulator.cluster.nodes import CPUS
from simulator.cluster.objects import is_closed, nodes_under
from simulator.cluster.training.jobs import NAMESPACE, job_key, node_of, owner_of

_GROUP = "scheduling.k8s.io/group-name"
_RUNNING = {"status": {"phase": "Running"}}
_PERIOD = 1.0
_INPUTS = ("nodes", "hypernodes", "podgroups", "pods")


def gang_of(pod: Json) -> str | None:
    """Name the plain gang that the pod belongs to. A Job's pod has none."""
    name: str | None = pod["metadata"].get("annotations", {}).get(_GROUP)
    return None if owner_of(pod) else name


def pods_of_gang(storage: Storage, name: str) -> list[Json]:
    return [pod for pod in storage.objects("pods").values() if gang_of(pod) == name]


def nodes_of_gang(storage: Storage, name: str) -> list[str]:
    return sorted(filter(None, map(node_of, pods_of_gang(storage, name))))


def gang_objects(name: str, size: int, tier: int) -> tuple[Json, list[Json]]:
    """Build a PodGroup that must stay in one HyperNode, and its pods, which each fill a node."""
    meta = {"name": name, "namespace": NAMESPACE}
    spec = {"minMember": size, "networkTopology": {"mode": "hard", "highestTierAllowed": tier}}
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
        self._waiting: dict[str, int] = {}
        """This has the highest tier that each waiting gang allows."""
        self._timer: asyncio.TimerHandle | None = None
        storage.observers.append(self._changed)

    def close(self) -> None:
        self._waiting.clear()

    def submit(self, name: str, size: int, tier: int) -> None:
        """Create a PodGroup and its pods. Raise `StatusError` if the API server refuses."""
        group, pods = gang_objects(name, size, tier)
        self._storage.create("podgroups", group)
        self._waiting[name] = tier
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
        """Bind all pods of each waiting gang or none, in the lowest and fullest HyperNode."""
        self._timer, storage = None, self._storage
        for name, tier in list(self._waiting.items()):
            pods = pods_of_gang(storage, name)
            if nodes := next((room for room in self._rooms(tier) if len(room) >= len(pods)), []):
                del self._waiting[name]
                for pod, node in zip(pods, nodes, strict=False):
                    bound = pod | {"spec": pod["spec"] | {"nodeName": node}}
                    running = storage.update("pods", bound, "volcano") | _RUNNING
                    storage.update("pods", running, "kubelet", status=True)
                group = storage.get("podgroups", job_key(name)) | _RUNNING
                storage.update("podgroups", group, "volcano")

    def _rooms(self, tier: int) -> list[list[str]]:
        """List the nodes that can take a pod, for each HyperNode up to this tier."""
        objects = self._storage.objects
        taken = {node_of(pod) for pod in objects("pods").values() if gang_of(pod)}
        free = {name for name, node in objects("nodes").items() if not is_closed(node)} - taken
        hypernodes = objects("hypernodes")
        rooms = [
            (hypernode["spec"]["tier"], sorted(free & nodes_under(hypernodes, name)))
            for name, hypernode in sorted(hypernodes.items())
        ]
        # Volcano puts a root with every node just above the highest tier that exists.
        rooms += [(max(level for level, _ in rooms) + 1, sorted(free))] if rooms else []
        rooms.sort(key=lambda room: (room[0], len(room[1])))
        return [nodes for level, nodes in rooms if level <= tier]
