"""Finds the running gangs whose pods lie further apart than they are meant to."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from superpod.api.mindcluster import NPU_RESOURCES
from superpod.output.wording import listing
from superpod.scheduling import advice
from superpod.scheduling.constraint import Constraint, HyperNodeTree
from superpod.scheduling.gang import Gang
from superpod.scheduling.problems import Problem
from superpod.scheduling.requests import requests_of

UNTIE = "restart Volcano's scheduler"
"""Once it has seen a gang in no single HyperNode, it places no further pod for it until then."""
PlaceOf = Callable[[str], str | None]
"""Names a node's SuperPod or HyperNode. It gives "" for a node in none, and None if unknown."""


def split(
    gang: Gang,
    superpod_of: PlaceOf,
    before_upgrade: PlaceOf | None = None,
    *,
    foreign_leaves: bool = False,
) -> Iterator[Problem]:
    """Find where the gang, or a sub-group of it, is meant for one SuperPod and spans several.

    If it is whole by the membership `before_upgrade`, the split is yet to come. With
    `foreign_leaves`, tier 1 is not only SuperPods, so what runs outside all of them is not judged.
    """
    for part in gang.confined_parts:
        found = places(part, superpod_of) if part.meant_for_one_superpod else {}
        if _is_whole(found) or (foreign_leaves and found.keys() == {""}):
            continue
        meant, where = f"{_it(part)} is meant for one SuperPod", _where(found, "no SuperPod")
        if before_upgrade and _is_whole(places(part, before_upgrade)):
            yield Problem(
                "gang-will-split",
                f"{meant}, and the upgrade puts its pods in {where}",
                f"let it end before the upgrade, or restart {_its_pods(part)} afterwards",
            )
        else:
            yield Problem("gang-split", f"{meant}, and has pods in {where}", _rejoin(part))


def split_above(
    gang: Gang, tree: HyperNodeTree, groups: Callable[[int], PlaceOf]
) -> Iterator[Problem]:
    """Do the same for the other tiers. `groups` names each node's largest HyperNode up to one."""
    for part in gang.confined_parts:
        if part.meant_for_one_superpod or not (tier := tree.confining_tier(part.constraint)):
            continue
        if not _is_whole(found := places(part, groups(tier))):
            meant = f"{_it(part)} is meant for one HyperNode up to tier {tier}"
            where = _where(found, "no HyperNode")
            yield Problem("gang-split", f"{meant}, and has pods in {where}", _rejoin(part))


def spread(
    gang: Gang, superpod_of: PlaceOf, tree: HyperNodeTree, fits: advice.Fits | None = None
) -> Iterator[Problem]:
    """Find a gang that asks for no topology at all, and has its NPUs in several SuperPods.

    Pods that can each run alone, as those of a Deployment, are no such gang.
    """
    asks = gang.constraint.stated or any(p.network_topology for p in gang.sub_group_policies)
    if asks or gang.size < 2 or len(places(gang, superpod_of)) < 2 or gang.topology_annotations:
        return
    with_npus = [pod for pod in gang.bound if requests_of(pod.spec).keys() & NPU_RESOURCES]
    found = places(replace(gang, pods=with_npus), superpod_of)
    if len(found.keys() - {""}) > 1:
        first = "turn on the controller's HYPERNODE_ENABLED, and " * (tree.highest_tier is None)
        yield Problem(
            "gang-spread",
            f"it has no topology constraint, and its NPUs are in {_where(found, 'no SuperPod')}",
            first + advice.for_gang(gang, Constraint("hard"), tree, fits),
            "warning",
        )


def places(gang: Gang, place_of: PlaceOf) -> dict[str, list[str]]:
    """Group the gang's nodes by their place. Those that are in none are under the empty name."""
    found = defaultdict[str, list[str]](list)
    for node in sorted(gang.nodes):
        if (place := place_of(node)) is not None:
            found[place].append(node)
    return dict(found)


def _is_whole(found: dict[str, list[str]]) -> bool:
    return len(found) < 2 and len(found.get("", ())) < 2


def _where(found: dict[str, list[str]], nowhere: str) -> str:
    names = sorted(found, key=lambda name: (not name, name))
    return listing([f"{name or nowhere} ({listing(found[name])})" for name in names])


def _it(part: Gang) -> str:
    return f"its sub-group {part.sub_group}" if part.sub_group else "it"


def _its_pods(part: Gang) -> str:
    return advice.all_pods([part.sub_group] if part.sub_group else [])


def _rejoin(part: Gang) -> str:
    restart = f"restart {_its_pods(part)} at once"
    if not part.constraint.stated:
        return f"move its constraint to spec.networkTopology, then {restart}"
    return f"{restart}; or, if a Node's label is wrong, put that right and {UNTIE}"
