"""Builds the replies to the memory calls from the fabric's borrows and regions."""

from simulator.hardware.fabric import SOCKET_IDS, Borrow, Fabric, Numa, Server
from superpod.ubse import records
from superpod.ubse.records import UNUSED, NodeRef, Stage

_UNIT_SIZE = 128 * 1024**2
_MOST_MEM_IDS = 2048
_MOST_REGIONS = 2000
_NO_NUMA_IDS = ((0,) * 4,) * 2


def numa_stats(
    fabric: Fabric, asked: Server, slot_id: int, sizes: list[Numa]
) -> list[records.NumaStat]:
    borrowed = sum(borrow.size for borrow in asked.borrows.values())
    lent = [
        b
        for s in fabric.members(asked.domain)
        for b in s.borrows.values()
        if b.lender == asked.name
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
        for numa_id, numa in enumerate(sizes)
    ]


def numa_borrows(fabric: Fabric, server: Server) -> list[records.NumaBorrow]:
    return [
        _numa_borrow(fabric, server, name, borrow)
        for name, borrow in server.borrows.items()
        if borrow.kind == "numa"
    ]


def _numa_borrow(fabric: Fabric, server: Server, name: str, borrow: Borrow) -> records.NumaBorrow:
    numa_ids = ((borrow.lender_numa, *(UNUSED,) * 3), (UNUSED,) * 4)
    if borrow.stage in (Stage.ESTABLISHED, Stage.LENDER_MISSING):
        lender = fabric.servers[borrow.lender]
        export = NodeRef(lender.slot, SOCKET_IDS, numa_ids, lender.host_name)
        numa_id, size, borrower = borrow.numa_id, borrow.size, _ref(server)
    else:
        export = NodeRef(0, (SOCKET_IDS[0], 0), numa_ids, "")
        numa_id, size, borrower = 0, 0, NodeRef(0, (0, 0), _NO_NUMA_IDS, "")
    return records.NumaBorrow(name, numa_id, export, borrower, size, borrow.stage, borrow.user_info)


def fd_borrows(fabric: Fabric, server: Server) -> list[records.FdBorrow]:
    return [
        records.FdBorrow(
            name,
            _mem_ids(borrow.size),
            borrow.size,
            _UNIT_SIZE,
            _ref(fabric.servers[borrow.lender]),
            _ref(server),
            borrow.stage,
        )
        for name, borrow in server.borrows.items()
        if borrow.kind == "fd"
    ]


def regions(fabric: Fabric, server: Server) -> list[records.Shm]:
    servers = fabric.servers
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


def _ref(server: Server) -> NodeRef:
    return NodeRef(server.slot, SOCKET_IDS, _NO_NUMA_IDS, server.host_name)


def _mem_ids(size: int) -> tuple[int, ...]:
    return tuple(range(1, min(-(-size // _UNIT_SIZE), _MOST_MEM_IDS) + 1))
