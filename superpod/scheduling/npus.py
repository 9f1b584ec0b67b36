"""What faulty NPUs take from a node's room, and from the pods that run on it."""

from superpod.api.mindcluster import WHOLE_NODE, chips
from superpod.api.npu_node import NpuNode
from superpod.api.pod import Pod
from superpod.scheduling.requests import amounts


def chips_of(pod: Pod) -> frozenset[str]:
    """Return the pod's chips. There are none where the device plugin has not named them."""
    return chips(pod.metadata.annotations.get("huawei.com/AscendReal", ""))


def installed(node: NpuNode, resource: str) -> int:
    """Count the node's chips, whether they are sound or not."""
    status = node.status
    return max(amounts(status.allocatable)[resource], amounts(status.capacity)[resource]) // 1000


def overstated(node: NpuNode, resource: str, lost: int) -> int:
    """Return by how many thousandths `allocatable` exceeds the sound chips. It may be negative.

    The kubelet takes some of the `lost` chips out of `allocatable`, and none may count twice.
    """
    return amounts(node.status.allocatable)[resource] - (installed(node, resource) - lost) * 1000


def chips_lost(held: frozenset[str], failed: frozenset[str], spare: int) -> frozenset[str]:
    """Return the failed chips that a pod holds.

    A pod whose chips are not named is surely hit only if more have failed than no pod needs.
    """
    return failed if not held and len(failed) > spare else failed & held


def sub_health_of(held: frozenset[str], parts: frozenset[str], spare: int) -> str:
    """Name those of a node's sub-healthy parts that a pod uses, or return the empty string."""
    if WHOLE_NODE in parts:
        return "its UB switch"
    lost = chips_lost(held, parts, spare)
    return f"NPU {', '.join(sorted(lost)[:16])}" if lost else ""
