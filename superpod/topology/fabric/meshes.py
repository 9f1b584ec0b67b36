"""Finds the members of a faulty fabric that can still all reach each other."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from superpod.api.matrixmetric import all_faulty
from superpod.api.superpod import LINK_MISSING, URMA_FAULT, FaultStatus
from superpod.topology.fabric.model import Fabric, Fault

F = TypeVar("F", bound=Fault | FaultStatus)

# With cut links among many dozens of nodes, the search ends here with the best set that it has.
_MOST_BRANCHES = 5000


def faults_touching(nodes: Collection[str], faults: Iterable[F]) -> list[F]:
    """Select the faults that can break the traffic among these nodes."""
    return [
        fault
        for fault in faults
        if fault.reason in (LINK_MISSING, URMA_FAULT) and all(n in nodes for n in fault.nodes)
    ]


def disables_node(fabric: Fabric, fault: Fault | FaultStatus) -> bool:
    """Tell whether this open fault leaves one node with no way to reach any other.

    The node's last list of devices counts however old it is, because silence is no repair.
    """
    if len(fault.nodes) != 1 or fault.nodes[0] not in fabric.servers:
        return False
    if fault.reason != URMA_FAULT:
        return fault.reason == LINK_MISSING
    report = fabric.servers[fault.nodes[0]].report
    return bool(report and report.urma and all_faulty(report.urma.devices))


def is_cut_link(fault: Fault | FaultStatus) -> bool:
    return fault.reason == LINK_MISSING and len(fault.nodes) == 2


def largest_mesh(
    fabric: Fabric, faults: Iterable[Fault | FaultStatus], weights: Mapping[str, int]
) -> set[str]:
    """Return the heaviest set of members that can all reach each other, in spite of these faults.

    A member without a weight is left out. One whose UB domain is unknown counts for any domain.
    """
    faults = list(faults)
    disabled = {fault.nodes[0] for fault in faults if disables_node(fabric, fault)}
    cuts = [fault.nodes for fault in faults if is_cut_link(fault)]
    usable = {name for name in fabric.servers if weights.get(name, 0) > 0} - disabled
    anywhere = usable.difference(*fabric.groups)
    meshes = (
        heaviest_linked({name: weights[name] for name in anywhere | (usable & {*group})}, cuts)
        for group in fabric.groups or [[]]
    )
    return max(meshes, key=lambda mesh: sum(weights[name] for name in mesh))


def heaviest_linked(weights: Mapping[str, int], cuts: Iterable[Sequence[str]]) -> set[str]:
    """Return the heaviest set of these nodes that does not hold both ends of any cut link."""
    apart: dict[str, set[str]] = {}
    for one, other in cuts:
        if one in weights and other in weights:
            apart.setdefault(one, set()).add(other)
            apart.setdefault(other, set()).add(one)
    best, best_weight = frozenset[str](), -1
    stack = [(frozenset[str](), frozenset(apart))]
    branches = _MOST_BRANCHES
    while stack and (branches > 0 or best_weight < 0):
        kept, undecided = stack.pop()
        branches -= 1
        # A node whose cut links all lead to nodes that are left out can always stay.
        cut = {name: n for name in sorted(undecided) if (n := len(apart[name] & undecided))}
        kept, undecided = kept | (undecided - cut.keys()), frozenset(cut)
        weight = sum(weights[name] for name in kept)
        if not undecided and weight > best_weight:
            best, best_weight = kept, weight
        elif undecided and weight + _upper_bound(undecided, apart, weights) > best_weight:
            worst = max(cut, key=lambda name: (cut[name], -weights[name], name))
            stack.append((kept | {worst}, undecided - apart[worst] - {worst}))
            stack.append((kept, undecided - {worst}))
    return (weights.keys() - apart.keys()) | best


def _upper_bound(
    nodes: frozenset[str], apart: Mapping[str, set[str]], weights: Mapping[str, int]
) -> int:
    """Pair off nodes across cut links. At most the heavier one of each pair can stay."""
    left, total = set(nodes), 0
    for name in sorted(nodes, key=lambda name: (-weights[name], name)):
        if name in left:
            total += weights[name]
            left -= {name, min(apart[name] & left, default=name)}
    return total
