"""The controller's settings. Durations are seconds."""

from dataclasses import dataclass

from superpod.kube.settings import ManagerSettings


@dataclass(frozen=True, kw_only=True)
class ControllerSettings(ManagerSettings):
    hypernode_enabled: bool | None = None
    """None follows the choice that is stored in the cluster."""
    debounce: float = 5.0
    resync: float = 300.0
    stale_after: float = 900.0
    memory_interval: float = 30.0
    capacity_metrics: bool = False
