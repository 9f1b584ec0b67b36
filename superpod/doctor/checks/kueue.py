"""Checks the Topologies with which Kueue places pods on the members of SuperPods."""

from collections.abc import Iterator, Sequence

from superpod.api.kueue import HOSTNAME_LABEL, FlavorSpec, Kueue
from superpod.api.names import OUTPUT_LABEL, SUPERPOD_LABEL
from superpod.api.node import FullNode
from superpod.doctor.cluster import Cluster, UnreadableError
from superpod.doctor.findings import Finding, finding
from superpod.output.wording import listing, natural
from superpod.scheduling.kueue import counts, missed, selects, tolerates_quarantine
from superpod.scheduling.problems import Severity

_REPLACE = (
    "it cannot be changed, so apply `superpod export kueue --topology-name NEW`, give the "
    "ClusterQueues that flavor, and delete the old flavor and Topology"
)
_OTHER_FIXES = {
    OUTPUT_LABEL: "the controller writes that label; see that it runs and may patch Nodes",
    SUPERPOD_LABEL: f"every member has {OUTPUT_LABEL}, which is the level to use; {_REPLACE}",
}


def topologies(cluster: Cluster, kueue: Kueue) -> Iterator[Finding]:
    if kueue.failure:
        raise UnreadableError(kueue.topology_kind.full_name, kueue.failure)
    if not kueue.topologies:
        return
    members = [node for name, node in cluster.nodes.items.items() if name in cluster.stored_places]
    members.sort(key=lambda node: natural(node.metadata.name))
    for name, topology in kueue.topologies.items():
        levels = topology.spec.labels
        flavors = {n: f.spec for n, f in kueue.flavors.items() if f.spec.topology_name == name}
        selected = [n for n in members if any(selects(f, n) for f in flavors.values())]
        # Any other Topology describes other hardware.
        if {OUTPUT_LABEL, SUPERPOD_LABEL} & set(levels) or any(counts(levels, n) for n in selected):
            yield from _taints(f"Topology/{name}", levels, flavors, members)
            yield from _nodes(f"Topology/{name}", levels, selected if flavors else members)
            if flavors and (left := _unselected(cluster, kueue, members, selected)):
                message = f"its flavors ({listing(list(flavors))}) do not select {listing(left)}"
                fix = "give those nodes the nodeLabels of one of these ResourceFlavors"
                yield finding("kueue-misses-nodes", f"Topology/{name}", message, fix)


def _unselected(
    cluster: Cluster, kueue: Kueue, members: Sequence[FullNode], selected: Sequence[FullNode]
) -> list[str]:
    """Name the members that seem forgotten. A whole SuperPod may be left out on purpose."""
    places = cluster.stored_places
    used = {places[node.metadata.name] for node in selected or members}
    flavors = [flavor.spec for flavor in kueue.flavors.values() if flavor.spec.node_labels]
    return [
        node.metadata.name
        for node in members
        if places[node.metadata.name] in used
        and not (node.control_plane or any(selects(flavor, node) for flavor in flavors))
    ]


def _taints(
    subject: str, levels: Sequence[str], flavors: dict[str, FlavorSpec], members: Sequence[FullNode]
) -> Iterator[Finding]:
    if HOSTNAME_LABEL not in levels[-1:]:
        message = (
            f"its last level is not {HOSTNAME_LABEL}, so Kueue sees no taints, and admits pods "
            "to a SuperPod whose only room is on nodes in quarantine"
        )
        # Without a flavor it does no harm yet.
        severity: Severity | None = None if flavors else "warning"
        yield finding("kueue-ignores-taints", subject, message, _REPLACE, severity)
    for name, flavor in flavors.items():
        if tolerates_quarantine(flavor) and any(selects(flavor, node) for node in members):
            message = "it tolerates the taint of quarantine, so its pods land on faulty nodes"
            yield finding("kueue-ignores-taints", f"ResourceFlavor/{name}", message, _REPLACE)


def _nodes(subject: str, levels: Sequence[str], nodes: Sequence[FullNode]) -> Iterator[Finding]:
    for level, gap in missed(levels, nodes).items():
        fix = _OTHER_FIXES.get(level, f"kubectl label node NODE {level}=VALUE")
        yield finding("kueue-misses-nodes", subject, f"it {gap}", fix)
