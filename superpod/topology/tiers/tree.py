"""Reads the tree of tiers from the SuperPod objects, for everything that shows or exports it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

from superpod.api.superpod import Parent, SuperPod
from superpod.output.wording import natural
from superpod.topology.index import Index


class Tier(NamedTuple):
    number: int
    name: str
    label: str


@dataclass(frozen=True)
class TierTree:
    """Has SuperPods as its leaves, by their object names, and groups of them above.

    A group has the name of its HyperNode. It need not have a parent, and its children need not be
    of the tier right below it, because a SuperPod may lack a label.
    """

    parents: Mapping[str, tuple[Parent, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, superpods: Iterable[SuperPod]) -> Self:
        return cls({superpod.metadata.name: superpod.status.parents for superpod in superpods})

    @cached_property
    def groups(self) -> dict[str, Parent]:
        return {parent.name: parent for chain in self.parents.values() for parent in chain}

    @cached_property
    def tiers(self) -> list[Tier]:
        """The tiers that have a group, nearest first."""
        found = {p.tier: Tier(p.tier, p.tier_name, p.label) for p in self.groups.values()}
        return sorted(found.values())

    @cached_property
    def roots(self) -> list[str]:
        """The groups and SuperPods that have no parent."""
        return sorted((self.parents.keys() | self.groups) - self._parent.keys(), key=natural)

    def parents_of(self, superpod: str) -> tuple[Parent, ...]:
        return self.parents.get(superpod, ())

    def group_of(self, superpod: str, tier: int) -> str:
        """Name the SuperPod's largest group of at most this tier, or else the SuperPod itself."""
        return [superpod, *(p.name for p in self.parents_of(superpod) if p.tier <= tier)][-1]

    def children(self, name: str) -> list[str]:
        return sorted(self._children.get(name), key=natural)

    def superpods_in(self, name: str) -> list[str]:
        """List the SuperPods below a group, in the order of the tree. A SuperPod gives itself."""
        if name in self.parents:
            return [name]
        return [leaf for child in self.children(name) for leaf in self.superpods_in(child)]

    @cached_property
    def _parent(self) -> dict[str, str]:
        """While statuses are being rewritten they may differ about a group. The last one counts."""
        chains = ([name, *(p.name for p in chain)] for name, chain in sorted(self.parents.items()))
        return {child: parent for chain in chains for child, parent in pairwise(chain)}

    @cached_property
    def _children(self) -> Index[str]:
        children = Index[str]()
        for child, parent in self._parent.items():
            children.add(parent, child)
        return children
