"""Models UB domains of servers, with their cables, memory, NPUs and URMA devices."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import networkx as nx

from superpod.ubse.records import Stage

GI = 1024**3
SOCKET_IDS = (36, 216)
CABLES = (1, 2)
"""Each pair of a full mesh has a cable for each CPU socket."""
NUMA_PER_SOCKET = 2
FIRST_REMOTE_NUMA = len(SOCKET_IDS) * NUMA_PER_SOCKET
# Every node reads every link, so the work grows with the cube of a mesh's size.
LARGEST_MESH = 64
LARGEST_CLOS = 1024

Report = Literal["SubHealthy", "PreSeparate", "Separate"]
ClusterdState = Literal["running", "down", "uninstalled"]
Port = tuple[int, int]
"""A server's port is known by the slot that it faces and the number of its cable."""
Link = dict[str, frozenset[tuple[str, int]]]
"""A link is the cables of one pair of servers.

Its key `down` lists each end that knows its cable to be down, as the server's name and the cable.
"""


class FabricError(Exception):
    """The hardware, in its present state, does not allow this change."""


@dataclass
class Numa:
    socket_id: int
    total: int
    used: int = 0
    huge_pages: int = 0
    free_huge_pages: int = 0


@dataclass
class UrmaDevice:
    hw_res_id: int
    faulty: bool = False


@dataclass
class Npu:
    fault: Literal["chip", "network"] | None = None
    level: str | None = None
    """This is the device plugin's level for the fault, if it gives one."""


@dataclass
class Borrow:
    """Describes memory that one server has borrowed from another.

    It comes from reserved huge pages, so it does not change the lender's `used`.
    """

    lender: str
    size: int
    kind: Literal["numa", "fd"] = "numa"
    numa_id: int = FIRST_REMOTE_NUMA
    lender_numa: int = 0
    stage: int = Stage.ESTABLISHED
    user_info: bytes = bytes(32)


@dataclass
class Region:
    """Describes a region of shared memory, which one server provides and others attach."""

    provider: str
    size: int
    importers: list[str] = field(default_factory=list)
    stage: int = Stage.ESTABLISHED


@dataclass
class Domain:
    """Holds the servers that the hardware joins, which are physically one SuperPod."""

    name: str
    super_pod_id: int | None
    clos: bool = False
    ai: bool = False
    mind_cluster_id: int | None = None
    slots: dict[int, str] = field(default_factory=dict)
    regions: dict[str, Region] = field(default_factory=dict)

    @property
    def meshed(self) -> bool:
        return not (self.clos or self.ai)

    @property
    def full(self) -> bool:
        return len(self.slots) >= (LARGEST_MESH if self.meshed else LARGEST_CLOS)


@dataclass
class Server:
    name: str
    host_name: str
    ip: str
    domain: Domain
    slot: int
    numa: list[Numa]
    urma: dict[str, UrmaDevice]
    borrows: dict[str, Borrow] = field(default_factory=dict)
    npus: list[Npu] = field(default_factory=list)
    reports: dict[str | int, Report] = field(default_factory=dict)
    """MindCluster's level for an NPU, by its number, or for `node`, `switch` or `annotation`."""
    report_count: int = 0
    busy_npus: set[int] | None = None
    """Pods hold these. Where nobody keeps track, all count as held."""
    firmware: Literal["ok", "absent", "zero"] = "ok"
    registered: bool = True
    """This says whether the server has a Node."""
    labels: dict[str, str] = field(default_factory=dict)
    """Its Node has these labels, which say where the server stands."""
    clock_skew: float = 0.0
    network_cuts: frozenset[int] = frozenset()
    """The server is inside these isolations.

    Two daemons reach each other only if they are inside the same ones.
    """
    cable_cuts: frozenset[int] = frozenset()
    """These are the isolations that have also cut its cables to the servers outside them."""
    held_readiness: bool | None = None
    """During a reboot, its Node's readiness lags behind its power, and is this."""
    reboots_unseen: bool = False
    """Its last reboot is so quick that its Node never turns NotReady."""
    _powered: bool = True

    @property
    def booting(self) -> bool:
        """Tell whether a reboot holds its links down."""
        return bool(self.cable_cuts - self.network_cuts)

    @property
    def ready(self) -> bool:
        return self._powered if self.held_readiness is None else self.held_readiness

    @property
    def powered(self) -> bool:
        return self._powered

    @property
    def has_dead_devices(self) -> bool:
        return bool(self.urma) and all(device.faulty for device in self.urma.values())

    @property
    def reported_id(self) -> int | None:
        return {"ok": self.domain.super_pod_id, "absent": None, "zero": 0}[self.firmware]

    @property
    def memory_total(self) -> int:
        return sum(numa.total for numa in self.numa)

    @property
    def memory_used(self) -> int:
        return sum(numa.used for numa in self.numa)


def _shares(amount: int, parts: int) -> list[int]:
    return [amount // parts + (index < amount % parts) for index in range(parts)]


class Fabric:
    """Holds every server and cable.

    `graph` has a vertex for each server, and an edge for the cables between two of them.
    """

    def __init__(self) -> None:
        self.graph: nx.Graph[str] = nx.Graph()
        self.domains: dict[str, Domain] = {}
        self.servers: dict[str, Server] = {}
        self.clusterd: ClusterdState = "uninstalled"
        self.clusterd_writes = 0
        self.around_change: Callable[
            [Sequence[Server], bool], contextlib.AbstractContextManager[None]
        ] = lambda *_: contextlib.nullcontext()
        """This wraps each change.

        It is told whose ports change, and whether daemons may lose each other by it.
        """
        self._serial = itertools.count()
        self._isolations = itertools.count()

    @functools.cached_property
    def _neighbours(self) -> dict[str, dict[str, Link]]:
        """Index the links in plain dicts, since the graph's views are too slow for every call."""
        return dict(self.graph.adjacency())

    def add_domain(
        self,
        name: str,
        super_pod_id: int | None,
        *,
        clos: bool = False,
        ai: bool = False,
        mind_cluster_id: int | None = None,
    ) -> Domain:
        if name in self.domains:
            raise FabricError(f"there is already a SuperPod named {name!r}; give this one a name")
        if clos and ai:
            raise FabricError("give clos or ai, not both")
        self.domains[name] = Domain(name, super_pod_id, clos, ai, mind_cluster_id)
        return self.domains[name]

    def add_server(
        self,
        name: str,
        domain: str,
        *,
        host_name: str | None = None,
        memory: int = 256 * GI,
        used: int | None = None,
        urma_devices: int = 2,
    ) -> Server:
        """Add a server in the domain's lowest free slot. Nothing listens at its IP address."""
        if name in self.servers:
            raise FabricError(f"there is already a node named {name!r}")
        self._check_room(self.domains[domain])
        high, low = divmod(next(self._serial), 254)
        sockets = [socket for socket in SOCKET_IDS for _ in range(NUMA_PER_SOCKET)]
        server = Server(
            name,
            host_name or name,
            f"10.{8 + high // 256}.{high % 256}.{low + 1}",
            self.domains[domain],
            slot=0,
            numa=list(map(Numa, sockets, _shares(memory, len(sockets)))),
            urma={f"bonding_dev_{n + 1}": UrmaDevice(1 << 32 | n + 2) for n in range(urma_devices)},
        )
        self.servers[name] = server
        self.set_used(name, memory // 2 if used is None else used)
        with self.around_change(self._mesh(server.domain), False):
            self._plug(server)
        return server

    def remove_server(self, name: str) -> None:
        with self.around_change(self._with_peers([name]), True):
            self._unplug(self.servers[name])
            del self.servers[name]

    def move_server(self, name: str, domain: str) -> None:
        """Recable a server into another domain. What it borrowed, lent or shared is gone."""
        server = self.servers[name]
        if server.domain.name == domain:
            raise FabricError(f"{name} is in SuperPod {domain} already")
        self._check_room(self.domains[domain])
        with self.around_change(self._with_peers([name]) + self._mesh(self.domains[domain]), True):
            self._unplug(server)
            server.domain = self.domains[domain]
            self._plug(server)

    def set_power(self, name: str, *, on: bool) -> None:
        """Switch a server's power, which its peers' ports follow.

        `Hardware.set_power` also stops or starts its daemon.
        """
        with self.around_change(self._with_peers([name]), True):
            self.servers[name]._powered = on

    def link(self, one: str, other: str) -> Link:
        if not self.graph.has_edge(one, other):
            raise FabricError(f"no cable joins {one} and {other}")
        return self._neighbours[one][other]

    def set_link(
        self,
        one: str,
        other: str,
        *,
        up: bool,
        cable: int | None = None,
        seen_by: str | None = None,
    ) -> None:
        """Cut or mend all cables of the pair or one, at both ends or at one."""
        link, ends = self.link(one, other), self.cable_ends(one, other, cable, seen_by)
        with self.around_change([self.servers[one], self.servers[other]], False):
            link["down"] = link["down"].difference(ends) if up else link["down"].union(ends)

    def cable_ends(
        self, one: str, other: str, cable: int | None, seen_by: str | None
    ) -> list[tuple[str, int]]:
        if cable not in (None, *CABLES):
            raise FabricError(f"a pair has the cables 1 and 2, and no cable {cable}")
        if seen_by not in (None, one, other):
            raise FabricError(f"{seen_by} is at neither end of the link between {one} and {other}")
        names = [seen_by] if seen_by else [one, other]
        return list(itertools.product(names, [cable] if cable else CABLES))

    def isolate(self, names: Collection[str], *, cables: bool = True) -> Callable[[], None]:
        """Part these servers' daemons from all others, and return the function that repairs it."""
        cut, servers = {next(self._isolations)}, [self.servers[name] for name in names]
        with self.around_change(self._with_peers(names), True):
            for server in servers:
                server.network_cuts |= cut
                server.cable_cuts |= cut if cables else set()

        def repair() -> None:
            held = [s for s in servers if cut <= s.network_cuts]
            with self.around_change(self._with_peers([server.name for server in held]), True):
                for server in held:
                    server.network_cuts -= cut
                    server.cable_cuts -= cut

        return repair

    def hold_links_down(self, name: str) -> Callable[[], None]:
        """Take all ports of a server down, and return the function that lets them come up."""
        cut, server = {next(self._isolations)}, self.servers[name]
        with self.around_change(self._with_peers([name]), False):
            server.cable_cuts |= cut

        def release() -> None:
            if cut <= server.cable_cuts:
                with self.around_change(self._with_peers([name]), False):
                    server.cable_cuts -= cut

        return release

    def set_used(self, name: str, used: int) -> None:
        server = self.servers[name]
        if used > server.memory_total:
            raise FabricError(f"{name} cannot use more memory than it has")
        for numa, share in zip(server.numa, _shares(used, len(server.numa)), strict=True):
            numa.used = share

    def set_urma(self, name: str, device: str, *, faulty: bool) -> None:
        if device not in self.servers[name].urma:
            raise FabricError(f"{name} has no URMA device {device!r}")
        if self.servers[name].urma[device].faulty != faulty:
            self.servers[name].urma[device].faulty = faulty
            self.port_notice(name)

    def port_notice(self, name: str) -> None:
        """Tell the server's daemon that a port has changed, as when a URMA device fails with it."""
        with self.around_change([self.servers[name]], False):
            pass

    def borrow(
        self, borrower: str, lender: str, name: str, size: int, kind: Literal["numa", "fd"] = "numa"
    ) -> Borrow:
        self._check_peers(borrower, lender)
        borrows = self.servers[borrower].borrows
        if name in borrows:
            raise FabricError(f"{borrower} already has a borrow named {name!r}")
        if size > self.servers[lender].memory_total:
            raise FabricError(f"{lender} cannot lend more memory than it has")
        taken = {borrow.numa_id for borrow in borrows.values()}
        numa_id = next(n for n in itertools.count(FIRST_REMOTE_NUMA) if n not in taken)
        borrows[name] = Borrow(lender, size, kind, numa_id)
        return borrows[name]

    def give_back(self, borrower: str, name: str) -> None:
        if self.servers[borrower].borrows.pop(name, None) is None:
            raise FabricError(f"{borrower} has no borrow named {name!r}")

    def share(self, provider: str, name: str, size: int, importers: list[str]) -> Region:
        for importer in importers:
            self._check_peers(provider, importer)
        regions = self.servers[provider].domain.regions
        if name in regions:
            raise FabricError(f"{provider}'s SuperPod already has a region named {name!r}")
        regions[name] = Region(provider, size, list(importers))
        return regions[name]

    def unshare(self, provider: str, name: str) -> None:
        regions = self.servers[provider].domain.regions
        if name not in regions or regions[name].provider != provider:
            raise FabricError(f"{provider} provides no region named {name!r}")
        del regions[name]

    def members(self, domain: Domain) -> list[Server]:
        return [self.servers[domain.slots[slot]] for slot in sorted(domain.slots)]

    def uncut_cables(self, one: str, other: str) -> int:
        """Count the cables of the pair that would work if both servers had power."""
        link = self._neighbours[one].get(other)
        if link is None or self.servers[one].cable_cuts != self.servers[other].cable_cuts:
            return 0
        return len(CABLES) - len({cable for _, cable in link["down"]})

    def working_cables(self, one: str, other: str) -> int:
        """A cable works if both ends have power, and neither knows it to be down."""
        powered = self.servers[one].powered and self.servers[other].powered
        return self.uncut_cables(one, other) if powered else 0

    def linked(self, name: str) -> list[Server]:
        """List the servers that this one reaches over a working cable."""
        peers = (self.servers[p] for p in self._neighbours[name] if self.working_cables(name, p))
        return sorted(peers, key=lambda peer: peer.slot)

    def ports_up(self, name: str) -> frozenset[Port]:
        """Return the ports that this server takes to be up, rightly or not."""
        return frozenset(self._ports_up(self.servers[name]))

    def urma_usable(self, name: str) -> dict[str, bool]:
        """As in UBS Engine, no device is usable while all of the node's ports are down."""
        server = self.servers[name]
        cut_off = bool(self._neighbours[name]) and not any(self._ports_up(server))
        return {device: not (state.faulty or cut_off) for device, state in server.urma.items()}

    def _ports_up(self, server: Server) -> Iterator[Port]:
        for name, link in self._neighbours[server.name].items():
            peer = self.servers[name]
            if server.powered and peer.powered and peer.cable_cuts == server.cable_cuts:
                for cable in CABLES:
                    if (server.name, cable) not in link["down"]:
                        yield peer.slot, cable

    def _mesh(self, domain: Domain) -> list[Server]:
        return self.members(domain) if domain.meshed else []

    def _with_peers(self, names: Collection[str]) -> list[Server]:
        """List these servers, and those that are cabled to them."""
        near = dict.fromkeys(n for name in names for n in (name, *self._neighbours[name]))
        return [self.servers[name] for name in near]

    def _check_room(self, domain: Domain) -> None:
        if domain.full:
            raise FabricError(
                f"the limit is {LARGEST_MESH} nodes in a full mesh, and {LARGEST_CLOS} in a"
                " SuperPod with `clos: true` or `ai: true`"
            )

    def _check_peers(self, one: str, other: str) -> None:
        if one == other or self.servers[one].domain is not self.servers[other].domain:
            raise FabricError(f"{one} and {other} are not two nodes of one UB domain")

    def _plug(self, server: Server) -> None:
        domain = server.domain
        self.graph.add_node(server.name)
        vars(self).pop("_neighbours", None)
        if domain.meshed:
            pairs = ((server.name, peer) for peer in domain.slots.values())
            self.graph.add_edges_from(pairs, down=frozenset())
        server.slot = next(slot for slot in itertools.count(1) if slot not in domain.slots)
        domain.slots[server.slot] = server.name

    def _unplug(self, server: Server) -> None:
        domain = server.domain
        self.graph.remove_node(server.name)
        vars(self).pop("_neighbours", None)
        del domain.slots[server.slot]
        server.network_cuts = server.cable_cuts = frozenset()
        server.borrows.clear()
        for peer in self.members(domain):
            peer.borrows = {n: b for n, b in peer.borrows.items() if b.lender != server.name}
        domain.regions = {n: r for n, r in domain.regions.items() if r.provider != server.name}
        for region in domain.regions.values():
            region.importers = [name for name in region.importers if name != server.name]
