"""The settings of elastic training. Durations are seconds."""

from dataclasses import dataclass

from superpod.api.elastic import CONTROLLER, USUAL_POOL
from superpod.api.mindcluster import NPU_RESOURCES
from superpod.api.selector import TypedSelector
from superpod.kube.settings import ManagerSettings

LEASE = CONTROLLER
DRY_RUN_LEASE = "superpod-elastic-dry-run"
"""A dry run has its own Lease, so that it neither waits for the real controller nor blocks it."""


@dataclass(frozen=True, kw_only=True)
class ElasticSettings(ManagerSettings):
    not_ready_delay: float = 60.0
    recovery_delay: float = 150.0
    scale_out_delay: float = 300.0
    npu_resources: tuple[str, ...] = NPU_RESOURCES
    pool_selector: TypedSelector = USUAL_POOL
    volcano_namespace: str = "volcano-system"
    dry_run: bool = False
    debounce: float = 5.0
    resync: float = 300.0
    stale_after: float = 900.0
