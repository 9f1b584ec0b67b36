"""The settings of elastic training. Durations are seconds."""

from dataclasses import dataclass

LEASE = "superpod-elastic"
DRY_RUN_LEASE = "superpod-elastic-dry-run"
"""So that a dry run neither waits for the controller that acts, nor keeps it waiting."""


@dataclass(frozen=True, kw_only=True)
class ElasticSettings:
    not_ready_delay: float = 60.0
    recovery_delay: float = 150.0
    scale_out_delay: float = 300.0
    npu_resources: tuple[str, ...] = (
        "huawei.com/Ascend910",
        "huawei.com/npu",
        "huawei.com/Ascend310",
        "huawei.com/Ascend310P",
    )
    volcano_namespace: str = "volcano-system"
    dry_run: bool = False
    debounce: float = 5.0
    resync: float = 300.0
    stale_after: float = 900.0
    watch_timeout: float = 60.0
    leader_elect: bool = True
    namespace: str = "kube-system"
    identity: str = "elastic"
