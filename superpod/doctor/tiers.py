"""Adds up the SuperPods along the tree of tiers, and counts the partitions that fit in it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from superpod.doctor.record import Record
from superpod.runtime.errors import UsageError
from superpod.topology.tiers.tree import TierTree


class Partitioning(NamedTuple):
    """Asks for partitions of `size` pods, each within one group of a tier."""

    size: int
    tier: str = "1"
    """This is the tier's number or its name."""


class Counts(NamedTuple):
    nodes: int
    usable: int
    fits: int | None


class GroupState(Record, frozen=True):
    name: str
    tier: int
    tier_name: str
    value: str
    parent: str | None
    children: list[str]
    node_count: int
    usable_nodes: int
    fits: int | None
    partitions: int | UnsetType


class TierState(Record, frozen=True):
    tier: int
    name: str
    label: str
    largest_gang: int | None
    largest_gang_in: str | None
    most_partitions: int | UnsetType
    most_partitions_in: str | UnsetType | None


class PartitionRoom(Record, frozen=True):
    size: int
    tier: int
    count: int
    places: dict[str, int]
    """How many of them each SuperPod, or each group of that tier, takes."""


@dataclass(frozen=True)
class TierSums:
    """Answers for each group from the counts of its SuperPods.

    A SuperPod's `fits` covers only nodes that reach each other, and so does every sum of them.
    """

    tree: TierTree
    counts: Mapping[str, Counts]
    partition_size: int | None = None
    partition_tier: int = 1
    apart: Collection[str] = ()
    """These SuperPods cannot join their groups' HyperNodes, so their room counts only alone."""

    def groups(self) -> list[GroupState]:
        """List the groups, each before its children."""
        return [group for root in self.tree.roots for group in self._below(root, None)]

    def tiers(self) -> list[TierState]:
        found = []
        for tier in self.tree.tiers:
            places = self._places(tier.number)
            fits = {name: self._sum(name).fits for name in places}
            largest = max(places, key=lambda name: fits[name] or 0)
            fullest = max(places, key=lambda name: self.partitions(name) or 0)
            most = self.partitions(fullest)
            gang = fits[largest], largest if fits[largest] else None
            where = UNSET if most is UNSET else fullest if most else None
            found.append(TierState(*tier, *gang, most, where))
        return found

    def partition_room(self) -> PartitionRoom | UnsetType:
        if not self.partition_size:
            return UNSET
        places = {p: n for p in self._places(self.partition_tier) if (n := self.partitions(p))}
        return PartitionRoom(self.partition_size, self.partition_tier, sum(places.values()), places)

    def partitions(self, name: str) -> int | UnsetType:
        """Count the partitions that fit in a SuperPod or a group."""
        if not self.partition_size:
            return UNSET
        if name in self.counts or self.tree.groups[name].tier <= self.partition_tier:
            return (self._sum(name).fits or 0) // self.partition_size
        return sum(
            self.partitions(child) or 0
            for child in self.tree.children(name)
            if child not in self.apart
        )

    def _places(self, tier: int) -> list[str]:
        """List where a gang with this highest tier may run. A SuperPod without a group counts."""
        groups = (
            name if name in self.apart else self.tree.group_of(name, tier) for name in self.counts
        )
        return list(dict.fromkeys(groups))

    def _sum(self, name: str) -> Counts:
        parts = {superpod: self.counts[superpod] for superpod in self.tree.superpods_in(name)}
        fits = [
            0 if superpod in self.apart and superpod != name else part.fits
            for superpod, part in parts.items()
            if part.fits is not None
        ]
        nodes, usable = sum(p.nodes for p in parts.values()), sum(p.usable for p in parts.values())
        return Counts(nodes, usable, sum(fits) if fits else None)

    def _below(self, name: str, parent: str | None) -> Iterator[GroupState]:
        if group := self.tree.groups.get(name):
            children = self.tree.children(name)
            place = name, group.tier, group.tier_name, group.value, parent, children
            yield GroupState(*place, *self._sum(name), self.partitions(name))
            for child in children:
                yield from self._below(child, name)


def tier_number(tree: TierTree, wanted: str) -> int:
    """Find a tier by its number or its name."""
    names = {1: "superpod"} | {tier.number: tier.name for tier in tree.tiers}
    for number, name in names.items():
        if wanted in (str(number), name):
            return number
    known = ", ".join(f"{number} ({name})" for number, name in names.items())
    raise UsageError(f"there is no tier {wanted!r}; the tiers are {known}")
