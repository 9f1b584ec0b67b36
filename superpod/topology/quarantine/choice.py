"""Chooses the fewest nodes whose removal leaves the rest of each UB domain a full mesh."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from superpod.api.meta import to_time
from superpod.api.names import CONTROL_PLANE_ROLE, MASTER_ROLE
from superpod.api.node import Node
from superpod.api.superpod import Quarantine
from superpod.topology.fabric.meshes import heaviest_linked
from superpod.topology.fabric.model import Fabric
from superpod.topology.open_nodes import open_nodes
from superpod.topology.quarantine.causes import Cause

# A fault is listed at most this long after it has begun.
_NOTICED_WITHIN = 120.0


@dataclass(frozen=True)
class Chooser:
    """Holds all that decides which end of a cut link is taken out."""

    fabric: Fabric
    nodes: Mapping[str, Node]
    records: Mapping[str, Quarantine]
    suspects: Collection[str]
    """These nodes are likely to blame, by other faults that they have or have just had."""
    is_free: Callable[[str], bool]

    def choose(self, causes: Sequence[Cause], out: Collection[str]) -> dict[str, list[Cause]]:
        """Name the nodes that must go besides those that are `out`, each with its causes."""
        causes = [cause for cause in causes if not any(name in out for name in cause.nodes)]
        disabled = {cause.nodes[0] for cause in causes if len(cause.nodes) == 1}
        cuts = [cause.nodes for cause in causes if disabled.isdisjoint(cause.nodes)]
        ends = {name for cut in cuts for name in cut}
        candidates = [name for name in ends if not self._needs_no_taint(name)]
        weights = self._weights(candidates, self._booting([c for c in causes if c.nodes in cuts]))
        tainted = weights.keys() - heaviest_linked(weights, cuts)
        chosen: dict[str, list[Cause]] = {}
        groups = disabled, tainted, ends - weights.keys()
        for cause in causes:
            for name in next(filter(None, (sorted(g & {*cause.nodes}) for g in groups))):
                chosen.setdefault(name, []).append(cause)
        return chosen

    @cached_property
    def _open(self) -> set[str]:
        return set(open_nodes(list(self.nodes.values())))

    def _needs_no_taint(self, name: str) -> bool:
        """Tell whether this end of cut links counts as out, although it gets no taint."""
        node = self.nodes[name]
        if not node.ready:
            return True
        if not node.exempt:
            return False
        reserved = any(taint.key in (CONTROL_PLANE_ROLE, MASTER_ROLE) for taint in node.spec.taints)
        domain = self.fabric.domain_of(name)
        lost_links = sum(name in pair for pair in self.fabric.missing_links)
        # Sparing it would cost most of the mesh.
        mostly_lost = lost_links > max(1, len(domain.members) // 2 if domain else 0)
        return reserved or node.spec.unschedulable or mostly_lost

    def _booting(self, causes: Sequence[Cause]) -> set[str]:
        """Name each end of a cut link that has turned Ready since about when the link went down."""
        found = set[str]()
        for cause in causes:
            began = to_time(cause.since - _NOTICED_WITHIN).strftime("%Y-%m-%dT%H:%M:%SZ")
            times = {name: self.nodes[name].ready_since for name in cause.nodes}
            last = max(times, key=times.__getitem__)
            if times[last] > max(began, min(times.values())):
                found.add(last)
        return found

    def _weights(self, names: Sequence[str], booting: Collection[str]) -> dict[str, int]:
        """Weigh the wish to keep each node. One wish outweighs the later ones of all nodes."""
        base, weights = len(names) + 1, dict.fromkeys(sorted(names), 0)
        for place, name in enumerate(weights):
            for wish in self._wishes_to_keep(name, booting):
                weights[name] = weights[name] * base + wish
            # Between equals, the one whose name comes first stays.
            weights[name] = weights[name] * base * base + len(names) - place
        return weights

    def _wishes_to_keep(self, name: str, booting: Collection[str]) -> list[bool]:
        node, record = self.nodes[name], self.records.get(name)
        state = record.state if record else None
        return [
            node.exempt,
            True,  # as many nodes as possible stay
            state != "Tainted",
            state != "Releasing",
            name not in booting,
            name not in self.suspects,
            state not in ("HeldBack", "NotReady", "Exempt"),
            name in self._open,
            not self.is_free(name),
        ]
