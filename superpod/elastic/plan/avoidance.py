"""Chooses the nodes that a replacement must keep off, because a scheduler may not see why."""

from superpod.elastic.jobs.policy import Policy
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.plan.snapshot import Pool
from superpod.scheduling.capacity import Slots, reopened
from superpod.scheduling.npus import installed, overstated
from superpod.scheduling.requests import amounts
from superpod.topology.fabric.meshes import heaviest_linked


def nodes_to_avoid(pool: Pool, policy: Policy, size: Size, slots: Slots) -> list[str]:
    """Name the unfit nodes that seem to have room, and one end of each cut link.

    None is among the `slots`, where its pods are meant to go. The taint of quarantine does the
    same job, so a node that has it is named only if the pods tolerate it.
    """
    shapes, nodes = [policy.shape(size), *policy.masters.values()], pool.nodes
    cuts = pool.cuts if size.replicas > 1 else ()
    ends = {name for cut in cuts for name in cut}
    unfit = {name for name in nodes if _hides_a_fault(pool, name, policy, size)}
    unfit = {name for name in unfit if any(s.may_use(reopened(nodes[name])) for s in shapes)}
    quarantined = {
        name
        for name in unfit | ends
        if all(any(o.kind == "quarantine" for o in s.obstacles(nodes[name])) for s in shapes)
    }
    ends -= unfit | quarantined
    linked = heaviest_linked({name: len(ends) if name in slots else 1 for name in ends}, cuts)
    return sorted((unfit | (ends - linked)) - quarantined - slots.keys())


def is_unfit_for(pool: Pool, name: str, policy: Policy, size: Size, *, growing: bool) -> bool:
    """Tell whether this Job must keep off the whole node, although it has sound chips.

    Plain Volcano only counts chips, so there a pod could get any that is still `allocatable`.
    """
    state = pool.states[name]
    if policy.minds_sub_health and (state.sub_healthy or (growing and state.newly_sub_healthy)):
        return True
    failed = state.failed_chips(networked=size.replicas > 1 or policy.has_peers)
    return _may_be_given(pool, name, policy.resource, failed)


def _may_be_given(pool: Pool, name: str, resource: str, chips: frozenset[str]) -> bool:
    if pool.ascend_plugin or not (resource and chips):
        return False
    return overstated(pool.nodes[name], resource, len(chips)) > 0


def _hides_a_fault(pool: Pool, name: str, policy: Policy, size: Size) -> bool:
    """Tell whether the node is unfit for such a pod, although its `allocatable` is enough."""
    state, node, resource = pool.states[name], pool.nodes[name], policy.resource
    shunned = policy.minds_sub_health and (state.sub_healthy or state.newly_sub_healthy)
    if not (state.impaired or state.suspect or shunned):
        return False
    lost = state.failed_chips(networked=size.replicas > 1) | state.withheld
    too_few = bool(resource) and installed(node, resource) - len(lost) < size.npus
    closed = state.fault or state.barred or state.suspect or shunned or too_few
    offered = amounts(node.status.allocatable)[resource] >= size.npus * 1000
    return offered and bool(closed or _may_be_given(pool, name, resource, lost))
