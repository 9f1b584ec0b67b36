"""This module reads and checks the topo file that goes with a rank table 2.0.

The file gives the wiring of one unit, which is an instance of layer 0. All units are wired alike.
It calls the NPUs of a unit peers.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from superpod.rankgraph.formats.fields import UINT32, Fields
from superpod.rankgraph.model.values import MOST_LAYERS, Location, Protocol, TopoType

SPARE = 64
"""This is the local id of a unit's spare NPU."""
LONGEST_PORT = 32
MOST_EDGES = 8192
MOST_FABRIC_EDGES = 64

_PROTOCOLS = {
    **{name: Protocol[name] for name in ("UB_CTP", "UB_MEM", "UBOE", "ROCE", "HCCS", "TCP")},
    "UB_TP": Protocol.UBC_TP,
    "PCIE": Protocol.PCIE,
    "UB_RTP": Protocol.UB_RTP,
    "UBG": Protocol.UB_RTP,
}
_FROM_PCIE_ON = frozenset((Protocol.PCIE, Protocol.UBOE, Protocol.UB_RTP))
_TYPES = {
    "CLOS": TopoType.CLOS,
    "1DMESH": TopoType.MESH_1D,
    "2DMESH": TopoType.CUSTOM,
    "A3_SERVER": TopoType.A3_SERVER,
    "A2_AX_SERVER": TopoType.A2_AX_SERVER,
}


class End(NamedTuple):
    """Describes one peer's end of an edge."""

    ports: frozenset[str]
    protocols: tuple[Protocol, ...]
    location: Location
    topo_instance: int
    topo_type: TopoType

    @property
    def is_pcie(self) -> bool:
        """Tell whether PCIe comes first in HCCL's order of protocols.

        HCCL looks only at the first protocol of an edge.
        """
        return Protocol.PCIE in self.protocols and _FROM_PCIE_ON.issuperset(self.protocols)


@dataclass
class Peer:
    to_fabric: list[End] = field(default_factory=list)
    to_peers: dict[int, list[tuple[End, End]]] = field(default_factory=dict)
    """This maps another peer's local id to pairs of this peer's end and the other's."""


Topo = dict[int, Peer]
"""The key is a peer's local id."""


def read_topo(root: Fields) -> Topo:
    root.count("peer_count", "peer_list", 1, SPARE + 1)
    fields_by_id: dict[int, Fields] = {}
    for fields in root.objects("peer_list", 1, SPARE + 1):
        fields.unique("local_id", fields.integer("local_id", 0, SPARE), fields_by_id)
    topo = {local_id: Peer() for local_id in fields_by_id}
    root.count("edge_count", "edge_list", 0, UINT32)
    if not root.has("edge_list") and root.value.get("edge_count") not in (0, "0"):
        root.error("edge_list", "is missing")
    root.limit("edge_list", root.length("edge_list"), MOST_EDGES, "edges")
    for fields in root.objects("edge_list", 0, MOST_EDGES):
        _read_edge(fields, topo)
    return topo


def _read_edge(fields: Fields, topo: Topo) -> None:
    if not fields.has("net_layer"):
        fields.warn("net_layer", "is missing; HCCL before 9.2 needs it")
    fields.integer("net_layer", 0, MOST_LAYERS - 1, required=False)
    link_type = fields.choice("link_type", ("PEER2PEER", "PEER2NET"))
    protocols = {_PROTOCOLS[name] for name in fields.texts("protocols", 1, 16, 32, _PROTOCOLS)}
    end = End(
        frozenset(fields.texts("local_a_ports", 1, 64, LONGEST_PORT)),
        tuple(protocol for protocol in Protocol if protocol in protocols),
        Location[fields.choice("position", Location.__members__, required=False) or "DEVICE"],
        fields.integer("topo_instance_id", 0, UINT32, required=False) or 0,
        _TYPES[fields.choice("topo_type", _TYPES, required=False) or "CLOS"],
    )
    one = _peer(fields, "local_a", topo)
    if link_type == "PEER2NET":
        if fields.has("local_b"):
            fields.warn("local_b", "has no effect on a PEER2NET edge")
        if one is None or end in topo[one].to_fabric:
            return
        topo[one].to_fabric.append(end)
        edges = f"PEER2NET edges of peer {one} up to here"
        fields.limit("", len(topo[one].to_fabric), MOST_FABRIC_EDGES, edges)
    elif link_type == "PEER2PEER":
        other = _peer(fields, "local_b", topo)
        far = end._replace(ports=frozenset(fields.texts("local_b_ports", 1, 64, LONGEST_PORT)))
        if one is None or other is None:
            return
        if one == other:
            fields.error("local_b", "must differ from local_a")
        elif (end, far) not in topo[one].to_peers.setdefault(other, []):
            topo[one].to_peers[other].append((end, far))
            topo[other].to_peers.setdefault(one, []).append((far, end))


def _peer(fields: Fields, key: str, topo: Topo) -> int | None:
    local_id = fields.integer(key, 0, SPARE)
    if local_id is None or local_id in topo:
        return local_id
    if topo:
        fields.error(key, f"{local_id} is not in $.peer_list")
    return None
