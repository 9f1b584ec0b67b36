"""Which of a Job's pods a fault has hit."""

from collections import Counter

from superpod.elastic.jobs.policy import Policy
from superpod.elastic.plan.snapshot import Snapshot
from superpod.scheduling.npus import chips_lost, installed
from superpod.scheduling.requests import requests_of


def pod_faults(snapshot: Snapshot, key: str, policy: Policy) -> dict[str, str]:
    """Describe the fault that has hit each pod of the Job with that key, by the pod's name."""
    placements, found = snapshot.placements.get(key, {}), {}
    own = Counter(placement.node for placement in placements.values())
    for name, (node, held) in placements.items():
        state = snapshot.pool.states.get(node)
        if state is None:
            if node in snapshot.gone:
                found[name] = f"{node} is gone"
        elif state.fault:
            found[name] = f"{node}: {state.fault}"
        elif policy.resource and (failed := state.failed_chips(networked=policy.size.replicas > 1)):
            spare = _spare_chips(snapshot, node, policy, own[node])
            if lost := chips_lost(held, failed, spare):
                how = "failed" if state.broken & lost else "lost the network"
                found[name] = f"{node}: NPU {', '.join(sorted(lost)[:16])} {how}"
    return found


def _spare_chips(snapshot: Snapshot, node: str, policy: Policy, own_pods: int) -> int:
    """Count the node's chips that no pod needs. The Job's pods count even if they were evicted."""
    used = sum(requests_of(pod.spec)[policy.resource] for pod in snapshot.pods_on.get(node, ()))
    total = installed(snapshot.pool.nodes[node], policy.resource)
    return total - max(used // 1000, own_pods * policy.size.npus)
