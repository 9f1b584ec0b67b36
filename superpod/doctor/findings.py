"""The findings of `superpod doctor`: their codes, severities and order."""

from collections.abc import Iterable

import msgspec

from superpod.scheduling.gang import Gang
from superpod.scheduling.problems import Problem, Severity

PENDING_AFTER = 30.0
"""The seconds after which a gang that has room and still waits is a finding."""

# Whatever makes placement wrong, or a hard constraint void, is an error.
CODES: dict[str, Severity] = {
    "crd-missing": "error",
    "crd-foreign": "error",
    "crd-outdated": "warning",
    "membership-will-change": "warning",
    "gang-will-split": "error",
    "controller-missing": "error",
    "objects-outdated": "error",
    "write-refused": "error",
    "node-unassigned": "warning",
    "report-missing": "warning",
    "report-stale": "warning",
    "report-failing": "warning",
    "member-held": "warning",
    "label-disagrees": "error",
    "ids-disagree": "error",
    "domains-merged": "error",
    "mesh-broken": "warning",
    "node-offline": "warning",
    "urma-fault": "warning",
    "link-degraded": "warning",
    "server-missing": "warning",
    "npu-fault": "warning",
    "npu-health-unknown": "warning",
    "node-quarantined": "warning",
    "quarantine-dry-run": "warning",
    "quarantine-held-back": "warning",
    "quarantine-exempt": "warning",
    "taint-missing": "warning",
    "taint-left-behind": "warning",
    "nodes-not-labelled": "warning",
    "tiers-inconsistent": "error",
    "hypernode-not-ready": "error",
    "hypernode-overlap": "error",
    "hypernode-dangling": "error",
    "hypernode-two-parents": "error",
    "hypernode-cycle": "error",
    "hypernode-invalid": "error",
    "hypernode-vacant": "warning",
    "scheduler-missing": "error",
    "scheduler-config-invalid": "error",
    "scheduler-plugin-missing": "error",
    "kueue-ignores-taints": "error",
    "kueue-misses-nodes": "warning",
    "constraint-in-annotations": "error",
    "constraint-no-tier": "error",
    "constraint-tier-too-high": "error",
    "constraint-no-hypernodes": "error",
    "constraint-no-requests": "error",
    "constraint-bypassed": "error",
    "sub-group-void": "error",
    "gang-split": "error",
    "gang-spread": "warning",
    "gang-on-fault": "warning",
    "gang-unplaceable": "warning",
    "gang-waiting": "warning",
    "gang-will-strand": "error",
    "gang-will-stop": "warning",
    "elastic-controller-missing": "warning",
    "elastic-outside-pool": "warning",
    "elastic-not-resizable": "warning",
    "nothing-checked": "error",
    "check-skipped": "warning",
}


class Finding(msgspec.Struct, frozen=True):
    code: str
    severity: Severity
    object: str
    message: str
    fix: str


def finding(
    code: str, subject: str, message: str, fix: str, severity: Severity | None = None
) -> Finding:
    return Finding(code, severity or CODES[code], subject, message, fix)


def findings_of(gang: Gang, problems: Iterable[Problem]) -> list[Finding]:
    return [Finding(p.code, p.severity, gang.subject, p.message, p.fix) for p in problems]


def in_order(findings: list[Finding]) -> list[Finding]:
    """Sort errors first, and then by the order of `CODES`, which has causes before effects."""
    codes = list(CODES)
    return sorted(
        set(findings), key=lambda f: (f.severity, codes.index(f.code), f.object, f.message)
    )
