"""What one server's UBS Engine makes of the fabric."""

import functools
from dataclasses import dataclass

from simulator.fabric import SOCKET_IDS, Borrow, Fabric, Server
from simulator.ubse import wire
from superpod.ubse import records
from superpod.ubse.codec import Call
from superpod.ubse.errors import Status, UbseStatusError
from superpod.ubse.records import UNUSED, NodeRef, Stage

_UNIT_SIZE = 128 * 1024**2
_MOST_MEM_IDS = 2048
_MOST_REGIONS = 2000
_NO_NUMA_IDS = ((0,) * 4,) * 2
# What calls that need the master give without one. The node and link lists succeed, empty.
_STATUS_WITHOUT_MASTER = {
    Call.NUMA_STATS: Status.UNKNOWN_SLOT,
    Call.NUMA_BORROWS: Status.NOT_READY,
    Call.FD_BORROWS: Status.NOT_READY,
    Call.SHM_LIST: Status.INTERNAL,
}


@dataclass
class FabricAnswers:
    fabric: Fabric
    name: str
    has_master: bool = True

    def __call__(self, call: Call, slot_id: int) -> bytes:
        """The reply's body. Raises `UbseStatusError` for an error status."""
        server = self.fabric.servers[self.name]
        if not self.has_master and call in _STATUS_WITHOUT_MASTER:
            raise UbseStatusError(_STATUS_WITHOUT_MASTER[call])
        match call:
            case Call.LOCAL_NODE:
                return wire.local_node(_node(server))
            case Call.NODE_LIST:
                return wire.node_list(list(map(_node, self._known(server))), server.reported_id)
            case Call.LINK_LIST:
                return self._links(server)
            case Call.NUMA_STATS:
                return wire.numa_stats(self._numa_stats(server, slot_id))
            case Call.NUMA_BORROWS:
                return wire.numa_borrows(self._numa_borrows(server))
            case Call.FD_BORROWS:
                return wire.fd_borrows(self._fd_borrows(server))
            case Call.SHM_LIST:
                return wire.shm_list(self._regions(server))
            case Call.URMA_DEVICES:
                return wire.urma_devices(self._urma(server))
            case _:
                raise UbseStatusError(Status.NOT_READY)

    def _known(self, server: Server) -> list[Server]:
        return self.fabric.members(server.domain) if self.has_master else []

    def _links(self, server: Server) -> bytes:
        slots = {peer.name: peer.slot for peer in self._known(server) if peer.powered}
        cables = self.fabric.cables(slots)
        return _link_list(tuple((slots[one], slots[other]) for one, other in cables))

    def _numa_stats(self, server: Server, slot_id: int) -> list[records.NumaStat]:
        if slot_id not in server.domain.slots:
            raise UbseStatusError(Status.UNKNOWN_SLOT)
        asked = self.fabric.servers[server.domain.slots[slot_id]]
        if not asked.powered:
            raise UbseStatusError(Status.NODE_FAULT)
        borrowed = sum(borrow.size for borrow in asked.borrows.values())
        lent = [
            b for s in self._known(server) for b in s.borrows.values() if b.lender == asked.name
        ]
        return [
            records.NumaStat(
                slot_id,
                numa.socket_id,
                numa_id,
                numa_type=0,
                mem_lend_ratio=100,
                mem_total=numa.total,
                mem_free=numa.total - numa.used,
                huge_pages_2m=numa.huge_pages,
                free_huge_pages_2m=numa.free_huge_pages,
                huge_pages_1g=0,
                free_huge_pages_1g=0,
                mem_borrow=borrowed if numa_id == 0 else 0,
                mem_lend=sum(borrow.size for borrow in lent if borrow.lender_numa == numa_id),
            )
            for numa_id, numa in enumerate(asked.numa)
        ]

    def _numa_borrows(self, server: Server) -> list[records.NumaBorrow]:
        return [
            self._numa_borrow(server, name, borrow)
            for name, borrow in server.borrows.items()
            if borrow.kind == "numa"
        ]

    def _numa_borrow(self, server: Server, name: str, borrow: Borrow) -> records.NumaBorrow:
        numa_ids = ((borrow.lender_numa, *(UNUSED,) * 3), (UNUSED,) * 4)
        if borrow.stage in (Stage.ESTABLISHED, Stage.LENDER_MISSING):
            lender = self.fabric.servers[borrow.lender]
            export = NodeRef(lender.slot, SOCKET_IDS, numa_ids, lender.host_name)
            numa_id, size, borrower = borrow.numa_id, borrow.size, _ref(server)
        else:
            export = NodeRef(0, (SOCKET_IDS[0], 0), numa_ids, "")
            numa_id, size, borrower = 0, 0, NodeRef(0, (0, 0), _NO_NUMA_IDS, "")
        return records.NumaBorrow(
            name, numa_id, export, borrower, size, borrow.stage, borrow.user_info
        )

    def _fd_borrows(self, server: Server) -> list[records.FdBorrow]:
        return [
            records.FdBorrow(
                name,
                _mem_ids(borrow.size),
                borrow.size,
                _UNIT_SIZE,
                _ref(self.fabric.servers[borrow.lender]),
                _ref(server),
                borrow.stage,
            )
            for name, borrow in server.borrows.items()
            if borrow.kind == "fd"
        ]

    def _regions(self, server: Server) -> list[records.Shm]:
        servers = self.fabric.servers
        return [
            records.Shm(
                name,
                region.size,
                _UNIT_SIZE,
                _ref(servers[region.provider]),
                bytes(32),
                region.stage,
                tuple(
                    records.ShmImport(_mem_ids(region.size), _ref(servers[importer]), region.stage)
                    for importer in region.importers
                ),
            )
            for name, region in list(server.domain.regions.items())[:_MOST_REGIONS]
        ]

    def _urma(self, server: Server) -> list[records.UrmaDevice]:
        return [
            records.UrmaDevice(name, 0 if usable else 1, server.urma[name].hw_res_id)
            for name, usable in self.fabric.urma_usable(server.name).items()
        ]


@functools.lru_cache(maxsize=256)
def _link_list(pairs: tuple[tuple[int, int], ...]) -> bytes:
    """A cable for each CPU socket. The end whose slot sorts first as text comes first."""
    ends = sorted(sorted(pair, key=str) for pair in pairs)
    return wire.link_list(
        [
            records.Link(one, socket, other - 1, other, socket, one - 1)
            for one, other in ends
            for socket in SOCKET_IDS
        ]
    )


def _node(server: Server) -> records.NodeInfo:
    numa_ids = _numa_ids(tuple([numa.socket_id for numa in server.numa]))
    return records.NodeInfo(
        server.slot, SOCKET_IDS, numa_ids, server.host_name, (server.ip,), server.reported_id
    )


@functools.cache
def _numa_ids(sockets: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    by_socket = ([n for n, its in enumerate(sockets) if its == socket] for socket in SOCKET_IDS)
    return tuple((*ids, *(UNUSED,) * 4)[:4] for ids in by_socket)


def _ref(server: Server) -> NodeRef:
    return NodeRef(server.slot, SOCKET_IDS, _NO_NUMA_IDS, server.host_name)


def _mem_ids(size: int) -> tuple[int, ...]:
    return tuple(range(1, min(-(-size // _UNIT_SIZE), _MOST_MEM_IDS) + 1))
