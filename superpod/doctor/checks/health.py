"""Reports the faults of NPUs, and the running gangs that any fault touches."""

from collections.abc import Iterator

from superpod.api.npu_node import DEVICE_INFO_PREFIX, NODE_INFO_PREFIX
from superpod.doctor.checks.advice import cordons
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding
from superpod.doctor.npus import npu_health
from superpod.doctor.touched import touched
from superpod.output.wording import listing
from superpod.scheduling.advice import all_pods


def npus(cluster: Cluster) -> Iterator[Finding]:
    for health in npu_health(cluster):
        name, subject = health.node, f"Node/{health.node}"
        if health.problems:
            fix = "look at it with `npu-smi info` on that node, and repair it"
            # The kubelet itself withholds a failed chip, but knows nothing of these faults.
            if (health.node_fault or health.without_network) and cluster.takes_pods(name):
                fix += f"; until then, cordon {name}"
            yield finding("npu-fault", subject, "; ".join(health.problems), fix)
        if health.unknown:
            yield finding(
                "npu-health-unknown",
                subject,
                f"MindCluster's data about it cannot be believed: {health.unknown}",
                "see whether ClusterD runs: kubectl get pods -n mindx-dl -l app=clusterd"
                if "cluster-info-" in health.unknown
                else f"see who writes the ConfigMaps {NODE_INFO_PREFIX}{name} and"
                f" {DEVICE_INFO_PREFIX}{name}",
            )
    cluster.require_npus()


def gangs(cluster: Cluster) -> Iterator[Finding]:
    for gang, faults in touched(cluster):
        parts = gang.sub_groups_on({node for fault in faults for node in fault.nodes})
        fix = f"restart {all_pods(parts)}, or let it run until the repair if it can"
        if first := cordons(cluster, faults):
            fix = f"{first}, so that it does not land there again; then {fix}"
        message = f"it runs on a fault: {listing([fault.message for fault in faults], '; ')}"
        yield finding("gang-on-fault", gang.subject, message, fix)
