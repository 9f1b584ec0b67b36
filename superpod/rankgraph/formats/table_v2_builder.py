"""This module builds the graph of a table 2.0 from its addresses and the topo file's edges."""

import itertools
from collections.abc import Iterable, Sequence

import msgspec

from superpod.rankgraph.formats.findings import quote_value
from superpod.rankgraph.formats.table_v2 import Address, Entry
from superpod.rankgraph.formats.topo_file import SPARE, End, Topo
from superpod.rankgraph.model.builder import Builder
from superpod.rankgraph.model.graph import RankGraph
from superpod.rankgraph.model.values import (
    MOST_EDGES,
    Interface,
    Protocol,
    RankGraphError,
    TopoType,
)

MOST_PARALLEL = 256
# A unit is 8 rows of 8 peers. The spare has a plane for each half of a row, and of a column.
_ROW, _HALF = 8, 4
_PCIE_PORT = "d2h"


def check_peers(entries: Iterable[Entry], topo: Topo) -> None:
    """Check the rules that need both the rank table and the topo file."""
    to_fabric = {n: {p for end in peer.to_fabric for p in end.ports} for n, peer in topo.items()}
    wired = {
        n: to_fabric[n].union(*(end.ports for ends in peer.to_peers.values() for end, _ in ends))
        for n, peer in topo.items()
    }
    for entry in entries:
        if (local_id := entry.rank.local_id) is None:
            continue
        if local_id not in topo:
            entry.fields.error("local_id", f"{local_id} is not in the topo file's peer_list")
            continue
        for layer, level in entry.levels.items():
            ports = to_fabric[local_id] if layer else wired[local_id]
            if layer and level.addresses and not ports:
                level.fields.error("", f"the topo file has no PEER2NET edge for peer {local_id}")
                continue
            for address in level.addresses:
                if address.ports and ports.isdisjoint(address.ports):
                    edge = "PEER2NET edge" if layer else "edge"
                    cause = f"no {edge} of peer {local_id} has these ports, so they give no link"
                    address.fields.warn("ports", cause, f"unwired at {layer}")


class TableV2Builder(Builder):
    """Builds the graph of a table 2.0 and a topo file that have no errors."""

    _dialect = "planes"

    def __init__(self, entries: Sequence[Entry], topo: Topo) -> None:
        super().__init__([entry.rank for entry in entries])
        self._entries, self._topo = entries, topo
        self._local_ids = [entry.rank.local_id or 0 for entry in entries]
        self._edges_left = MOST_EDGES

    def build(self) -> RankGraph:
        instances: dict[tuple[int, str], list[int]] = {}
        for rank, entry in enumerate(self._entries):
            for layer, level in entry.levels.items():
                instances.setdefault((layer, level.instance), []).append(rank)
        for (layer, name), ranks in instances.items():
            self.add_instance(layer, ranks, TopoType.CLOS if layer else TopoType.CUSTOM, name)
            if layer:
                self._add_planes(layer, ranks)
            else:
                self._add_unit({self._local_ids[rank]: rank for rank in ranks})
        return super().build()

    def _add_unit(self, peers: dict[int, int]) -> None:
        """Add the edges of one instance of layer 0. `peers` maps local ids to ranks."""
        spare = peers.pop(SPARE, None)
        spare_edges = [] if spare is None else self._spare_edges(spare, peers)
        # A spare that has taken over edges has used its fabric ports for them.
        self._add_planes(0, [*peers.values(), *([] if spare is None or spare_edges else [spare])])
        by_port = {local_id: self._by_port(rank) for local_id, rank in peers.items()}
        for one, rank in peers.items():
            for other, edges in self._topo[one].to_peers.items():
                if other < one or other not in peers:
                    continue
                pairs = (
                    pair
                    for near, far in edges
                    for pair in itertools.product(
                        self._direct(rank, near, by_port[one]),
                        self._direct(peers[other], far, by_port[other]),
                    )
                )
                for parallel, pair in enumerate(pairs, 1):
                    self._count_edge(rank, parallel)
                    self.add_edge(0, *pair)
        for edge in spare_edges:
            self.add_edge(0, *edge)

    def _add_planes(self, layer: int, ranks: Iterable[int]) -> None:
        """Add a fabric for each plane.

        HCCL links only equal port counts, so a plane with several counts becomes several fabrics.
        """
        planes: dict[str, dict[int, list[Interface]]] = {}
        for rank in ranks:
            ends = self._topo[self._local_ids[rank]].to_fabric
            matches = (
                (address.plane, _interface(rank, end, address))
                for address in self._entries[rank].levels[layer].addresses
                for end in ends
                if address.text and not end.ports.isdisjoint(address.ports)
            )
            for parallel, (plane, interface) in enumerate(matches, 1):
                self._count_edge(rank, parallel)
                by_count = planes.setdefault(plane, {})
                by_count.setdefault(len(interface.ports), []).append(interface)
        for plane, by_count in planes.items():
            if len({frozenset(end.rank for end in ends) for ends in by_count.values()}) > 1:
                rank = min(by_count.values(), key=len)[0].rank
                self._entries[rank].levels[layer].fields.warn(
                    "rank_addr_list",
                    f"ranks have different port counts on plane {quote_value(plane)}"
                    f" ({', '.join(map(str, sorted(by_count)))}), and only equal ones are linked",
                    "port counts",
                )
            for count, interfaces in by_count.items():
                name = f"plane {plane}" + (f" x{count}" if len(by_count) > 1 else "")
                self._add_plane(layer, interfaces, name)

    def _add_plane(self, layer: int, interfaces: list[Interface], name: str) -> None:
        """Add one fabric, or one for each protocol if the interfaces have none in common."""
        protocol_sets = [set(protocols) for protocols in {end.protocols for end in interfaces}]
        if set.intersection(*protocol_sets):
            self.add_fabric(layer, interfaces, name)
            return
        for protocol in Protocol:
            only = [
                msgspec.structs.replace(end, protocols=(protocol,))
                for end in interfaces
                if protocol in end.protocols
            ]
            if only:
                self.add_fabric(layer, only, f"{name} {protocol}")

    def _spare_edges(self, spare: int, peers: dict[int, int]) -> list[tuple[Interface, Interface]]:
        """Return the edges that the spare takes over.

        Each neighbour of the replaced peer reaches the spare on a fixed plane and port.
        """
        entry, edges = self._entries[spare], []
        replaced = entry.replaces or 0
        for local_id, rank in peers.items():
            by_port = self._by_port(rank)
            lost = self._topo[local_id].to_peers.get(replaced, ())
            row, column = divmod(local_id, _ROW)
            if row != replaced // _ROW and column != replaced % _ROW:
                continue
            if not any(port in by_port for end, _ in lost for port in end.ports):
                continue
            plane, index = divmod(column if row == replaced // _ROW else _ROW + row, _HALF)
            pairs = [
                pair
                for far in self._backup_ends(SPARE, plane, _HALF)
                for near in self._backup_ends(local_id, plane, 1)
                if near.protocols == far.protocols
                for pair in itertools.product(
                    self._interfaces(rank, near, by_port),
                    self._interfaces(
                        spare,
                        far._replace(ports=frozenset([sorted(far.ports)[index]])),
                        self._by_port(spare),
                    ),
                )
            ]
            if not pairs:
                cause = (
                    f"peer {local_id} has no addressed port to the spare on backup plane {plane}"
                )
                entry.fields.error("replaced_local_id", cause)
            edges += pairs[:1]
        return edges

    def _backup_ends(self, local_id: int, plane: int, ports: int) -> list[End]:
        ends = self._topo[local_id].to_fabric
        return [end for end in ends if end.topo_instance == plane and len(end.ports) == ports]

    def _by_port(self, rank: int) -> dict[str, list[Address]]:
        found: dict[str, list[Address]] = {}
        for address in self._entries[rank].levels[0].addresses:
            for port in address.ports:
                found.setdefault(port, []).append(address)
        return found

    def _direct(self, rank: int, end: End, by_port: dict[str, list[Address]]) -> list[Interface]:
        """Return a rank's interfaces for one end of a direct edge.

        A PCIe edge needs no address in the table, since the driver gives it one.
        """
        if not end.is_pcie:
            return self._interfaces(rank, end, by_port)
        rest = end.location, end.topo_instance, end.topo_type
        return [Interface(rank, end.protocols, None, (_PCIE_PORT,), *rest)]

    @staticmethod
    def _interfaces(rank: int, end: End, by_port: dict[str, list[Address]]) -> list[Interface]:
        found = {id(a): a for port in sorted(end.ports) for a in by_port.get(port, ())}
        return [_interface(rank, end, address) for address in found.values()]

    def _count_edge(self, rank: int, parallel: int) -> None:
        """Count an edge against the limits.

        `parallel` is its number among those with equal ends.
        """
        if parallel > MOST_PARALLEL:
            cause = f"the limit of {MOST_PARALLEL} edges to one rank, or to one layer's fabrics"
            raise RankGraphError(f"rank {rank} is past {cause}")
        self._edges_left -= 1
        if self._edges_left < 0:
            raise RankGraphError(f"these files give more than the limit of {MOST_EDGES} edges")


def _interface(rank: int, end: End, address: Address) -> Interface:
    ports = address.ports
    if len(ports) > 1:
        ports = tuple(sorted(end.ports.intersection(ports)))
    return Interface(
        rank, end.protocols, address.text, ports, end.location, end.topo_instance, end.topo_type
    )
