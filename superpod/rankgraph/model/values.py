"""This module defines the values that a rank graph is made of, under HCCL's names."""

from enum import StrEnum
from typing import Self

import msgspec

MOST_RANKS = 65_536
MOST_LAYERS = 8
MOST_EDGES = 2_000_000


class RankGraphError(ValueError):
    """A file cannot be used, a rule of the model is broken, or a query names an unknown thing."""


class _Coded(StrEnum):
    """Each member of this string enum also has HCCL's number for it."""

    code: int
    """This is the member's number in HCCL's headers."""

    def __new__(cls, name: str, code: int = -1) -> Self:
        member = str.__new__(cls, name)
        member._value_, member.code = name, code
        return member


class TopoType(_Coded):
    CLOS = "CLOS", 0
    MESH_1D = "1DMESH", 1
    A3_SERVER = "910_93", 2
    ASCEND_310P = "310P", 3
    A2_AX_SERVER = "A2AXSERVER", 4
    CUSTOM = "CUSTOM", 5


class Protocol(_Coded):
    HCCS = "HCCS", 0
    ROCE = "ROCE", 1
    PCIE = "PCIE", 2
    SIO = "SIO", 3
    UB_CTP = "UB_CTP", 4
    UBC_TP = "UBC_TP", 5
    UB_MEM = "UB_MEM", 6
    UBOE = "UBOE", 7
    HCCS_ONLY = "HCCS_ONLY", 8
    UB_RTP = "UB_RTP", 9
    # Topo files allow it, but HCCL's enum has only its reserved value for it.
    TCP = "TCP", -1


class AddressType(_Coded):
    IPV4 = "IPV4", 0
    IPV6 = "IPV6", 1
    ID = "ID", 2
    EID = "EID", 3


class Location(_Coded):
    DEVICE = "DEVICE", 0
    HOST = "HOST", 1


class _Value(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    pass


class Rank(_Value, frozen=True, kw_only=True):
    """Says where a rank runs. A field is None if the graph's source does not give it."""

    server_id: str | None = None
    super_pod_id: str | None = None
    pod: str | None = None
    host_ip: str | None = None
    hardware_type: str | None = None
    device_id: int | None = None
    local_id: int | None = None
    super_device_id: int | None = None
    device_ip: str | None = None
    """This is one address, or several joined by commas, and so is `backup_device_ip`."""
    device_port: int | None = None
    host_port: int | None = None
    backup_device_ip: str | None = None
    backup_device_port: int | None = None


class Instance(_Value, frozen=True):
    """Lists the ranks that form one network at a layer, in rising order."""

    name: str
    type: TopoType
    ranks: tuple[int, ...]


class Endpoint(_Value, frozen=True):
    """Describes one interface of a rank, with one of its protocols."""

    rank: int
    protocol: Protocol
    address: str | None
    address_type: AddressType | None
    location: Location
    ports: tuple[str, ...]
    bw_coeff: int | None
    die_id: int | None


class Link(_Value, frozen=True):
    """Joins two endpoints. `hop` is 1 over a direct edge, and 2 through a fabric."""

    protocol: Protocol
    hop: int
    src: Endpoint
    dst: Endpoint


class Interface(_Value, frozen=True):
    """Describes a rank's end of an edge.

    Without `topo_type`, it has the type of the rank's instance.
    """

    rank: int
    protocols: tuple[Protocol, ...]
    address: str | None = None
    ports: tuple[str, ...] = ()
    location: Location = Location.DEVICE
    topo_instance: int = 0
    topo_type: TopoType | None = None


def endpoint_of(interface: Interface, protocol: Protocol) -> Endpoint:
    dies = {port.partition("/")[0] for port in interface.ports}
    die = dies.pop() if len(dies) == 1 else ""
    return Endpoint(
        interface.rank,
        protocol,
        interface.address,
        None if interface.address is None else _address_type(interface.address),
        interface.location,
        interface.ports,
        len(interface.ports) or None,
        int(die) if die.isdecimal() and len(die) < 10 else None,
    )


def _address_type(address: str) -> AddressType:
    if ":" in address:
        return AddressType.IPV6
    if "." in address:
        return AddressType.IPV4
    return AddressType.EID if len(address) == 32 else AddressType.ID
