"""This module builds graphs whose layers are the server, the SuperPod, any tiers and the cluster.

A rank table 1.x, a running job and a scenario all give such a graph.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from superpod.rankgraph.model.builder import Builder
from superpod.rankgraph.model.graph import RankGraph
from superpod.rankgraph.model.values import Interface, Protocol, Rank, TopoType

_HCCS = (Protocol.HCCS,)
_NETWORKS = {Protocol.ROCE: "RoCE", Protocol.UBOE: "UBoE", Protocol.UB_RTP: "UBG"}


class Protocols(NamedTuple):
    """Names the protocols within a server and between SuperPods. A5 NPUs have others."""

    server: Protocol = Protocol.HCCS
    network: Protocol = Protocol.ROCE


def grouped(ranks: Sequence[Rank], key: Callable[[Rank], str | None]) -> dict[str, list[int]]:
    """Group the numbers of the ranks by a key. Those whose key is None go under an empty string."""
    groups: dict[str, list[int]] = {}
    for number, rank in enumerate(ranks):
        groups.setdefault(key(rank) or "", []).append(number)
    return groups


def _id(number: int | None) -> str | None:
    return None if number is None else str(number)


class ServerBuilder(Builder):
    """Starts a graph with layer 0, where the ranks of each server form a mesh."""

    _dialect = "servers"

    def __init__(self, ranks: Sequence[Rank], protocols: Protocols | None = None) -> None:
        inner, self._network = protocols or Protocols()
        hardware = " ".join({rank.hardware_type or "" for rank in ranks})
        mixed = {"A2", "A3"} <= set(re.findall(r"[A-Z0-9]+", hardware.upper()))
        super().__init__(ranks, heterog_mode=int(mixed))
        self.servers = grouped(ranks, lambda rank: rank.server_id)
        for name, members in self.servers.items():
            a3 = ranks[members[0]].super_device_id is not None
            self.add_instance(0, members, TopoType.A3_SERVER if a3 else TopoType.MESH_1D, name)
            self.add_mesh(0, (Interface(n, (inner,), _id(ranks[n].device_id)) for n in members))

    def add_cuts(self, cuts: Iterable[tuple[str, str]]) -> None:
        """Record pairs of servers in one SuperPod that have no working link."""
        self._cuts += cuts

    def add_network(self, layer: int, ranks: Sequence[int] = (), name: str = "cluster") -> None:
        """Add the part of the outer network that joins these ranks, or else all of it."""
        ranks = ranks or range(len(self._ranks))
        self.add_instance(layer, ranks, TopoType.CLOS, name)
        ends = (
            Interface(n, (self._network,), address or None)
            for n in ranks
            for address in (self._ranks[n].device_ip or "").split(",")
        )
        self.add_fabric(layer, ends, _NETWORKS[self._network])


def network_layer(graph: RankGraph) -> int | None:
    """Return the lowest layer of the outer network, which is mostly RoCE, if there is one."""
    hubs = ((number, hub) for number, layer in graph._layers.items() for hub in layer.hubs(0))
    return next((number for number, hub in hubs if hub.name in _NETWORKS.values()), None)


def table_v1_graph(ranks: Sequence[Rank]) -> RankGraph:
    builder = ServerBuilder(ranks)
    if len(builder.servers) == 1:
        return builder.build()
    if any(rank.super_pod_id is None or rank.super_device_id is None for rank in ranks):
        builder.add_network(1)
        return builder.build()
    superpods = grouped(ranks, lambda rank: rank.super_pod_id)
    for name, members in superpods.items():
        builder.add_instance(1, members, TopoType.CLOS, name)
        ends = (Interface(n, _HCCS, _id(ranks[n].super_device_id)) for n in members)
        builder.add_fabric(1, ends, "HCCS")
    if len(superpods) > 1:
        builder.add_network(2)
    return builder.build()
