"""Which of a Job's pods a fault has hit, and which of them maintenance has stranded."""

from collections import Counter
from collections.abc import Iterable

from superpod.api.mindcluster import HOT_SWITCH, SUB_HEALTH_LABEL, SUB_HEALTHY
from superpod.api.pod import Pod
from superpod.api.volcano import Job
from superpod.elastic.jobs.marks import belongs
from superpod.elastic.jobs.policy import Policy
from superpod.elastic.jobs.tasks import trains
from superpod.elastic.plan.snapshot import Pool, Snapshot
from superpod.scheduling.gang import Gang
from superpod.scheduling.npus import chips_lost, installed, sub_health_of
from superpod.scheduling.requests import requests_of
from superpod.scheduling.shape import OUTAGE_TAINTS
from superpod.topology.fabric.meshes import heaviest_linked


def pod_faults(snapshot: Snapshot, key: str, policy: Policy) -> dict[str, str]:
    """Describe the fault that has hit each pod of the Job with that key, by the pod's name."""
    placements, found = snapshot.placements.get(key, {}), {}
    own = Counter(placement.node for placement in placements.values())
    for name, (node, held) in placements.items():
        state = snapshot.pool.states.get(node)
        if state is None:
            if node in snapshot.gone:
                found[name] = f"{node} is gone"
        elif state.fault and not state.cut:
            found[name] = f"{node}: {state.fault}"
        elif policy.resource and (failed := state.failed_chips(networked=policy.size.replicas > 1)):
            spare = _spare_chips(snapshot, node, policy, own[node])
            if lost := chips_lost(held, failed, spare):
                how = "failed" if state.broken & lost else "lost the network"
                found[name] = f"{node}: NPU {', '.join(sorted(lost)[:16])} {how}"
        if name not in found and state and state.sub_healthy and policy.minds_sub_health:
            spare = _spare_chips(snapshot, node, policy, own[node])
            if what := sub_health_of(held, state.sub_healthy, spare):
                found[name] = f"{node}: {what} {SUB_HEALTHY}"
    return found


def launchers_of(snapshot: Snapshot, job: Job, policy: Policy) -> list[Pod]:
    """Return the Job's pods that have a node and no NPUs, also those that are ending."""
    pods = (pod for pod in snapshot.pods_of.get(job.metadata.key, ()) if pod.spec.node_name)
    return [p for p in pods if belongs(p, job.metadata.uid) and not trains(p.spec, policy.resource)]


def dead_launchers(pool: Pool, launchers: Iterable[Pod]) -> dict[str, str]:
    """Describe the fault of each launcher whose node is down, by the pod's name."""
    found = {}
    for pod in launchers:
        state = pool.states.get(node := pod.spec.node_name)
        if state and state.fault and not pool.nodes[node].ready:
            found[pod.metadata.name] = f"{node}: {state.fault}"
    return found


def awaits_hot_switch(pool: Pool, job: Job, fault: str) -> bool:
    """Tell whether MindCluster may replace the pod with that fault while the others go on."""
    asks = job.metadata.labels.get(SUB_HEALTH_LABEL) == HOT_SWITCH
    return asks and pool.ascend_plugin and fault.endswith(SUB_HEALTHY)


def parted_pods(snapshot: Snapshot, key: str) -> dict[str, str]:
    """Describe the fault of the fabric that parts each pod from others, by the pod's name.

    Of the pods at the two ends of a cut link, those at one end count, as they do in quarantine.
    """
    pool, placements = snapshot.pool, snapshot.placements.get(key, {})
    nodes = {placement.node for placement in placements.values()}
    if len(nodes) < 2:
        return {}
    states = {name: pool.states[name] for name in nodes & pool.states.keys()}
    causes = {name: f"{name}: {state.fault}" for name, state in states.items() if state.cut}
    sound = {name for name, state in states.items() if not state.fault}
    cuts = [cut for cut, lasted in pool.cuts.items() if lasted and sound.issuperset(cut)]
    weights = {name: 1 if pool.nodes[name].fault_taint else len(sound) for name in sound}
    linked = heaviest_linked(weights, cuts)
    causes |= {end: f"no link between {' and '.join(c)}" for c in cuts for end in {*c} - linked}
    return {name: causes[node] for name, (node, _) in placements.items() if node in causes}


def stranded_pods(snapshot: Snapshot, key: str, policy: Policy, gang: Gang) -> dict[str, str]:
    """Say what keeps each pod that has left its node from going back, by the pod's name.

    A gang that still has the pods that it needs goes on, and so has lost nothing.
    """
    bound, found = {pod.metadata.name for pod in gang.bound}, {}
    for name, (place, _) in snapshot.placements.get(key, {}).items() if gang.missing else ():
        if name not in bound and (node := snapshot.pool.nodes.get(place)):
            shape = policy.masters.get(master_task(policy, name), policy.template)
            for obstacle in shape.obstacles(node):
                if obstacle.kind == "cordon":
                    found[name] = f"{place} is cordoned"
                # While the fault's own delay runs, its taint must not cut that short.
                elif obstacle.kind == "quarantine" and not snapshot.pool.states[place].suspect:
                    found.setdefault(name, f"{place} is in quarantine")
                elif obstacle.kind == "taint" and obstacle.key not in OUTAGE_TAINTS:
                    found.setdefault(name, f"{place} has the taint {obstacle.key}")
    return found


def master_task(policy: Policy, pod: str) -> str:
    """Name the task of the pod with that name, or return the empty string if it is a worker."""
    return next((task for task in policy.masters if pod.endswith(f"-{task}-0")), "")


def _spare_chips(snapshot: Snapshot, node: str, policy: Policy, own_pods: int) -> int:
    """Count the node's chips that no pod needs. The Job's pods count even if they were evicted."""
    used = sum(requests_of(pod.spec)[policy.resource] for pod in snapshot.pods_on.get(node, ()))
    total = installed(snapshot.pool.nodes[node], policy.resource)
    return total - max(used // 1000, own_pods * policy.size.npus)
