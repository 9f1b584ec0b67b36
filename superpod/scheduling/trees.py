"""Finds the shapes of the HyperNode tree on which Volcano's scheduler stalls, crashes or errs."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from superpod.output.wording import listing
from superpod.scheduling.constraint import HyperNodeTree
from superpod.scheduling.problems import Problem

HIGHEST_TIER = 1000
"""For each pod and node, the scheduler loops over every number up to the highest tier."""
_STALLS = "so Volcano places no gang that has a topology constraint"

Found = tuple[str, Problem]
"""This has the name of the HyperNode that the problem is about."""


def tree_problems(tree: HyperNodeTree) -> Iterator[Found]:
    in_cycles = set[str]()
    while ring := _a_cycle(tree, in_cycles):
        in_cycles.update(ring)
        how = f"in the cycle {listing(ring)}" if ring[1:] else "its own member"
        fix = "take out the member that closes the cycle, and restart Volcano's scheduler"
        yield ring[0], Problem("hypernode-cycle", f"it is {how}, {_STALLS}", fix)
    for child, parents in tree.parents.items():
        if parents[1:] and child not in in_cycles:
            message = f"it has the parents {listing(parents)}, {_STALLS}"
            fix = "take it out of the members of all but one, and restart Volcano's scheduler"
            yield child, Problem("hypernode-two-parents", message, fix)
    for name in tree.hypernodes:
        yield from ((name, found) for found in _of_one(tree, name, in_cycles))
    yield from _ambiguous_names(tree)


def _a_cycle(tree: HyperNodeTree, known: set[str]) -> list[str]:
    try:
        TopologicalSorter({c: ps for c, ps in tree.parents.items() if c not in known}).prepare()
    except CycleError as error:
        return sorted(set(error.args[1]))
    return []


def _of_one(tree: HyperNodeTree, name: str, in_cycles: set[str]) -> Iterator[Problem]:
    hypernode = tree.hypernodes[name]
    if not (spec := hypernode.spec):
        return
    if gone := [child for child in hypernode.child_names if child not in tree.hypernodes]:
        message = f"its members {listing(gone)} do not exist, which can crash the scheduler"
        yield Problem("hypernode-dangling", message, "take them out of its members")
    if any(m.type == "HyperNode" and not m.selector.exact_match for m in spec.members):
        yield Problem(
            "hypernode-invalid",
            "it selects HyperNodes by a pattern or by labels, which links none of them and can"
            " crash the scheduler",
            "name each of them with exactMatch",
        )
    children = ((c, tree.hypernodes.get(c)) for c in hypernode.child_names if c not in in_cycles)
    if level := [
        c for c, child in children if child and child.spec and child.spec.tier >= spec.tier
    ]:
        yield Problem(
            "hypernode-invalid",
            f"its tier {spec.tier} is not above that of its members {listing(level)}, so a gang"
            " that asks for their tier can span them",
            "give it a higher tier than all of its members",
        )
    if spec.tier > HIGHEST_TIER:
        yield Problem(
            "hypernode-invalid",
            f"its tier {spec.tier} slows the scheduler, which goes through every lower number for"
            " each pod and node",
            "number the tiers from 1 without gaps",
        )


def _ambiguous_names(tree: HyperNodeTree) -> Iterator[Found]:
    first: dict[tuple[str, int], str] = {}
    for name, hypernode in sorted(tree.hypernodes.items()):
        if hypernode.spec and hypernode.spec.tier_name:
            first.setdefault((hypernode.spec.tier_name, hypernode.spec.tier), name)
    lowest: dict[str, str] = {}
    for (tier_name, tier), name in sorted(first.items()):
        if (other := lowest.setdefault(tier_name, name)) != name:
            message = (
                f"its tierName {tier_name!r} means tier {tier} here, and a lower one in {other},"
                " so a gang that asks for that name gets either"
            )
            yield name, Problem("hypernode-invalid", message, "give each tier a name of its own")
