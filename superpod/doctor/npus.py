"""What MindCluster reports about the nodes' NPUs, in the words and the JSON of the commands."""

from collections.abc import Iterable

from superpod.api.mindcluster import SUB_HEALTHY, WHOLE_NODE
from superpod.doctor.cluster import Cluster
from superpod.doctor.record import Record


class NpuHealth(Record, frozen=True):
    node: str
    super_pod: str | None
    node_fault: str | None
    barred: bool
    """Whether the node is to take no more pods, although those that it has may stay."""
    failed: list[str]
    without_network: list[str]
    withheld: list[str]
    unknown: str | None
    """Why some of the node's data cannot be believed."""
    sub_healthy: list[str]
    switch_sub_healthy: bool

    @property
    def problems(self) -> list[str]:
        lists = {
            "failed": self.failed,
            "without network": self.without_network,
            "closed to new pods": self.withheld,
            "sub-healthy": self.sub_healthy,
        }
        return [
            *filter(None, [self.node_fault]),
            *(["pre-separation closes it to new pods"] if self.barred else []),
            *([f"its UB switch {SUB_HEALTHY}"] if self.switch_sub_healthy else []),
            *(f"NPU {chip_list(chips)} {state}" for state, chips in lists.items() if chips),
        ]


def npu_health(cluster: Cluster) -> list[NpuHealth]:
    """Describe each node for which MindCluster reports trouble, or has written bad data."""
    described = (
        NpuHealth(
            name,
            cluster.stored_places.get(name),
            health.fault or None,
            health.barred,
            _in_order(health.device.broken),
            _in_order(health.device.cut_off - health.device.broken),
            _in_order(health.device.withheld - health.device.broken),
            health.unknown or None,
            _in_order(health.device.sub_healthy - health.device.broken - {WHOLE_NODE}),
            WHOLE_NODE in health.device.sub_healthy,
        )
        for name, health in cluster.npus.items()
    )
    return [found for found in described if found.problems or found.unknown]


def chip_list(chips: Iterable[str]) -> str:
    return ", ".join(_in_order(chips)[:16])


def _in_order(chips: Iterable[str]) -> list[str]:
    return sorted(chips, key=lambda chip: (len(chip), chip))
