"""Feeds the groups of the tiers from the caches, and tells which plans depend on which."""

from collections.abc import Iterable

from superpod.api.hypernode import HyperNode
from superpod.api.names import Pair
from superpod.controller.caches import Caches
from superpod.topology.membership.model import Membership
from superpod.topology.status.verdict import Verdict
from superpod.topology.tiers.grouping import Grouping, Labels


class Tiers:
    def __init__(self, caches: Caches) -> None:
        self._caches = caches
        self._grouping: Grouping | None = None
        self._current = False
        self._troubles: dict[str, Verdict] = {}

    @property
    def grouping(self) -> Grouping | None:
        """The groups, unless they have yet to follow the choice of tiers, or none is known."""
        grouping = self._grouping if self._current else None
        return grouping if grouping and grouping.tiers == self._caches.choices.tier_labels else None

    def update(self, membership: Membership, pairs: set[Pair], reread: set[Pair]) -> set[Pair]:
        """Read the labels of `reread` afresh. Return what needs a new plan, with `pairs`."""
        caches, tiers = self._caches, self._caches.choices.tier_labels
        if tiers is None:
            self._current = False
            return set()
        afresh = self.grouping is None
        if self._grouping is None:
            self._grouping = Grouping(caches.superpods.items.values())
        if afresh:
            reread = reread | membership.pairs() | self._grouping.pairs()
        labels = {pair: self._labels(membership.names_of(pair)) for pair in reread}
        concerned = pairs | reread | self._grouping.update(tiers, labels)
        self._current = True
        keepers = map(self._grouping.keeper, self._grouping.empty_tiers())
        parents = self._parents_of(pair.hypernode for pair in concerned)
        return concerned | parents | set(map(Pair.of_hypernode, keepers))

    def waiting_for(self, written: HyperNode, before: HyperNode | None) -> set[Pair]:
        """Name the plans that may go on after this write, without waiting for the debounce."""
        name, former = written.metadata.name, before.child_names if before else []
        left = [child for child in former if name not in self._caches.parents.holders(child)]
        replaced = self._caches.childless if before is None else set()
        return replaced | set(map(Pair.of_hypernode, left)) | self._parents_of([name, *left])

    def note_trouble(self, name: str, trouble: Verdict | None) -> set[Pair]:
        """Name the SuperPods whose conditions must follow what has become of a group."""
        before = self._troubles.pop(name, None)
        if trouble:
            self._troubles[name] = trouble
        grouping = self.grouping
        return grouping.superpods_in(name) if grouping and trouble != before else set()

    def _parents_of(self, hypernodes: Iterable[str]) -> set[Pair]:
        names = map(grouping.parent_of, hypernodes) if (grouping := self.grouping) else ()
        return {Pair.of_hypernode(name) for name in names if name}

    def _labels(self, names: Iterable[str]) -> Labels:
        nodes = self._caches.nodes.items
        return {name: nodes[name].metadata.tier_labels or {} for name in names}
