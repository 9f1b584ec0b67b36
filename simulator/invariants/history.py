"""Records what the controller's inputs have been over time, node by node."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Change, Storage
from simulator.cluster.objects import (
    Tiers,
    is_exempt,
    is_ready,
    label_of,
    linkage_of,
    quarantine_choice_of,
    tiers_of,
)
from simulator.hardware.fabric import CABLES, Fabric, Server
from superpod.api.config import TierLabel
from superpod.runtime.environment import monotonic

T = TypeVar("T")


class Timeline(Generic[T]):
    """Records each change of one value, with its time."""

    def __init__(self, first: T) -> None:
        self._changes = [(-math.inf, first)]

    @property
    def latest(self) -> T:
        return self._changes[-1][1]

    def set(self, value: T) -> None:
        if value != self.latest:
            self._changes.append((monotonic(), value))

    def spans(self) -> Iterator[tuple[float, float, T]]:
        ends = [*(at for at, _ in self._changes[1:]), math.inf]
        return ((at, end, value) for (at, value), end in zip(self._changes, ends, strict=True))

    def between(self, since: float, until: float = math.inf) -> list[T]:
        return [value for start, end, value in self.spans() if start <= until and end >= since]


class ReportSummary(NamedTuple):
    """Holds what a node's report says of its SuperPod id and its slot."""

    exists: bool = False
    answered: bool = False
    """This is set if the agent has heard from UBS Engine."""
    superpod_id: str | None = None
    online: int = 0
    """The report shows this many nodes online, its own included.

    It is 0 without a list of peers.
    """
    place: tuple[str, int] | None = None
    """This is the domain that the server was in when it reported, and the slot that it reported."""


class Flags(Protocol):
    """Gives the controller's flags that it stores as choices."""

    @property
    def hypernode_enabled(self) -> bool | None: ...
    @property
    def quarantine(self) -> str | None: ...
    @property
    def tier_labels(self) -> tuple[TierLabel, ...] | None: ...


class History:
    def __init__(self, storage: Storage, fabric: Fabric) -> None:
        self.labels: dict[str, Timeline[str | None]] = {}
        """A node's label is None while there is no Node, and empty while the Node has no label."""
        self.all_labels: dict[str, Timeline[Json]] = {}
        self.mindcluster: dict[str, Timeline[str | None]] = {}
        self.reports: dict[str, Timeline[ReportSummary]] = {}
        self.ready: dict[str, Timeline[bool]] = {}
        self.exempt: dict[str, Timeline[bool]] = {}
        self.impaired = Timeline(False)
        """This is true while a step makes a daemon or the API server misbehave."""
        self.quarantine_flag = Timeline[str | None](None)
        self.quarantine = Timeline[str | None](None)
        """This is the mode that the flags and the stored choices call for, if they call for any."""
        self._stored_quarantine: str | None = None
        self.linkage_flag = Timeline[bool | None](None)
        self.stored_linkage = Timeline[bool | None](None)
        self.tiers_flag = Timeline[Tiers | None](None)
        self.stored_tiers = Timeline[Tiers | None](None)
        self.recabled = False
        """This is set once any server has been moved, added or removed."""
        self._fabric = fabric
        self._layout: dict[str, str] | None = None
        self._claimants = defaultdict[str | None, set[str]](set)
        """For each id, this has the domains in which a node has reported it."""
        self.was_split = False
        """This is set once any daemons have been parted from the others of their domain."""
        self._cabled = defaultdict[str, set[tuple[int, str]]](set)
        storage.observers.append(self._changed)

    @property
    def linkage(self) -> bool:
        flag = self.linkage_flag.latest
        return bool(self.stored_linkage.latest) if flag is None else flag

    @property
    def tiers(self) -> Tiers:
        flag = self.tiers_flag.latest
        return self.stored_tiers.latest or () if flag is None else flag

    def tier_choices(self, since: float) -> set[Tiers]:
        """Collect the tiers that a controller may have gone by since then."""
        flags, stored = self.tiers_flag.between(since), self.stored_tiers.between(since)
        return {tiers for tiers in (*flags, *stored) if tiers is not None}

    def set_flags(self, flags: Flags) -> None:
        self.linkage_flag.set(flags.hypernode_enabled)
        self.quarantine_flag.set(flags.quarantine)
        tiers = flags.tier_labels
        self.tiers_flag.set(None if tiers is None else tuple((t.name, t.label) for t in tiers))
        self._note_mode()

    def _note_mode(self) -> None:
        choice = self.quarantine_flag.latest or self._stored_quarantine or "auto"
        chosen = self.linkage_flag.latest is not None or self.stored_linkage.latest is not None
        auto = ("on" if self.linkage else "off") if chosen else None
        self.quarantine.set(auto if choice == "auto" else choice)

    def was_unlinked(self, since: float) -> bool:
        """Tell whether somebody has asked for our HyperNodes to be removed."""
        return False in self.linkage_flag.between(since) + self.stored_linkage.between(since)

    def observe(self) -> None:
        """Call this at the start, and after each change of the hardware."""
        servers = self._fabric.servers
        layout = {name: server.domain.name for name, server in servers.items()}
        self.recabled |= self._layout not in (None, layout)
        self._layout = layout
        self.was_split |= any(server.network_cuts for server in servers.values())

    def was_contested(self, superpod_id: str) -> bool:
        """Tell whether a mesh that reports this id may have been given another."""
        domains = self._claimants[superpod_id]
        if len(domains) > 1 or self.was_split or self.recabled:
            return True
        timelines = (*self.labels.values(), *self.mindcluster.values())
        labels = (label for timeline in timelines for label in timeline.between(0.0))
        return bool(self._claimants[None]) or (superpod_id == "0" and "0" in labels)

    def may_go_by_peers(self, reported: str | None) -> bool:
        return reported is None or self.was_contested(reported)

    def has_had_cables(self, name: str) -> bool:
        return bool(self._cabled[name])

    def has_had_all_cables(self, name: str, peer: Server) -> bool:
        """Tell whether the node's present report has once listed every cable to this peer."""
        return (peer.slot, peer.host_name) in self._cabled[name] and not self.recabled

    def _changed(self, change: Change) -> None:
        name = change.name
        if change.plural == "nodes":
            annotations = (change.new or {}).get("metadata", {}).get("annotations", {})
            label = label_of(change.new) if change.new else None
            self.labels.setdefault(name, Timeline(None)).set(label)
            labels = change.new["metadata"].get("labels", {}) if change.new else {}
            self.all_labels.setdefault(name, Timeline({})).set(labels)
            self.mindcluster.setdefault(name, Timeline(None)).set(annotations.get("superPodID"))
            self.reports.setdefault(name, Timeline(ReportSummary()))
            self.ready.setdefault(name, Timeline(False)).set(is_ready(change.new))
            self.exempt.setdefault(name, Timeline(False)).set(
                bool(change.new and is_exempt(change.new))
            )
        elif change.plural == "matrixmetrics":
            self._reported(name, change.new)
        elif change.plural == "superpodconfigs":
            self.stored_linkage.set(linkage_of(change.new))
            self.stored_tiers.set(tiers_of(change.new))
            self._stored_quarantine = quarantine_choice_of(change.new)
            self._note_mode()

    def _reported(self, name: str, metric: Json | None) -> None:
        spec, server = (metric or {}).get("spec", {}), self._fabric.servers.get(name)
        topology = spec.get("node_network_topology_info", {})
        offline = topology.get("offlineSlots", ())
        said = ReportSummary(
            exists=metric is not None,
            answered=bool(topology) or spec.get("mode") == "ai",
            superpod_id=topology.get("superPodId"),
            online=sum(p["slotId"] not in offline for p in topology.get("peers", ())),
            place=(server.domain.name, topology["slotId"]) if server and topology else None,
        )
        self.reports[name].set(said)
        if said.place:
            self._claimants[said.superpod_id].add(said.place[0])
        if metric is None:
            self._cabled[name].clear()
        cables = Counter(link["peerSlotId"] for link in topology.get("links", ()))
        peers = ((peer["slotId"], peer["hostName"]) for peer in topology.get("peers", ()))
        self._cabled[name].update(peer for peer in peers if cables[peer[0]] == len(CABLES))
