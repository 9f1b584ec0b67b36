"""A gang's network topology constraint, and the groups of nodes that it confines the gang to."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import msgspec

from superpod.api.hypernode import HyperNode
from superpod.api.node import FullNode
from superpod.api.selector import LabelSelector
from superpod.api.volcano import NetworkTopology

SELECTOR_ERRORS = (re.error, msgspec.ValidationError)


@dataclass(frozen=True)
class Constraint:
    """Holds what `networkTopology` asks for. The default stands for a gang without that field."""

    mode: str = ""
    tier: int | None = None
    tier_name: str = ""

    @classmethod
    def of(cls, topology: NetworkTopology | None) -> Self:
        if topology is None:
            return cls()
        return cls(topology.mode, topology.highest_tier_allowed, topology.highest_tier_name)

    @property
    def stated(self) -> bool:
        return self != Constraint()

    @property
    def hard(self) -> bool:
        return self.mode == "hard"

    @property
    def one_superpod(self) -> bool:
        return self.hard and (self.tier_name == "superpod" if self.tier is None else self.tier <= 1)


@dataclass(frozen=True)
class HyperNodeTree:
    """Tells how Volcano reads the HyperNodes, whoever has made them."""

    hypernodes: Mapping[str, HyperNode] = field(default_factory=dict)
    nodes: Mapping[str, FullNode] = field(default_factory=dict)

    @cached_property
    def _tiers(self) -> dict[str, int]:
        return {name: h.spec.tier for name, h in self.hypernodes.items() if h.spec}

    @cached_property
    def highest_tier(self) -> int | None:
        return max(self._tiers.values(), default=None)

    @cached_property
    def tiers(self) -> list[int]:
        return sorted(set(self._tiers.values()))

    @cached_property
    def tier_names(self) -> dict[str, int]:
        specs = (hypernode.spec for hypernode in self.hypernodes.values())
        return {spec.tier_name: spec.tier for spec in specs if spec and spec.tier_name}

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        """For each name that is a member of type HyperNode, the HyperNodes that have it."""
        parents: dict[str, list[str]] = {}
        for name in sorted(self.hypernodes):
            for child in dict.fromkeys(self.hypernodes[name].child_names):
                parents.setdefault(child, []).append(name)
        return parents

    def top_of(self, name: str, limit: int) -> str:
        """Name the highest HyperNode up to this tier that holds this one, or else this one."""
        seen = {name}
        while above := [p for p in self.parents.get(name, ()) if self._tiers[p] <= limit]:
            if (name := above[0]) in seen:
                return min(seen)
            seen.add(name)
        return name

    def confining_tier(self, constraint: Constraint) -> int | None:
        """Return the highest tier that the gang may use, or None if that is the whole cluster."""
        limit = self.tier_of(constraint) if constraint.hard else None
        return None if limit is None or limit > (self.highest_tier or 0) else limit

    def tier_of(self, constraint: Constraint) -> int | None:
        """Return the tier that the constraint names, by number or else by name."""
        if constraint.tier is not None or not constraint.tier_name:
            return constraint.tier
        return self.tier_names.get(constraint.tier_name)

    def groups(self, constraint: Constraint) -> dict[str, str] | None:
        """Name, for each node, the largest HyperNode that the gang may use as a whole.

        None means that the constraint confines nothing, as with a tier above every HyperNode.
        """
        if (limit := self.confining_tier(constraint)) is None:
            return None
        groups: dict[str, str] = {}
        seen = set[str]()
        for top in sorted(self._tiers, key=lambda name: (-self._tiers[name], name)):
            pending = [top] if self._tiers[top] <= limit else []
            while pending:
                if (name := pending.pop()) in self.hypernodes and name not in seen:
                    seen.add(name)
                    pending += self.hypernodes[name].child_names
                    with contextlib.suppress(*SELECTOR_ERRORS):
                        for node in self.nodes_of(name):
                            groups.setdefault(node, top)
        return groups

    def nodes_of(self, name: str) -> Iterator[str]:
        """Yield the nodes that this HyperNode itself selects. Raises `SELECTOR_ERRORS`."""
        hypernode = self.hypernodes[name]
        yield from hypernode.node_names
        for member in hypernode.spec.members if hypernode.spec else ():
            if member.type != "Node":
                continue
            if regex := member.selector.regex_match:
                yield from filter(re.compile(str(regex.get("pattern", ""))).search, self.nodes)
            if member.selector.label_match is not None:
                selector = msgspec.convert(member.selector.label_match, LabelSelector)
                yield from (
                    n for n in self.nodes if selector.matches(self.nodes[n].metadata.labels)
                )
