"""The controller's settings. Durations are seconds."""

from dataclasses import dataclass

from superpod.api.config import QuarantineChoice, TierLabel
from superpod.api.names import SCHEDULER_CONFIG
from superpod.kube.settings import ManagerSettings
from superpod.runtime.settings import Limit

_A_QUARTER = Limit(25, percent=True)


@dataclass(frozen=True, kw_only=True)
class ControllerSettings(ManagerSettings):
    hypernode_enabled: bool | None = None
    """None follows the choice that is stored in the cluster."""
    quarantine: QuarantineChoice | None = None
    """None follows the stored choice too, and is `auto` without one."""
    tier_labels: tuple[TierLabel, ...] | None = None
    """The nearest tier comes first. None follows the stored choice, and () removes the tiers."""
    quarantine_delay: float = 30.0
    release_delay: float = 120.0
    quarantine_max: Limit = _A_QUARTER
    scheduler_config: str = SCHEDULER_CONFIG
    debounce: float = 5.0
    resync: float = 300.0
    stale_after: float = 900.0
    memory_interval: float = 30.0
    capacity_metrics: bool = False
