"""Lease, for leader election."""

from superpod.api.meta import Model, ObjectMeta


class LeaseSpec(Model, frozen=True):
    holder_identity: str = ""
    lease_duration_seconds: int | None = None
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class Lease(Model, frozen=True):
    metadata: ObjectMeta
    spec: LeaseSpec = LeaseSpec()
