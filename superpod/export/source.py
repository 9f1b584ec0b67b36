"""Reads what every format is made from: the SuperPods as stored, and their Nodes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from superpod.api import resources as kinds
from superpod.api.node import FullNode
from superpod.api.superpod import TIERS_CONSISTENT, UP_TO_DATE, SuperPod
from superpod.export.result import ExportError
from superpod.kube.api import Api
from superpod.kube.transport import ApiError
from superpod.output.wording import listing, natural
from superpod.topology.tiers.tree import TierTree


@dataclass(frozen=True)
class Source:
    superpods: Mapping[str, SuperPod]
    nodes: Mapping[str, FullNode]
    highest_tier: int | None = None

    def __post_init__(self) -> None:
        if not self.members:
            raise ExportError("there is no SuperPod with nodes; `superpod doctor` says why")

    @cached_property
    def members(self) -> dict[str, list[FullNode]]:
        """The Nodes of each SuperPod that has any."""
        found = {
            name: [self.nodes[n] for n in self.superpods[name].node_names if n in self.nodes]
            for name in sorted(self.superpods, key=natural)
        }
        return {name: nodes for name, nodes in found.items() if nodes}

    @property
    def all_members(self) -> list[FullNode]:
        return [node for nodes in self.members.values() for node in nodes]

    @cached_property
    def tree(self) -> TierTree:
        return TierTree.of(self._cut(self.superpods[name]) for name in self.members)

    def doubts(self) -> Iterator[str]:
        """Pass on what the controller says against the members or the tiers that it has stored."""
        for kind in (UP_TO_DATE, TIERS_CONSISTENT) if self.highest_tier != 1 else (UP_TO_DATE,):
            conditions = {n: self.superpods[n].status.condition(kind) for n in self.members}
            failed = [
                f"{n}: {c.message}" for n, c in conditions.items() if c and c.status == "False"
            ]
            if failed:
                yield f"{kind} is False for {listing(failed, '; ')}"

    def _cut(self, superpod: SuperPod) -> SuperPod:
        if self.highest_tier is None:
            return superpod
        parents = tuple(p for p in superpod.status.parents if p.tier <= self.highest_tier)
        return replace(superpod, status=replace(superpod.status, parents=parents))


async def read_source(api: Api, highest_tier: int | None) -> Source:
    try:
        superpods = await api.list(kinds.SUPERPODS)
    except ApiError as error:
        if error.status == 404:
            raise ExportError("the SuperPod CRD is not installed; see `superpod doctor`") from None
        raise
    nodes = await api.list(kinds.FULL_NODES)
    for kind, problems in {"SuperPod": superpods.problems, "Node": nodes.problems}.items():
        for name, problem in problems.items():
            raise ExportError(f"cannot read the {kind} {name}: {problem}")
    return Source(superpods.items, nodes.items, highest_tier)
