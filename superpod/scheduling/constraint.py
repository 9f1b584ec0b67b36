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

    def tier_of(self, constraint: Constraint) -> int | None:
        """Return the tier that the constraint names, by number or else by name."""
        if constraint.tier is not None or not constraint.tier_name:
            return constraint.tier
        specs = (hypernode.spec for hypernode in self.hypernodes.values())
        return next((s.tier for s in specs if s and s.tier_name == constraint.tier_name), None)

    def groups(self, constraint: Constraint) -> dict[str, str] | None:
        """Name, for each node, the largest HyperNode that the gang may use as a whole.

        None means that the constraint confines nothing, as with a tier above every HyperNode.
        """
        limit = self.tier_of(constraint)
        if not constraint.hard or limit is None or limit > (self.highest_tier or 0):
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
