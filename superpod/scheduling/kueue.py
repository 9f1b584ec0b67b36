"""Which nodes Kueue counts in a Topology, and whether it keeps off those in quarantine."""

from collections.abc import Iterable, Sequence

from superpod.api.kueue import FlavorSpec
from superpod.api.names import FAULT_TAINT
from superpod.api.node import FullNode, Taint
from superpod.api.superpod import FAULT_REASONS
from superpod.output.wording import counted, listing, natural


def selects(flavor: FlavorSpec, node: FullNode) -> bool:
    labels = node.metadata.labels
    return all(labels.get(key, "") == value for key, value in flavor.node_labels.items())


def counts(levels: Sequence[str], node: FullNode) -> bool:
    return all(level in node.metadata.labels for level in levels)


def missed(levels: Sequence[str], nodes: Iterable[FullNode]) -> dict[str, str]:
    """For each level whose label some of these nodes lack, say which."""
    ordered = sorted(nodes, key=lambda node: natural(node.metadata.name))
    lacking = {
        level: [node.metadata.name for node in ordered if not counts([level], node)]
        for level in levels
    }
    return {
        level: f"leaves out {counted(len(names), 'node')} without the label {level}: "
        + listing(names)
        for level, names in lacking.items()
        if names
    }


def tolerates_quarantine(flavor: FlavorSpec) -> bool:
    taints = [Taint(FAULT_TAINT, reason, "NoSchedule") for reason in FAULT_REASONS]
    return any(toleration.tolerates(t) for toleration in flavor.tolerations for t in taints)
