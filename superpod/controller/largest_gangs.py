"""Counts the most whole nodes that one gang can get in a SuperPod, for the metrics."""

from collections.abc import Callable, Collection, Sequence

from superpod.api.node import Node
from superpod.api.superpod import MEMBERSHIP_CONSISTENT, SuperPod
from superpod.topology.directory import Directory
from superpod.topology.fabric.meshes import largest_mesh
from superpod.topology.fabric.model import Fabric
from superpod.topology.membership.model import Inputs
from superpod.topology.server import Server

# Kubernetes gives these taints to a node that has a problem, such as a full disk.
_BUILT_IN = "node.kubernetes.io/"


def open_nodes(members: Sequence[Node]) -> list[str]:
    """Name the members that are Ready, not cordoned, and have no taint that keeps a gang off.

    An operator's taint on every member reserves the SuperPod, so its gangs tolerate that one.
    """
    repelling = [{t for t in n.spec.taints if t.effect != "PreferNoSchedule"} for n in members]
    common = set.intersection(*repelling) if members else set()
    tolerated = {t for t in common if not (t.is_ours or t.key.startswith(_BUILT_IN))}
    pairs = zip(members, repelling, strict=True)
    return [node.metadata.name for node, taints in pairs if node.usable and taints <= tolerated]


class LargestGangs:
    """Keeps each answer from one scrape to the next, since the search can be costly."""

    def __init__(self, inputs: Inputs, fresh_since: Callable[[], float]) -> None:
        self._inputs = inputs
        self._fresh_since = fresh_since
        self._last: dict[object, int] = {}
        self._used: dict[object, int] = {}

    def begin_scrape(self) -> None:
        self._last, self._used = self._used, {}

    def among(self, nodes: Collection[str], superpod: SuperPod) -> int:
        """Count the most of these members that can all reach each other."""
        faults = tuple(superpod.status.open_faults)
        domains = superpod.status.condition(MEMBERSHIP_CONSISTENT)
        if not (faults or (domains and domains.status == "False")):
            return len(nodes)
        key = frozenset(nodes), faults, domains, superpod.status.members
        if (size := self._used.get(key, self._last.get(key))) is None:
            size = len(largest_mesh(self._fabric(superpod), faults, dict.fromkeys(nodes, 1)))
        self._used[key] = size
        return size

    def _fabric(self, superpod: SuperPod) -> Fabric:
        inputs, since = self._inputs, self._fresh_since()
        servers = [
            Server.of(node, inputs.reports.get(name), inputs.problems.get(name), since)
            for name in sorted(set(superpod.node_names))
            if (node := inputs.nodes.get(name))
        ]
        return Fabric(servers, Directory())
