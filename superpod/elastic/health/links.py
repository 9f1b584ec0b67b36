"""Keeps track of each node's SuperPod, and of the fabric's faults that part nodes."""

from collections.abc import Collection, Iterable
from typing import NamedTuple, Self

from superpod.api.names import Pair
from superpod.api.superpod import SuperPod
from superpod.topology.fabric.links import NodePair
from superpod.topology.membership.model import Inputs, Membership
from superpod.topology.membership.placement import recall
from superpod.topology.quarantine.causes import has_dead_devices


class FabricFaults(NamedTuple):
    cut_off: Collection[str] = ()
    """The nodes that have lost every link."""
    dead_devices: Collection[str] = ()
    """The nodes on which no URMA device works."""
    cuts: Collection[NodePair] = ()
    """The pairs of other nodes that have no working cable."""


class FabricCache:
    def __init__(self, stale_after: float) -> None:
        self._changed_nodes = set[str]()
        self._stale_after = stale_after
        self._membership: Membership | None = None
        self._faults: dict[Pair, FabricFaults] = {}

    @classmethod
    def of(cls, membership: Membership) -> Self:
        """Return a cache that has taken in this model, and that is not to be updated."""
        cache = cls(0.0)
        cache._membership = membership
        cache._judge(membership, membership.pairs())
        return cache

    def reset(self) -> None:
        """Start again from the SuperPod objects, because the controller decides on derived ids."""
        self._membership = None

    def note_change(self, node: str) -> None:
        # The first update reads every node anyway, and on standby it never comes.
        if self._membership is not None:
            self._changed_nodes.add(node)

    def update(
        self, inputs: Inputs, superpods: Iterable[SuperPod], now: float
    ) -> tuple[dict[str, str], FabricFaults]:
        """Return the id of each node that has one, and the faults of all SuperPods."""
        names, self._changed_nodes = self._changed_nodes, set()
        if (membership := self._membership) is None:
            membership = self._membership = Membership(self._stale_after, recall(superpods, ()))
            names, self._faults = set(inputs.nodes), {}
        due = ((name, membership.review_at(name)) for name in membership.directory.servers)
        names.update(name for name, at in due if at <= now)
        self._judge(membership, membership.update(names, inputs, now).pairs)
        return self.view(inputs.nodes)

    def view(self, nodes: Iterable[str]) -> tuple[dict[str, str], FabricFaults]:
        """Answer as the last update did."""
        known = self._membership
        ids = {name: id_ for name in nodes if known and (id_ := known.id_of(name))}
        kinds = zip(*self._faults.values(), strict=True)
        return ids, FabricFaults(*({item for found in kind for item in found} for kind in kinds))

    def _judge(self, membership: Membership, pairs: Iterable[Pair]) -> None:
        for pair in pairs:
            self._faults.pop(pair, None)
            fabric = membership.fabric(pair)
            dead = [name for name in fabric.servers if has_dead_devices(fabric, name)]
            cut_off = set(fabric.cut_off)
            cuts = [cut for cut in fabric.missing_links if cut_off.isdisjoint(cut)]
            if any(faults := FabricFaults(cut_off, dead, cuts)):
                self._faults[pair] = faults
