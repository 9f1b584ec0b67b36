"""One Node with its report: all that the model knows about one server."""

import functools
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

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
    """The UB domain as one daemon sees it. Daemons that share a master have equal views."""

    peers: frozenset[Peer]
    """Every node that it can name, which may include some that are long gone."""
    online: frozenset[Peer]
    offline_slots: frozenset[int]
    cut_off_slots: frozenset[int]
    checked: bool
    """The agent has asked who is offline. Otherwise `online` is just `peers`."""

    @property
    def alone(self) -> bool:
        return len(self.online) == 1


def view_of(topology: Topology | None) -> View | None:
    """Return None unless the node is online in its own view, as it is not while it starts."""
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
    """A state call that is merely refused does not, because the lists stand in for it."""
    unanswered = failure.call in STATE_CALLS and failure.reason not in REFUSALS
    return unanswered or failure.call in (NODE_LIST, LINK_LIST)


@dataclass(frozen=True, slots=True)
class Server:
    name: str
    host_name: str
    """As the Node gives it, for telling which peer this is while it has no report."""
    ip: str | None = None
    label: str = ""
    mindcluster_id: str | None = None
    report: Report | None = None
    problem: str | None = None
    """Why the report could not be read, if it could not."""
    written: tuple[float, int] = (0.0, 0)
    """The report's time and resource version at the API server, which order the reports."""
    current: bool = False
    """The report is not stale, and the daemon answered its last sample."""
    view: View | None = None
    """The last view that it reported, however long ago."""
    current_view: View | None = None
    """The view, unless the last attempt to read it failed or is stale."""
    exact: bool = False
    """The state calls vouch for the current view. The lists alone can only show bad news."""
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
        view = view_of(report.topology)
        identity = report.topology.identity if report.topology else None
        known = view if current and not any(map(_hides_view, report.failed_reads)) else None
        exact = bool(known and known.checked and not any(map(report.failed, STATE_CALLS)))
        return cls(*facts, report, problem, written, current, view, known, exact, identity)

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
        """Its daemon is not known to be in a mode that hides them."""
        return self.mode not in PEERLESS_MODES

    @property
    def urma_devices(self) -> tuple[DeviceHealth, ...] | None:
        """None without a current list."""
        if not (self.current and self.report and self.report.urma):
            return None
        return None if self.report.failed(URMA_DEVICES) else self.report.urma.devices
