"""Keeps a large SuperPod within the size that etcd stores as one object."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from superpod.api.superpod import SuperPod, SuperPodSpec, SuperPodStatus

LIMIT = "a SuperPod holds 5,000 nodes with names of up to 63 characters"
# etcd takes 1.5 MiB by default. The rest is for the API server's own fields, and for conditions.
_ROOM = 1536 * 1024 - 24 * 1024
# Memory figures change all the time. Counting them at their longest keeps the status stable.
_LONGEST_MEMORY = len('"memory":{"total":"1234567890123","used":"1234567890123"},')


def fit_status(status: SuperPodStatus, *beside: SuperPod) -> SuperPodStatus:
    """Return the most detailed form of the status that fits into each of these objects."""
    room = _ROOM - max(_size(s.metadata.annotations) + _spec_size(s.spec) for s in beside)
    for form in _forms(status):
        if _status_size(form) <= room:
            return form
    # Tainted nodes and the oldest open faults come first, so the same stay from write to write.
    room -= _status_size(replace(form, faults=(), quarantine=()))
    records = sorted(form.quarantine, key=lambda record: (not record.out, record.node))
    records = [record for record in records if (room := room - _size(record) - 1) >= 0]
    faults = [fault for fault in form.faults if (room := room - _size(fault) - 1) >= 0]
    records.sort(key=lambda record: record.node)
    return replace(form, faults=tuple(faults), quarantine=tuple(records))


def _forms(status: SuperPodStatus) -> Iterator[SuperPodStatus]:
    """Yield ever shorter forms. They drop details that each member's MatrixMetric has too."""
    yield status
    members = tuple(replace(member, host_name=None) for member in status.members)
    yield replace(status, members=members)
    members = tuple(m if m.seen_with_peers else replace(m, slot_id=None) for m in members)
    yield replace(status, members=members)


def _status_size(status: SuperPodStatus) -> int:
    return _size(replace(status, conditions=()))


def _spec_size(spec: SuperPodSpec | None) -> int:
    nodes = [node for group in (spec.groups if spec else ()) for node in group.nodes]
    return sum(
        len(f'{{"name":"{node.name}","ip":"{node.ip}"}},') + bool(node.memory) * _LONGEST_MEMORY
        for node in nodes
    )


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))
