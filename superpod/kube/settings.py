"""The settings that every controller has. Durations are seconds."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ManagerSettings:
    watch_timeout: float = 60.0
    leader_elect: bool = True
    namespace: str = "kube-system"
    """The namespace of the Lease."""
    identity: str = "controller"
    """The name of this replica, in the Lease and in Events."""
