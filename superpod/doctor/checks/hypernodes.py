"""Checks that Volcano can rely on the tree of HyperNodes."""

from collections.abc import Iterator

from superpod.api.superpod import HYPERNODE_READY
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding
from superpod.output.wording import listing
from superpod.scheduling.constraint import SELECTOR_ERRORS
from superpod.topology.index import Index
from superpod.topology.ownership import holds_nodes, is_ours

_FIXES = {
    "CRDMissing": "install Volcano 1.12 or later, or set HYPERNODE_ENABLED=false",
    "NameClash": "rename or delete the other HyperNode",
}


def tree(cluster: Cluster) -> Iterator[Finding]:
    for name, superpod in cluster.superpods.items.items():
        ready = superpod.status.condition(HYPERNODE_READY)
        if ready and ready.status == "False":
            fix = _FIXES.get(ready.reason, "see that Volcano's admission webhook runs")
            yield finding("hypernode-not-ready", f"SuperPod/{name}", ready.message, fix)
    cluster.nodes.require()
    hypernodes, holders = cluster.hypernodes.items, Index[str]()
    for name, hypernode in hypernodes.items():
        subject = f"HyperNode/{name}"
        try:
            for node in cluster.hypernode_tree.nodes_of(name):
                holders.add(node, name)
        except SELECTOR_ERRORS as error:
            message = f"not checked for overlap: cannot evaluate its selector: {error}"
            yield finding("check-skipped", subject, message, "compare its nodes yourself")
        children = [hypernodes[child] for child in hypernode.child_names if child in hypernodes]
        if vacant := [
            c.metadata.name for c in children if is_ours(c.metadata) and not holds_nodes(c)
        ]:
            message = f"its members {listing(vacant)} have no nodes, and stay because it names them"
            fix = "take them out of its members, and the controller deletes them"
            yield finding("hypernode-vacant", subject, message, fix)
        if gone := [child for child in hypernode.child_names if child not in hypernodes]:
            message = f"its members {listing(gone)} do not exist, which can crash the scheduler"
            yield finding("hypernode-dangling", subject, message, "take them out of its members")
    for node in holders:
        if node in cluster.nodes.items and holders[node][1:]:
            yield finding(
                "hypernode-overlap",
                f"Node/{node}",
                f"it is in the HyperNodes {listing(holders[node])}, so a gang can span SuperPods",
                "keep it in one; turn off Volcano's own discovery for these nodes",
            )
