"""What can be wrong with one gang. Doctor, admission and the controller all judge by these."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from superpod.api.pod import GROUP_ANNOTATION
from superpod.api.volcano import MODE_ANNOTATION
from superpod.output.wording import listing
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.constraint import HyperNodeTree
from superpod.scheduling.gang import UNREAD_GROUP_ANNOTATION, Gang
from superpod.scheduling.requests import requests_of

Severity = Literal["error", "warning"]
SuperPodOf = Callable[[str], str | None]
"""Names a node's SuperPod. It gives "" for a node in none, and None for a node that is gone."""

_DEFAULT = "default-scheduler"
_SPEC = "spec.networkTopology: {mode: hard, highestTierAllowed: 1}"
_LINK = "kubectl set env deployment/kube-matrix-controller -n kube-system HYPERNODE_ENABLED=true"


@dataclass(frozen=True)
class Problem:
    """Says what is wrong with a gang, under one of doctor's codes, and what to do about it."""

    code: str
    message: str
    fix: str
    severity: Severity = "error"


def void_constraints(gang: Gang, tree: HyperNodeTree) -> Iterator[Problem]:
    """Find a constraint that Volcano silently ignores. Only a hard one needs the tree."""
    fix = f"create the Job again with {_SPEC}" if gang.job else f"set {_SPEC}"
    if not gang.constraint.stated and (asked := gang.topology_annotations):
        yield Problem(
            "constraint-in-annotations",
            f"Volcano does not read {min(asked)} from a PodGroup, a Job or their pods,"
            " so the gang may land anywhere",
            fix,
            "warning" if asked.get(MODE_ANNOTATION) == "soft" else "error",
        )
    if not gang.constraint.hard:
        return
    tier, name, highest = gang.constraint.tier, gang.constraint.tier_name, tree.highest_tier
    if highest is None:
        message = "the cluster has no HyperNodes, so its hard constraint is ignored"
        yield Problem("constraint-no-hypernodes", message, _LINK)
    if tree.tier_of(gang.constraint) is None and not (name and highest is None):
        cause = f"no HyperNode has the tierName {name!r}" if name else "it gives no tier"
        yield Problem("constraint-no-tier", f"{cause}, so its hard constraint is ignored", fix)
    elif tier is not None and tier < 1:
        message = f"no HyperNode has tier {tier}; a SuperPod is tier 1"
        yield Problem("constraint-no-tier", message, fix)
    # Where somebody has built higher tiers, asking for one of them is deliberate.
    elif tier is not None and tier > max(1, highest or 1):
        message = f"tier {tier} is above every HyperNode, and so allows the whole cluster"
        yield Problem("constraint-tier-too-high", message, fix)


def without_requests(gang: Gang, defaults: PodDefaults) -> Iterator[Problem]:
    """Find the pods of a hard gang that request nothing, or the templates if it has no pods."""
    if not gang.constraint.hard:
        return
    specs = {pod.metadata.name: pod.spec for pod in gang.live}
    for number, task in enumerate(gang.queued_tasks):
        specs[f"those of task {task.name or number}"] = gang.spec_of(task, defaults)
    if bare := sorted(name for name, spec in specs.items() if not requests_of(spec)):
        yield Problem(
            "constraint-no-requests",
            f"pods that request nothing are placed outside the constraint: {listing(bare)}",
            "give each pod resources.requests",
        )


def bypassed(gang: Gang) -> Iterator[Problem]:
    """Find the pods that Volcano does not place, or does not place as members of a hard gang."""
    if not gang.constraint.hard:
        return
    if foreign := [p.metadata.name for p in gang.live if p.spec.scheduler_name == _DEFAULT]:
        yield Problem(
            "constraint-bypassed",
            f"{_DEFAULT} knows nothing of the constraint, and places {listing(foreign)}",
            "create the pods again with schedulerName: volcano",
        )
    if strays := sorted(pod.metadata.name for pod in gang.strays):
        yield Problem(
            "constraint-bypassed",
            f"the scheduler does not read {UNREAD_GROUP_ANNOTATION}, so these are not in the gang:"
            f" {listing(strays)}",
            f"create the pods again with the annotation {GROUP_ANNOTATION}",
        )


def split(
    gang: Gang,
    superpod_of: SuperPodOf,
    before_upgrade: SuperPodOf | None = None,
    *,
    foreign_leaves: bool = False,
) -> Iterator[Problem]:
    """Find where the gang, or a sub-group of it, is meant for one SuperPod and spans several.

    If it is whole by the membership `before_upgrade`, the split is yet to come. With
    `foreign_leaves`, tier 1 is not only SuperPods, so what runs outside all of them is not judged.
    """
    for part in gang.confined_parts:
        found = places(part, superpod_of)
        if _is_whole(found) or (foreign_leaves and found.keys() == {""}):
            continue
        it = f"its sub-group {part.sub_group}" if part.sub_group else "it"
        names = sorted(found, key=lambda name: (not name, name))
        where = listing([f"{name or 'no SuperPod'} ({listing(found[name])})" for name in names])
        if before_upgrade and _is_whole(places(part, before_upgrade)):
            yield Problem(
                "gang-will-split",
                f"{it} is meant for one SuperPod, and the upgrade puts its pods in {where}",
                "let it end before the upgrade, or restart all of its pods afterwards",
            )
        else:
            yield Problem(
                "gang-split",
                f"{it} is meant for one SuperPod, and has pods in {where}",
                "put the labels or the constraint right, then restart all of its pods",
            )


def places(gang: Gang, superpod_of: SuperPodOf) -> dict[str, list[str]]:
    """Group the gang's nodes by SuperPod. Those that are in none are under the empty name."""
    found = defaultdict[str, list[str]](list)
    for node in sorted(gang.nodes):
        if (superpod := superpod_of(node)) is not None:
            found[superpod].append(node)
    return dict(found)


def _is_whole(found: dict[str, list[str]]) -> bool:
    return len(found) < 2 and len(found.get("", ())) < 2
