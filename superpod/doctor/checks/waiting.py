"""Checks the gangs that wait."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from superpod.api.node import FullNode
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding
from superpod.doctor.quarantine import LEFT_BEHIND, quarantine
from superpod.doctor.record import timestamp
from superpod.output.wording import listing
from superpod.scheduling import problems
from superpod.scheduling.capacity import Capacity, as_ready, without_quarantine
from superpod.scheduling.fit import GangFit
from superpod.scheduling.requests import amounts
from superpod.scheduling.shape import Shape


def unplaceable(cluster: Cluster) -> Iterator[Finding]:
    confined = [gang for gang in cluster.gangs if gang.meant_for_one_superpod]
    if confined:
        cluster.pods.require()
    short = [
        (gang, shapes)
        for gang in confined
        if gang.constraint.stated
        and gang.missing
        and (shapes := gang.waiting(cluster.pod_defaults))
    ]
    if not short or not cluster.membership:
        return
    nodes, members = cluster.nodes.items, dict[str, list[str]]()
    for name in sorted(nodes):
        if leaf := cluster.leaf_of(name):
            members.setdefault(leaf, []).append(name)
    now, empty = GangFit(cluster.capacity(), members), GangFit(Capacity(nodes, {}), members)
    opened = GangFit(Capacity({name: _opened(node) for name, node in nodes.items()}, {}), members)
    released = {name: without_quarantine(node) for name, node in nodes.items()}
    now_released = GangFit(Capacity(released, cluster.used), members)
    empty_released = GangFit(Capacity(released, {}), members)
    offered = {name for node in nodes.values() for name in amounts(node.status.allocatable)}
    for gang, shapes in short:
        needed, rooms = min(gang.missing, len(shapes)), now.by_group(shapes)
        # A gang that has pods in a SuperPod stays there.
        places = problems.places(gang, cluster.leaf_of)
        rooms = {name: rooms[name] for name in places if name in rooms} or rooms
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
        elif out := _in_the_way(cluster, members, now_released.by_group(shapes), rooms, needed):
            message += f"; quarantine keeps it off {listing(out)}"
            fix = _await_release(cluster, out)
        elif max(empty.by_group(shapes).values()) >= needed:
            fix = "wait for other pods to end, or make it smaller"
        elif out := _in_the_way(cluster, members, empty_released.by_group(shapes), rooms, needed):
            message += f"; quarantine keeps it off {listing(out)}"
            fix = f"{_await_release(cluster, out)}; other pods must end too"
        elif max(opened.by_group(list(map(_anywhere, shapes))).values()) >= needed:
            fix = "nodes that are cordoned, not Ready, tainted or not selected would make room"
        else:
            fix = "no SuperPod would hold it even if empty: make it smaller, or use mode: soft"
        yield finding("gang-unplaceable", gang.subject, message, fix)


def _in_the_way(
    cluster: Cluster,
    members: Mapping[str, list[str]],
    released: Mapping[str, int],
    allowed: Iterable[str],
    needed: int,
) -> list[str]:
    """Name the tainted nodes of the SuperPod where the fewest releases would make enough room."""
    tainted = (
        [node for node in members[name] if cluster.nodes.items[node].fault_taint]
        for name in sorted(allowed)
        if released[name] >= needed
    )
    return min(filter(None, tainted), key=len, default=[])


def _await_release(cluster: Cluster, nodes: list[str]) -> str:
    entries = [entry for name, entry in quarantine(cluster).items() if name in nodes]
    if left := [entry.node for entry in entries if entry.state == LEFT_BEHIND]:
        return f"remove the taint that is left behind on {listing(left)}"
    if faults := [entry.message for entry in entries if not entry.release_at]:
        return f"make it smaller, or repair this: {listing(list(dict.fromkeys(faults)), '; ')}"
    last = max(entry.release_at for entry in entries if entry.release_at)
    return f"wait for the release at {timestamp(last)}"


def _opened(node: FullNode) -> FullNode:
    """Return the node as it would be if Ready, and neither cordoned nor tainted."""
    return replace(as_ready(node), spec=type(node.spec)())


def _anywhere(shape: Shape) -> Shape:
    return Shape(shape.requests, one_per_node=shape.one_per_node)
