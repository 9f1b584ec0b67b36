"""Checks that running gangs are in one SuperPod, and that waiting ones fit in one."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from superpod.api.node import FullNode
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding
from superpod.output.wording import listing
from superpod.scheduling.capacity import Capacity, as_ready
from superpod.scheduling.fit import GangFit
from superpod.scheduling.gang import Gang
from superpod.scheduling.requests import amounts
from superpod.scheduling.shape import Shape
from superpod.topology.index import Index


def _confined(cluster: Cluster, gangs: Iterable[Gang]) -> list[Gang]:
    found = [gang for gang in gangs if gang.meant_for_one_superpod]
    if found:
        cluster.pods.require()
    return found


def _places(cluster: Cluster, gang: Gang) -> Index[str]:
    """Group the gang's nodes by SuperPod. A node that is in none forms a group by itself."""
    places = Index[str]()
    for node in _nodes(cluster, gang):
        pair = cluster.membership.pair_of(node)
        places.add(pair.superpod if pair else node, node)
    return places


def _nodes(cluster: Cluster, gang: Gang) -> set[str]:
    return {pod.spec.node_name for pod in gang.bound} & cluster.nodes.items.keys()


def split(cluster: Cluster, *, upgrade: bool = False) -> Iterator[Finding]:
    """Find gangs that are split. Before an `upgrade`, also find those that it would split."""
    sub_groups = (part for gang in cluster.gangs for part in gang.sub_groups)
    for gang in _confined(cluster, [*cluster.gangs, *sub_groups]):
        it = f"its sub-group {gang.sub_group}" if gang.sub_group else "it"
        places = _places(cluster, gang)
        if len(names := sorted(places)) < 2:
            continue
        loose = [name for name in names if name in places[name]]
        parts = [f"{name} ({listing(places[name])})" for name in names if name not in loose]
        parts += [f"no SuperPod ({listing(loose)})"] if loose else []
        if upgrade and len({cluster.stored_places.get(n, n) for n in _nodes(cluster, gang)}) == 1:
            yield finding(
                "gang-will-split",
                gang.subject,
                f"{it} is meant for one SuperPod, and the upgrade puts its pods in"
                f" {listing(parts)}",
                "let it end before the upgrade, or restart all of its pods afterwards",
            )
        else:
            yield finding(
                "gang-split",
                gang.subject,
                f"{it} is meant for one SuperPod, and has pods in {listing(parts)}",
                "put the labels or the constraint right, then restart all of its pods",
            )


def unplaceable(cluster: Cluster) -> Iterator[Finding]:
    short = [
        (gang, shapes)
        for gang in _confined(cluster, cluster.gangs)
        if gang.constraint.stated
        and gang.missing
        and (shapes := gang.waiting(cluster.pod_defaults))
    ]
    if not short or not cluster.membership:
        return
    membership, nodes = cluster.membership, cluster.nodes.items
    members = {p.superpod: [m.name for m in membership.members(p)] for p in membership.pairs()}
    now, empty = GangFit(cluster.capacity(), members), GangFit(Capacity(nodes, {}), members)
    opened = GangFit(Capacity({name: _opened(node) for name, node in nodes.items()}, {}), members)
    offered = {name for node in nodes.values() for name in amounts(node.status.allocatable)}
    for gang, shapes in short:
        needed, rooms = min(gang.missing, len(shapes)), now.by_group(shapes)
        # A gang that has pods in a SuperPod stays there.
        rooms = {name: rooms[name] for name in _places(cluster, gang) if name in rooms} or rooms
        best = max(sorted(rooms), key=rooms.__getitem__)
        if rooms[best] >= needed:
            continue
        cluster.require_pod_defaults(gang)
        message = (
            f"it needs room for {needed} pods in one SuperPod; {best} has the most, {rooms[best]}"
        )
        if len(rooms) > 1:
            message += f", of {sum(rooms.values())} in all"
        asked = {name for shape in shapes for name in shape.requests}
        if lacking := asked - offered:
            fix = (
                f"no node offers {listing(sorted(lacking))}: check the name, and the device plugin"
            )
        elif max(empty.by_group(shapes).values()) >= needed:
            fix = "wait for other pods to end, or make it smaller"
        elif max(opened.by_group(list(map(_anywhere, shapes))).values()) >= needed:
            fix = "nodes that are cordoned, not Ready, tainted or not selected would make room"
        else:
            fix = "no SuperPod would hold it even if empty: make it smaller, or use mode: soft"
        yield finding("gang-unplaceable", gang.subject, message, fix)


def _opened(node: FullNode) -> FullNode:
    """Return the node as it would be if Ready, and neither cordoned nor tainted."""
    return replace(as_ready(node), spec=type(node.spec)())


def _anywhere(shape: Shape) -> Shape:
    return Shape(shape.requests, one_per_node=shape.one_per_node)
