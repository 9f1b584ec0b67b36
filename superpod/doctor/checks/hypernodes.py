"""Is the tree of HyperNodes one that Volcano can rely on?"""

import re
from collections.abc import Iterator, Mapping

import msgspec

from superpod.api.hypernode import HyperNode
from superpod.api.node import FullNode
from superpod.api.selector import LabelSelector
from superpod.api.superpod import HYPERNODE_READY
from superpod.doctor.findings import Finding, finding
from superpod.doctor.survey import Survey
from superpod.output.wording import listing
from superpod.topology.index import Index
from superpod.topology.ownership import is_ours
from superpod.topology.plan.hypernodes import holds_nodes

_FIXES = {
    "CRDMissing": "install Volcano 1.12 or later, or set HYPERNODE_ENABLED=false",
    "NameClash": "rename or delete the other HyperNode",
}


def tree(survey: Survey) -> Iterator[Finding]:
    for name, superpod in survey.superpods.items.items():
        ready = superpod.status.condition(HYPERNODE_READY)
        if ready and ready.status == "False":
            fix = _FIXES.get(ready.reason, "see that Volcano's admission webhook runs")
            yield finding("hypernode-not-ready", f"SuperPod/{name}", ready.message, fix)
    hypernodes, holders = survey.hypernodes.items, Index[str]()
    for name, hypernode in hypernodes.items():
        subject = f"HyperNode/{name}"
        try:
            for node in _nodes_of(hypernode, survey.nodes.items):
                holders.add(node, name)
        except (re.error, msgspec.ValidationError) as error:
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
        if node in survey.nodes.items and holders[node][1:]:
            yield finding(
                "hypernode-overlap",
                f"Node/{node}",
                f"it is in the HyperNodes {listing(holders[node])}, so a gang can span SuperPods",
                "keep it in one; turn off Volcano's own discovery for these nodes",
            )


def _nodes_of(hypernode: HyperNode, nodes: Mapping[str, FullNode]) -> Iterator[str]:
    yield from hypernode.node_names
    for member in hypernode.spec.members if hypernode.spec else ():
        if member.type != "Node":
            continue
        if regex := member.selector.regex_match:
            yield from filter(re.compile(str(regex.get("pattern", ""))).search, nodes)
        if member.selector.label_match is not None:
            selector = msgspec.convert(member.selector.label_match, LabelSelector)
            yield from (name for name, n in nodes.items() if selector.matches(n.metadata.labels))
