"""Decodes MatrixMetrics, and keeps a single copy of the lists that many of them repeat.

Every node of a domain lists the same peers. Otherwise time and memory would grow with the square
of the domain's size. Link lists repeat too, from one SuperPod to the next.
"""

import functools
from typing import Any

import msgspec
from msgspec.structs import asdict, astuple, replace

from superpod.api.matrixmetric import (
    DeviceHealth,
    ManagedFields,
    MatrixMetric,
    OwnLink,
    Peer,
    Report,
    ReportMeta,
    Topology,
    UrmaHealth,
)
from superpod.api.meta import Model

_NULL = msgspec.Raw(b"null")
# Enough for the domains of the largest cluster. Longer texts get fewer places.
_SHORT, _SHORT_PLACES, _LONG_PLACES = 2048, 2048, 128


class _Topology(Topology, frozen=True):
    peers: msgspec.Raw = _NULL  # type: ignore[assignment]
    links: msgspec.Raw = _NULL  # type: ignore[assignment]


class _Urma(UrmaHealth, frozen=True):
    devices: msgspec.Raw  # type: ignore[assignment]


class _Report(Report, frozen=True):
    topology: _Topology | None = msgspec.field(default=None, name="node_network_topology_info")
    urma: _Urma | None = msgspec.field(default=None, name="node_urma_device_info")


class _MatrixMetric(Model, frozen=True):
    metadata: ReportMeta
    spec: _Report = _Report()


class _BriefMeta(Model, frozen=True):
    name: str
    resource_version: str = ""
    managed_fields: tuple[ManagedFields, ...] = ()


class _BriefMetric(Model, frozen=True):
    metadata: _BriefMeta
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
_decode_brief = msgspec.json.Decoder(_BriefMetric).decode
_peers, _links = _Shared(frozenset[Peer] | None), _Shared(tuple[OwnLink, ...] | None)
_devices = _Shared(tuple[DeviceHealth, ...])
_NO_METADATA = ReportMeta("")


def decode_report(raw: bytes | msgspec.Raw) -> MatrixMetric:
    """Decode a report, to the same value as a plain decoding gives."""
    metric = _decode(raw)
    return MatrixMetric(metric.metadata, _report(metric.spec))


def decode_brief_report(raw: bytes | msgspec.Raw) -> MatrixMetric:
    """Decode a report for a reader, who needs only its name, version and time of the metadata."""
    metric = _decode_brief(raw)
    meta = replace(_NO_METADATA, **asdict(metric.metadata))
    return MatrixMetric(meta, _report(metric.spec))


def _report(spec: _Report) -> Report:
    topology = urma = None
    if read := spec.topology:
        fields = asdict(read)
        fields["peers"], fields["links"] = _peers(read.peers), _links(read.links)
        topology = Topology(**fields)
    if spec.urma:
        urma = UrmaHealth(spec.urma.read_at, _devices(spec.urma.devices))
    return Report(topology, spec.memory, urma, *astuple(spec)[3:])
