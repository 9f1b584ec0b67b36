"""Keeps track of each node's SuperPod, and of the nodes that have lost all their links."""

from collections.abc import Iterable
from typing import Self

from superpod.api.names import Pair
from superpod.api.superpod import SuperPod
from superpod.topology.membership.model import Inputs, Membership
from superpod.topology.membership.placement import recall


class FabricCache:
    def __init__(self, stale_after: float) -> None:
        self._changed_nodes = set[str]()
        self._stale_after = stale_after
        self._membership: Membership | None = None
        self._cut_off: dict[Pair, list[str]] = {}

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
    ) -> tuple[dict[str, str], list[str]]:
        """Return the id of each node that has one, and the nodes that are cut off."""
        names, self._changed_nodes = self._changed_nodes, set()
        if (membership := self._membership) is None:
            membership = self._membership = Membership(self._stale_after, recall(superpods, ()))
            names, self._cut_off = set(inputs.nodes), {}
        due = ((name, membership.review_at(name)) for name in membership.directory.servers)
        names.update(name for name, at in due if at <= now)
        self._judge(membership, membership.update(names, inputs, now).pairs)
        return self.view(inputs.nodes)

    def view(self, nodes: Iterable[str]) -> tuple[dict[str, str], list[str]]:
        """Answer as the last update did."""
        known = self._membership
        ids = {name: id_ for name in nodes if known and (id_ := known.id_of(name))}
        return ids, [name for found in self._cut_off.values() for name in found]

    def _judge(self, membership: Membership, pairs: Iterable[Pair]) -> None:
        for pair in pairs:
            self._cut_off.pop(pair, None)
            if cut_off := membership.fabric(pair).cut_off:
                self._cut_off[pair] = cut_off
