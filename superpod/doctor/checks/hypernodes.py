"""Checks that Volcano can rely on the tree of HyperNodes."""

from collections.abc import Iterator

from superpod.api.hypernode import HyperNode
from superpod.api.superpod import HYPERNODE_READY, TIERS_CONSISTENT
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding
from superpod.output.wording import listing
from superpod.scheduling.constraint import SELECTOR_ERRORS, HyperNodeTree
from superpod.scheduling.problems import Severity
from superpod.scheduling.trees import tree_problems
from superpod.topology.index import Index
from superpod.topology.ownership import holds_nodes, is_ours

_FIXES = {
    "CRDMissing": "install Volcano 1.12 or later, or set HYPERNODE_ENABLED=false",
    "NameClash": "rename or delete the other HyperNode",
    "ForeignParent": "take it out of the members of the other HyperNode, or leave the higher tiers"
    " to that one with --tier-labels=none",
}


def tiers(cluster: Cluster) -> Iterator[Finding]:
    for name, superpod in cluster.superpods.items.items():
        found = superpod.status.condition(TIERS_CONSISTENT)
        if found and found.status == "False":
            yield inconsistent(name, found.reason, found.message)


def inconsistent(superpod: str, reason: str, message: str) -> Finding:
    fix = "give all of its nodes that label, with the same value"
    severity: Severity = "warning" if reason == "LabelMissing" else "error"
    return finding("tiers-inconsistent", f"SuperPod/{superpod}", message, fix, severity)


def tree(cluster: Cluster) -> Iterator[Finding]:
    for name, superpod in cluster.superpods.items.items():
        ready = superpod.status.condition(HYPERNODE_READY)
        if ready and ready.status == "False":
            fix = _FIXES.get(ready.reason, "see that Volcano's admission webhook runs")
            yield finding("hypernode-not-ready", f"SuperPod/{name}", ready.message, fix)
    for name, problem in tree_problems(cluster.hypernode_tree):
        yield finding(problem.code, f"HyperNode/{name}", problem.message, problem.fix)
    yield from _vacant(cluster.hypernode_tree)
    yield from _overlaps(cluster)


def _vacant(tree: HyperNodeTree) -> Iterator[Finding]:
    """A parent of ours lets a vacant child go by itself, so only the others are reported."""
    vacant = {name for name, hypernode in tree.hypernodes.items() if _is_vacant(hypernode)}
    in_use = {h.spec.tier for name, h in tree.hypernodes.items() if h.spec and name not in vacant}
    for name, hypernode in tree.hypernodes.items():
        subject, spec = f"HyperNode/{name}", hypernode.spec
        if not is_ours(hypernode.metadata):
            if kept := [child for child in hypernode.child_names if child in vacant]:
                message = (
                    f"its members {listing(kept)} have no nodes, and stay because it names them"
                )
                fix = "take them out of its members, and the controller deletes them"
                yield finding("hypernode-vacant", subject, message, fix)
        elif name in vacant - tree.parents.keys() and spec and spec.tier not in in_use | {1}:
            yield finding(
                "hypernode-vacant",
                subject,
                f"no SuperPod is in a group of tier {spec.tier}; this one stays so that gangs"
                " which ask for that tier do not run anywhere",
                "give the nodes that tier's label, or take the tier out of --tier-labels",
            )


def _is_vacant(hypernode: HyperNode) -> bool:
    return is_ours(hypernode.metadata) and not (holds_nodes(hypernode) or hypernode.child_names)


def _overlaps(cluster: Cluster) -> Iterator[Finding]:
    nodes, holders = cluster.nodes.items, Index[str]()
    for name in cluster.hypernodes.items:
        try:
            for node in cluster.hypernode_tree.nodes_of(name):
                holders.add(node, name)
        except SELECTOR_ERRORS as error:
            message = f"not checked for overlap: cannot evaluate its selector: {error}"
            yield finding(
                "check-skipped", f"HyperNode/{name}", message, "compare its nodes yourself"
            )
    for node in holders:
        if node in nodes and holders[node][1:]:
            yield finding(
                "hypernode-overlap",
                f"Node/{node}",
                f"it is in the HyperNodes {listing(holders[node])}, so a gang can span SuperPods",
                "keep it in one; turn off Volcano's own discovery for these nodes",
            )
