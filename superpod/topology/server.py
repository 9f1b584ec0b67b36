"""Combines a Node and its report into all that the model knows about one server."""

import functools
from collections import Counter
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from superpod.api.matrixmetric import (
    LINK_LIST,
    LOCAL_NODE,
    NODE_LIST,
    PEERLESS_MODES,
    REFUSALS,
    STATE_CALLS,
    URMA_DEVICES,
    DeviceHealth,
    FailedRead,
    MatrixMetric,
    Mode,
    OwnLink,
    Peer,
    Report,
    Topology,
)
from superpod.api.names import same_host
from superpod.api.node import Node


class View(NamedTuple):
    """Describes the UB domain as one daemon sees it.

    Daemons that share a master have the same peers online.
    """

    peers: frozenset[Peer]
    """These are all the nodes that the daemon can name. Some may be long gone."""
    online: frozenset[Peer]
    offline_slots: frozenset[int]
    cut_off_slots: frozenset[int]
    checked: bool
    """This is true if the agent has asked who is offline. Otherwise `online` is just `peers`."""

    @property
    def alone(self) -> bool:
        return len(self.online) == 1


def view_of(topology: Topology | None) -> View | None:
    """Return the view in a reported topology.

    The result is None unless the node is online in its own view, which it is not while it starts.
    """
    if topology is None or topology.peers is None:
        return None
    view = _view(topology.peers, topology.offline_slots, topology.cut_off_slots)
    return view if topology.identity in view.online else None


@functools.lru_cache(maxsize=2048)
def _view(
    peers: frozenset[Peer], offline_slots: tuple[int, ...] | None, cut_off_slots: tuple[int, ...]
) -> View:
    offline = frozenset(offline_slots or ())
    online = frozenset(peer for peer in peers if peer.slot_id not in offline) if offline else peers
    return View(peers, online, offline, frozenset(cut_off_slots), offline_slots is not None)


def count_by_slot(links: tuple[OwnLink, ...] | None) -> Counter[int]:
    """Count one node's cables by the slot at their far end."""
    return Counter([link.peer_slot_id for link in links or ()])


def _hides_view(failure: FailedRead) -> bool:
    """Tell whether this failed call leaves the node's view of its domain unknown.

    A state call that is merely refused does not, because the node list and the link list take its
    place.
    """
    unanswered = failure.call in STATE_CALLS and failure.reason not in REFUSALS
    return unanswered or failure.call in (NODE_LIST, LINK_LIST)


class Server(Struct, frozen=True, gc=False):
    """Holds one Node, its report, and how far that report can be trusted."""

    name: str
    host_name: str
    """This is the Node's own host name, which identifies the server while it has no report."""
    ip: str | None = None
    label: str = ""
    mindcluster_id: str | None = None
    report: Report | None = None
    problem: str | None = None
    """This says why the report is malformed, if it is."""
    written: tuple[float, int] = (0.0, 0)
    """Reports are ordered by these: their time and resource version at the API server."""
    current: bool = False
    """This is true if the report is not stale, and the daemon answered its last sample."""
    view: View | None = None
    """This is the last view that the server reported, however long ago."""
    current_view: View | None = None
    """This is the same view, or None if the last attempt to read it failed or is stale."""
    exact: bool = False
    """This is true if the state calls confirm the view. The lists alone can only show faults."""
    identity: Peer | None = None

    @classmethod
    def of(
        cls, node: Node, metric: MatrixMetric | None, problem: str | None, fresh_since: float
    ) -> Self:
        facts = node.metadata.name, node.host_name, node.ip, node.label, node.mindcluster_id
        if metric is None:
            return cls(*facts)
        report, written_at = metric.spec, metric.written_at or 0.0
        version = metric.metadata.resource_version
        written = written_at, int(version) if version.isdecimal() else 0
        answered = report.read_at is not None and not report.failed(LOCAL_NODE)
        current = answered and written_at > fresh_since
        view, failures = view_of(report.topology), report.failed_reads
        identity = report.topology.identity if report.topology else None
        known = view if current and not (failures and any(map(_hides_view, failures))) else None
        refused = failures and any(map(report.failed, STATE_CALLS))
        exact = bool(known and known.checked and not refused)
        return cls(*facts, report, problem, written, current, view, known, exact, identity)

    def only_renews(self, old: "Server") -> bool:
        """Tell whether it differs from `old` in nothing but its memory figures and its times."""
        ours, theirs = self.report, old.report
        return (
            ours is not None
            and theirs is not None
            and ours.topology_facts == theirs.topology_facts
            and ours.health_facts == theirs.health_facts
            and replace(old, report=ours, written=self.written) == self
        )

    def is_host(self, host_name: str) -> bool:
        """Tell whether its Node's names are those of this host."""
        return same_host(host_name, self.name) or same_host(host_name, self.host_name)

    @property
    def topology(self) -> Topology | None:
        return self.report.topology if self.report else None

    @property
    def reported_id(self) -> str | None:
        return self.topology.super_pod_id if self.topology else None

    @property
    def mode(self) -> Mode | None:
        return self.report.mode if self.report else None

    @property
    def shows_peers(self) -> bool:
        """Tell whether its daemon lists peers. It does unless it is in Clos or AI mode."""
        return self.mode not in PEERLESS_MODES

    @property
    def urma_devices(self) -> tuple[DeviceHealth, ...] | None:
        """Return its URMA devices, or None if it has no current list of them."""
        if not (self.current and self.report and self.report.urma):
            return None
        return None if self.report.failed(URMA_DEVICES) else self.report.urma.devices
