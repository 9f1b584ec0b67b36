"""Lease, for leader election."""

from datetime import UTC, datetime

from superpod.api.meta import Model, ObjectMeta, WorkloadMeta


def micro_time(seconds: float) -> str:
    """A Unix time as a Lease needs it: the API server refuses one without microseconds."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class LeaseSpec(Model, frozen=True):
    holder_identity: str = ""
    lease_duration_seconds: int | None = None
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class Lease(Model, frozen=True):
    metadata: ObjectMeta
    spec: LeaseSpec = LeaseSpec()


class NamespacedLease(Model, frozen=True):
    """Holds a Lease with its namespace, for a list across namespaces."""

    metadata: WorkloadMeta
    spec: LeaseSpec = LeaseSpec()
