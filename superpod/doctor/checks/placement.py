"""Where hard gangs are, and whether the waiting ones can go anywhere."""

import functools
import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from superpod.api.node import FullNode, NodeCondition
from superpod.doctor.findings import Finding, finding
from superpod.doctor.gangs import Gang, gangs
from superpod.doctor.survey import Survey
from superpod.output.wording import listing
from superpod.scheduling.capacity import Amounts, Capacity, Shape, amounts
from superpod.topology.index import Index


def _confined(survey: Survey) -> list[Gang]:
    found = [gang for gang in gangs(survey) if gang.meant_for_one_superpod]
    if found:
        _ = survey.pods.items
    return found


def _places(survey: Survey, gang: Gang) -> Index[str]:
    """Its nodes, by SuperPod. A node in none is a place of its own; one that is gone is none."""
    places = Index[str]()
    for node in _nodes(survey, gang):
        pair = survey.membership.pair_of(node)
        places.add(pair.superpod if pair else node, node)
    return places


def _nodes(survey: Survey, gang: Gang) -> set[str]:
    return {pod.spec.node_name for pod in gang.bound} & survey.nodes.items.keys()


def split(survey: Survey, *, upgrade: bool = False) -> Iterator[Finding]:
    """Before an `upgrade`, a gang may still be whole by the objects of the earlier release."""
    for gang in _confined(survey):
        places = _places(survey, gang)
        if len(names := sorted(places)) < 2:
            continue
        loose = [name for name in names if name in places[name]]
        parts = [f"{name} ({listing(places[name])})" for name in names if name not in loose]
        parts += [f"no SuperPod ({listing(loose)})"] if loose else []
        if upgrade and len({survey.stored_places.get(n, n) for n in _nodes(survey, gang)}) == 1:
            yield finding(
                "gang-will-split",
                gang.subject,
                f"it is meant for one SuperPod, and the upgrade puts its pods in {listing(parts)}",
                "let it end before the upgrade, or restart all of its pods afterwards",
            )
        else:
            yield finding(
                "gang-split",
                gang.subject,
                f"it is meant for one SuperPod, and has pods in {listing(parts)}",
                "put the labels or the constraint right, then restart all of its pods",
            )


def unplaceable(survey: Survey) -> Iterator[Finding]:
    short = [g for g in _confined(survey) if g.topology and len(g.bound) < g.size and g.waiting()]
    if not short or not survey.membership:
        return
    membership, nodes = survey.membership, survey.nodes.items
    members = {p.superpod: [m.name for m in membership.members(p)] for p in membership.pairs()}
    now, empty = _Rooms(Capacity(nodes, survey.pods.items.values())), _Rooms(Capacity(nodes, ()))
    opened = _Rooms(Capacity({name: _opened(node) for name, node in nodes.items()}, ()))
    offered = {name for node in nodes.values() for name in amounts(node.status.allocatable)}
    for gang in short:
        shapes = gang.waiting()
        needed = min(gang.size - len(gang.bound), len(shapes))
        # One that has begun stays where it is.
        begun = {name: members[name] for name in _places(survey, gang) if name in members}
        rooms = now.for_gang(shapes, begun or members)
        best = max(sorted(rooms), key=rooms.__getitem__)
        if rooms[best] >= needed:
            continue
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
        elif max(empty.for_gang(shapes, members).values()) >= needed:
            fix = "wait for other pods to end, or make it smaller"
        elif max(opened.for_gang(list(map(_anywhere, shapes)), members).values()) >= needed:
            fix = "nodes that are cordoned, not Ready, tainted or not selected would make room"
        else:
            fix = "no SuperPod would hold it even if empty: make it smaller, or use mode: soft"
        yield finding("gang-unplaceable", gang.subject, message, fix)


def _opened(node: FullNode) -> FullNode:
    status = replace(node.status, conditions=(NodeCondition("Ready", "True"),))
    return replace(node, status=status, spec=type(node.spec)())


def _anywhere(shape: Shape) -> Shape:
    return Shape(shape.requests, one_per_node=shape.one_per_node)


class _Rooms:
    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._known: dict[tuple[str, str], int] = {}

    def for_gang(self, shapes: list[Shape], places: Mapping[str, Sequence[str]]) -> dict[str, int]:
        """The most of these pods that each can take. If they differ, it may be an overestimate."""
        kinds = {key: list(same) for key, same in itertools.groupby(sorted(shapes, key=repr), repr)}
        total = sum((shape.footprint for shape in shapes), Amounts())
        samples, rooms = [same[0] for same in kinds.values()], {}
        for name, nodes in places.items():
            for key, same in kinds.items():
                if (key, name) not in self._known:
                    self._known[key, name] = self._capacity.slots(same[0], nodes)
            rooms[name] = sum(min(len(same), self._known[key, name]) for key, same in kinds.items())
            if len(kinds) > 1:
                rooms[name] = min(rooms[name], self._together(samples, total, len(shapes), nodes))
        return rooms

    def _together(
        self, kinds: list[Shape], total: Amounts, count: int, names: Sequence[str]
    ) -> int:
        """Unlike pods share their nodes, and none is smaller than what they have in common."""
        nodes = self._capacity.nodes
        usable = [n for n in names if n in nodes and any(k.may_use(nodes[n]) for k in kinds)]
        frees = [self._capacity.free[name] for name in usable]
        common = Shape(functools.reduce(operator.and_, (kind.requests for kind in kinds)))
        enough = total <= sum(frees, Amounts())
        return min(sum(map(common.times_within, frees)), count if enough else count - 1)
