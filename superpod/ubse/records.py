"""Defines what UBS Engine's read-only calls return.

Sizes are in bytes, and lists come in no particular order.
"""

from enum import IntEnum

from msgspec import Struct

UNUSED = 0xFFFFFFFF
"""This value marks an unused NUMA entry, or a socket that the master knows nothing about."""


class Stage(IntEnum):
    """Lists the known values of a memory record's `stage`."""

    ABSENT = 0
    CREATING = 1
    DELETING = 2
    ESTABLISHED = 3
    LENDER_MISSING = 4
    RELEASED = 5


_IN_USE = (Stage.ESTABLISHED, Stage.LENDER_MISSING)


class NodeRef(Struct, frozen=True):
    """Names a node inside a memory record, where only the slot and host name are dependable."""

    slot_id: int
    socket_ids: tuple[int, ...]
    numa_ids: tuple[tuple[int, ...], ...]
    host_name: str


class NodeInfo(NodeRef, frozen=True):
    ips: tuple[str, ...]
    super_pod_id: int | None = None
    """The answering host's firmware gives this. It is None if the daemon sends none; 0 is an id."""


class Link(Struct, frozen=True):
    """Describes a cable that either end last reported up. This node may be at neither end."""

    slot_id: int
    socket_id: int
    port_id: int
    peer_slot_id: int
    peer_socket_id: int
    peer_port_id: int


class NumaStat(Struct, frozen=True):
    slot_id: int
    socket_id: int
    numa_id: int
    numa_type: int
    mem_lend_ratio: int
    mem_total: int
    mem_free: int
    huge_pages_2m: int
    free_huge_pages_2m: int
    huge_pages_1g: int
    free_huge_pages_1g: int
    mem_borrow: int
    mem_lend: int


class NumaBorrow(Struct, frozen=True):
    """Describes memory that this node borrowed as a remote NUMA node. `export_node` lends it."""

    name: str
    numa_id: int
    export_node: NodeRef
    import_node: NodeRef
    size: int
    stage: int
    user_info: bytes

    @property
    def in_use(self) -> bool:
        return self.stage in _IN_USE


class FdBorrow(Struct, frozen=True):
    name: str
    mem_ids: tuple[int, ...]
    size: int
    unit_size: int
    export_node: NodeRef
    import_node: NodeRef
    stage: int


class ShmImport(Struct, frozen=True):
    mem_ids: tuple[int, ...]
    import_node: NodeRef
    stage: int


class Shm(Struct, frozen=True):
    """Describes a shared-memory region, which any node of the UB domain may provide."""

    name: str
    size: int
    unit_size: int
    export_node: NodeRef
    user_info: bytes
    stage: int
    imports: tuple[ShmImport, ...]

    @property
    def in_use(self) -> bool:
        return self.stage in _IN_USE


class UrmaDevice(Struct, frozen=True):
    name: str
    state: int
    hw_res_id: int

    @property
    def healthy(self) -> bool:
        """The daemon calls `state` "healthy", yet 0 is the healthy value."""
        return self.state == 0


class ClusterNode(Struct, frozen=True):
    """Describes one slot of the UB domain, as the answering daemon's master sees it."""

    slot_id: int
    host_name: str
    """It is empty while the node is offline."""
    role: str | None
    """It is `master`, `standby` or `agent`, and None while the node is offline."""
    eid: str | None
    guid: str | None

    @property
    def online(self) -> bool:
        return self.role is not None


class CableEnd(Struct, frozen=True):
    """An offline end has no values. An online end whose port is down has its slot and name."""

    slot_id: int | None
    host_name: str
    socket_id: int | None
    port_id: int | None
    interface: str | None


class Cable(Struct, frozen=True):
    end: CableEnd
    peer: CableEnd
    link_id: str | None
    """It is None unless both ends are online and report their port up."""


class NodeCode(IntEnum):
    """Lists the known values of a node state's `code`."""

    ONLINE = 0
    NOT_FOUND = 1100
    FAULTY = 1101
    NOT_HEARD_FROM = 1102
    CONTACT_LOST = 1103


class NodeState(Struct, frozen=True):
    """Describes one slot as `ClusterNode` does, with a code that says why it is offline."""

    code: int
    slot_id: int | None
    host_name: str
    role: str | None
    eid: str | None
    guid: str | None
