"""Chooses the nodes that a replacement must keep off, because a scheduler may not see why."""

from superpod.elastic.jobs.policy import Policy
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.plan.snapshot import Pool
from superpod.scheduling.capacity import Slots, reopened
from superpod.scheduling.npus import installed
from superpod.scheduling.requests import amounts
from superpod.topology.fabric.meshes import heaviest_linked


def nodes_to_avoid(pool: Pool, policy: Policy, size: Size, slots: Slots) -> list[str]:
    """Name the unfit nodes that seem to have room, and one end of each cut link.

    None is among the `slots`, where its pods are meant to go. The taint of quarantine does the
    same job, so a node that has it is named only if the pods tolerate it.
    """
    shape, nodes = policy.shape(size), pool.nodes
    cuts = pool.cuts if size.replicas > 1 else ()
    ends = {name for cut in cuts for name in cut}
    unfit = {name for name in nodes if _hides_a_fault(pool, name, policy.resource, size)}
    unfit = {name for name in unfit if shape.may_use(reopened(nodes[name]))}
    quarantined = {
        name
        for name in unfit | ends
        if any(obstacle.kind == "quarantine" for obstacle in shape.obstacles(nodes[name]))
    }
    ends -= unfit | quarantined
    linked = heaviest_linked({name: len(ends) if name in slots else 1 for name in ends}, cuts)
    return sorted((unfit | (ends - linked)) - quarantined - slots.keys())


def _hides_a_fault(pool: Pool, name: str, resource: str, size: Size) -> bool:
    """Tell whether the node is unfit for such a pod, although its `allocatable` is enough."""
    state, node = pool.states[name], pool.nodes[name]
    if not (state.impaired or state.suspect):
        return False
    lost = state.failed_chips(networked=size.replicas > 1) | state.withheld
    too_few = bool(resource) and installed(node, resource) - len(lost) < size.npus
    offered = amounts(node.status.allocatable)[resource] >= size.npus * 1000
    return offered and bool(state.fault or state.barred or state.suspect or too_few)
