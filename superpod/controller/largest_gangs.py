"""Counts the most whole nodes that one gang can get in a SuperPod, for the metrics."""

from collections.abc import Callable, Collection

from superpod.api.superpod import MEMBERSHIP_CONSISTENT, SuperPod
from superpod.topology.directory import Directory
from superpod.topology.fabric.meshes import largest_mesh
from superpod.topology.fabric.model import Fabric
from superpod.topology.membership.model import Inputs
from superpod.topology.server import Server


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
