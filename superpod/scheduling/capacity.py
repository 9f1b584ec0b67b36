"""What is left on each node, and how many more pods it can take."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeVar

from msgspec.structs import replace

from superpod.api.node import FullNode, NodeCondition, NodeSpec
from superpod.api.pod import Occupant, Pod
from superpod.scheduling.requests import Amounts, amounts, footprint_of
from superpod.scheduling.shape import OUTAGE_TAINTS, Shape

N = TypeVar("N", bound=FullNode)
Slots = dict[str, int]
"""A number of pods for each node."""


class Capacity:
    """Tracks the free resources of each node, while a caller tries out where pods could go."""

    def __init__(self, nodes: Mapping[str, FullNode], used: Mapping[str, Amounts]) -> None:
        self.nodes = nodes
        self.free = {name: amounts(node.status.allocatable) for name, node in nodes.items()}
        for name, free in self.free.items():
            free.subtract(used.get(name))

    def free_on(self, names: Iterable[str]) -> Amounts:
        total = Amounts()
        for name in names:
            total.update(self.free[name])
        return +total

    def slots(self, shape: Shape, names: Iterable[str]) -> int:
        """Count how many more pods of that shape these nodes can take together."""
        return sum(
            shape.times_within(self.free[name])
            for name in names
            if name in self.nodes and shape.may_use(self.nodes[name])
        )

    def hold(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            if pod.spec.node_name in self.free:
                self.free[pod.spec.node_name].subtract(footprint_of(pod))

    def release(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            if pod.spec.node_name in self.free:
                self.free[pod.spec.node_name].update(footprint_of(pod))

    @contextlib.contextmanager
    def without(self, pods: Collection[Pod]) -> Iterator[None]:
        self.release(pods)
        yield
        self.hold(pods)

    def reserve(self, shape: Shape, slots: Slots) -> None:
        """Set room aside for pods that do not exist yet."""
        for name, count in slots.items():
            self.free[name].subtract({key: count * n for key, n in shape.footprint.items()})

    def unreserve(self, shape: Shape, slots: Slots) -> None:
        self.reserve(shape, {name: -count for name, count in slots.items()})


class Occupancy:
    """Tracks which nodes are wholly free, at less cost than `Capacity`: it reads no requests."""

    def __init__(self) -> None:
        self._workloads = Counter[str]()

    def pod_changed(self, old: Occupant | None, new: Occupant | None) -> None:
        for pod, step in ((old, -1), (new, 1)):
            if pod and pod.is_workload:
                self._workloads[pod.spec.node_name] += step
                if not self._workloads[pod.spec.node_name]:
                    del self._workloads[pod.spec.node_name]

    def is_free(self, node: str) -> bool:
        return node not in self._workloads


def as_ready(node: N) -> N:
    """Return the node as it will be once it is Ready again."""
    taints = tuple(taint for taint in node.spec.taints if taint.key not in OUTAGE_TAINTS)
    status = replace(node.status, conditions=(NodeCondition("Ready", "True"),))
    return replace(node, status=status, spec=replace(node.spec, taints=taints))


def reopened(node: N) -> N:
    """Return the node without its cordon and its taints, but for those that say it is NotReady."""
    taints = tuple(taint for taint in node.spec.taints if taint not in as_ready(node).spec.taints)
    return replace(node, spec=NodeSpec(taints=taints))


def without_quarantine(node: N) -> N:
    """Return the node as it will be once quarantine has released it."""
    if not node.fault_taint:
        return node
    taints = tuple(taint for taint in node.spec.taints if not taint.is_ours)
    return replace(node, spec=replace(node.spec, taints=taints))
