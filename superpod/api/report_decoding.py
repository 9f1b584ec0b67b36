"""Decodes MatrixMetrics, and keeps a single copy of the lists that many of them repeat.

Every node of a domain lists the same peers. Otherwise time and memory would grow with the square
of the domain's size. Link lists repeat too, from one SuperPod to the next.
"""

import functools
from typing import Any

import msgspec

from superpod.api.matrixmetric import MatrixMetric, OwnLink, Peer, Report, ReportMeta, Topology
from superpod.api.meta import Model

_NULL = msgspec.Raw(b"null")
# Enough for the domains of the largest cluster. Longer texts get fewer places.
_SHORT, _SHORT_PLACES, _LONG_PLACES = 2048, 2048, 128


class _Topology(Topology, frozen=True):
    peers: msgspec.Raw = _NULL  # type: ignore[assignment]
    links: msgspec.Raw = _NULL  # type: ignore[assignment]


class _Report(Report, frozen=True):
    topology: _Topology | None = msgspec.field(default=None, name="node_network_topology_info")


class _MatrixMetric(Model, frozen=True):
    metadata: ReportMeta
    spec: _Report = _Report()


class _Shared:
    def __init__(self, kind: object) -> None:
        decode = msgspec.json.Decoder(kind).decode
        self._short = functools.lru_cache(_SHORT_PLACES)(decode)
        self._long = functools.lru_cache(_LONG_PLACES)(decode)

    def __call__(self, raw: msgspec.Raw) -> Any:
        # A copy, since `raw` is a view that would keep its whole page alive.
        text = bytes(raw)
        return (self._short if len(text) < _SHORT else self._long)(text)


_decode = msgspec.json.Decoder(_MatrixMetric).decode
_peers, _links = _Shared(frozenset[Peer] | None), _Shared(tuple[OwnLink, ...] | None)


def decode_report(raw: bytes | msgspec.Raw) -> MatrixMetric:
    """Decode a report, to the same value as a plain decoding gives."""
    metric = _decode(raw)
    spec, topology = metric.spec, None
    if read := spec.topology:
        fields = msgspec.structs.asdict(read)
        topology = Topology(**fields | {"peers": _peers(read.peers), "links": _links(read.links)})
    report = Report(topology, *msgspec.structs.astuple(spec)[1:])
    return MatrixMetric(metric.metadata, report)
