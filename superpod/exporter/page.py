"""Turns what a scrape has read into gauges.

A category that failed has no series, because a zero would claim that there is nothing.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from superpod.api.matrixmetric import Peer
from superpod.exporter.reader import DomainReads, Outcome, Reading
from superpod.exporter.rendering import Gauge, Series, label_value
from superpod.output.text import one_line
from superpod.topology.fabric.links import OwnLinks
from superpod.topology.server import view_of
from superpod.ubse import NumaBorrow
from superpod.ubse.domain import DomainReading

UNKNOWN = "unknown"
_Sizes = dict[tuple[str, ...], int]
_COMMON = ("superpod_name", "node", "slot_id")


def lender_of(borrow: NumaBorrow) -> Peer:
    return Peer(borrow.export_node.slot_id, borrow.export_node.host_name)


def _labels(*values: str | int) -> tuple[str, ...]:
    """Escape label values before they become keys, since two of them may then be equal."""
    return tuple([label_value(one_line(v)) if isinstance(v, str) else str(v) for v in values])


@dataclass(frozen=True)
class Page:
    """Holds all that one scrape has read, and yields its gauges."""

    reading: Reading
    domain_reads: DomainReads
    node: str
    label: str
    lender_names: Mapping[Peer, str]
    peers: Sequence[Peer]
    """These are the peers that are online, and the offline ones that are members."""

    def gauges(self) -> Iterator[Gauge]:
        reading = self.reading
        outcomes: dict[str, Outcome[Any]] = {
            "topology": reading.topology,
            "numa_borrow": reading.borrows,
            "shm": reading.shared,
            "urma": reading.urma,
            "numa_stats": self.domain_reads.numa,
            "links": self.domain_reads.domain,
        }
        succeeded = {name: outcome.value is not None for name, outcome in outcomes.items()}
        succeeded["topology"] |= reading.ai_mode
        yield Gauge(
            "ubs_exporter_up",
            "1 if UBS Engine answered a call in this scrape, else 0.",
            (),
            {(): any(succeeded.values())},
        )
        if succeeded["topology"]:
            yield self._gauge("ubs_superpod_info", "This node's SuperPod. Always 1.", (), {(): 1})
        if succeeded["topology"] and (mode := self.domain_reads.mode):
            description = "How UBS Engine runs: mesh, clos or ai. Always 1."
            yield self._gauge("ubs_engine_mode", description, ("mode",), {(mode,): 1})
        if succeeded["numa_borrow"]:
            yield from self._borrows()
        # Without the local slot there is no telling which regions are this node's.
        succeeded["shm"] &= reading.local is not None
        if reading.local and succeeded["shm"]:
            yield from self._shared(reading.local.slot_id)
        if succeeded["urma"]:
            yield from self._urma()
        if succeeded["numa_stats"]:
            yield from self._numa()
        if domain := self.domain_reads.domain.value:
            yield from self._links(domain)
        yield Gauge(
            "ubs_exporter_collector_success",
            "1 if this category was read in this scrape, else 0.",
            ("collector",),
            {(name,): success for name, success in succeeded.items()},
        )
        yield Gauge(
            "ubs_exporter_collector_duration_seconds",
            "How long this scrape waited for the category.",
            ("collector",),
            {(name,): round(outcome.seconds, 6) for name, outcome in outcomes.items()},
        )

    def _borrows(self) -> Iterator[Gauge]:
        borrows = self.reading.borrows_in_use
        sizes: _Sizes = defaultdict(int)
        for borrow in borrows:
            lender = lender_of(borrow)
            name = self.lender_names.get(lender, lender.host_name)
            sizes[_labels(name, lender.slot_id, borrow.numa_id, borrow.name)] += borrow.size
        yield self._gauge(
            "ubs_mem_numa_borrow_bytes",
            "Memory that this node has borrowed from export_node as a remote NUMA node.",
            ("export_node", "export_slot_id", "numa_id", "name"),
            sizes,
        )
        yield self._gauge(
            "ubs_mem_numa_borrow_count", "NUMA borrows of this node.", (), {(): len(borrows)}
        )

    def _shared(self, slot_id: int) -> Iterator[Gauge]:
        regions = [
            region
            for region in self.reading.shared.value or ()
            if region.in_use and region.export_node.slot_id == slot_id
        ]
        sizes: _Sizes = defaultdict(int)
        for region in regions:
            sizes[_labels(region.name)] += region.size
        yield self._gauge(
            "ubs_mem_shm_provide_bytes", "Shared memory that this node provides.", ("name",), sizes
        )
        yield self._gauge(
            "ubs_mem_shm_provide_count",
            "Shared-memory regions that this node provides.",
            (),
            {(): len(regions)},
        )

    def _urma(self) -> Iterator[Gauge]:
        devices = self.reading.urma.value or ()
        yield self._gauge(
            "ubs_urma_device_info",
            "A URMA device of this node. Always 1.",
            ("device_name", "hw_res_id"),
            {_labels(device.name, device.hw_res_id): 1 for device in devices},
        )
        # Where two devices share a name, a fault must not be hidden, nor health add up to 2.
        faulty = {_labels(device.name) for device in devices if not device.healthy}
        yield self._gauge(
            "ubs_urma_device_healthy",
            "1 if the URMA device is healthy, 0 if it is faulty.",
            ("device_name",),
            {key: key not in faulty for key in (_labels(device.name) for device in devices)},
        )

    def _numa(self) -> Iterator[Gauge]:
        stats = self.domain_reads.numa.value or ()
        keyed = [(_labels(stat.numa_id, stat.socket_id), stat) for stat in stats]
        for name, field, description in (
            ("total", "mem_total", "Memory of a NUMA node that has CPUs."),
            ("free", "mem_free", "Its free memory. Page cache and huge pages count as used."),
            ("lent", "mem_lend", "Its memory that other nodes have borrowed."),
        ):
            # In a Clos network the daemon goes on giving the free memory that it saw at its start.
            if name == "free" and self.domain_reads.mode != "mesh":
                continue
            sizes: _Sizes = defaultdict(int)
            for key, stat in keyed:
                sizes[key] += getattr(stat, field)
            yield self._gauge(
                f"ubs_mem_numa_{name}_bytes", description, ("numa_id", "socket_id"), sizes
            )

    def _links(self, domain: DomainReading) -> Iterator[Gauge]:
        if (view := view_of(domain.topology)) is None:
            return
        links, labels = (
            OwnLinks(domain.topology, view, exact=domain.exact),
            ("peer_slot_id", "peer_host"),
        )
        peers = {_labels(p.slot_id, p.host_name): p for p in self.peers}
        del peers[_labels(domain.topology.slot_id, domain.topology.host_name)]
        counts: Series = {
            key: count for key, p in peers.items() if (count := links.cables(p.slot_id)) is not None
        }
        yield self._gauge(
            "ubs_peer_online",
            "1 if this node's UBS Engine is in contact with the peer's, else 0.",
            labels,
            {
                key: p in view.online
                for key, p in peers.items()
                if links.exact or p not in view.online
            },
        )
        yield self._gauge(
            "ubs_link_up",
            "1 if a working cable joins this node and the peer, else 0.",
            labels,
            {peer: count > 0 for peer, count in counts.items()},
        )
        yield self._gauge("ubs_link_cables", "Working cables to the peer.", labels, counts)

    def _gauge(self, name: str, description: str, labels: tuple[str, ...], series: Series) -> Gauge:
        ordered = dict(sorted(series.items())) if len(series) > 1 else series
        return Gauge(name, description, _COMMON + labels, ordered, self._common)

    @cached_property
    def _common(self) -> tuple[str, ...]:
        local = self.reading.local
        return _labels(self.label or UNKNOWN, self.node, local.slot_id if local else UNKNOWN)
