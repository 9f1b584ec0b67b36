"""What makes a gang's constraint void. Doctor, admission and the controller all judge by these."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from superpod.api.pod import GROUP_ANNOTATION, PodSpec
from superpod.api.volcano import MODE_ANNOTATION, TIER_ANNOTATION
from superpod.output.wording import listing
from superpod.scheduling import advice
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.constraint import Constraint, HyperNodeTree
from superpod.scheduling.gang import UNREAD_GROUP_ANNOTATION, Gang
from superpod.scheduling.parts import Part, parts_of
from superpod.scheduling.requests import requests_of

Severity = Literal["error", "warning"]

_DEFAULT = "default-scheduler"
_LINK = "kubectl set env deployment/kube-matrix-controller -n kube-system HYPERNODE_ENABLED=true"


@dataclass(frozen=True)
class Problem:
    """Says what is wrong with a gang, under one of doctor's codes, and what to do about it."""

    code: str
    message: str
    fix: str
    severity: Severity = "error"


def void_constraints(
    gang: Gang, tree: HyperNodeTree, fits: advice.Fits | None = None
) -> Iterator[Problem]:
    """Find the constraints that Volcano silently ignores. Only hard ones need the tree."""
    if not gang.constraint.stated and (asked := gang.topology_annotations):
        soft, tier = asked.get(MODE_ANNOTATION) == "soft", asked.get(TIER_ANNOTATION, "")
        number = int(tier) if re.fullmatch("[0-9]{1,9}", tier) else None
        yield Problem(
            "constraint-in-annotations",
            f"Volcano does not read {min(asked)} from a PodGroup, a Job or their pods,"
            " so the gang may land anywhere",
            advice.for_gang(gang, Constraint("soft" if soft else "hard", number), tree, fits),
            "warning" if soft else "error",
        )
    if gang.has_hard_constraint and tree.highest_tier is None:
        message = "the cluster has no HyperNodes, so its hard constraint is ignored"
        restart = "; then restart all of its pods if it is split" if gang.bound else ""
        yield Problem("constraint-no-hypernodes", message, _LINK + restart)
    if found := _bad_tier(gang.constraint, tree):
        yield Problem(*found, advice.for_gang(gang, gang.constraint, tree, fits))
    for part in parts_of(gang):
        if found := _bad_tier(part.constraint, tree):
            fix = advice.for_part(gang, part, tree, fits)
            yield Problem(found[0], f"{part.name}: {found[1]}", fix)
        if not part.task:
            yield from _without_members(gang, part)


def _bad_tier(constraint: Constraint, tree: HyperNodeTree) -> tuple[str, str] | None:
    """Return the code and the message for a hard constraint whose tier confines nothing."""
    tier, name, highest = constraint.tier, constraint.tier_name, tree.highest_tier
    if not constraint.hard:
        return None
    if tree.tier_of(constraint) is None and not (name and highest is None):
        cause = f"no HyperNode has the tierName {name!r}" if name else "it gives no tier"
        return "constraint-no-tier", f"{cause}, so its hard constraint is ignored"
    if tier is not None and tier < 1:
        return "constraint-no-tier", f"no HyperNode has tier {tier}; a SuperPod is tier 1"
    if tier is not None and tier > max(1, highest or 1):
        message = f"tier {tier} is above every HyperNode, and so allows the whole cluster"
        return "constraint-tier-too-high", message
    return None


def _without_members(gang: Gang, part: Part) -> Iterator[Problem]:
    """Find a `subGroupPolicy` that forms no sub-groups, or that misses some of its pods."""
    policy, members = part.policy, part.within(gang).live
    keys, again = listing(policy.match_label_keys), "create the pods again"
    left = [pod for pod in gang.live if not gang.policy_of(pod)]
    selected = [pod for pod in left if policy.label_selector.matches(pod.metadata.labels)]
    if members:
        # A pod of another kind, such as a launcher, may be meant to stay outside.
        kinds = [requests_of(pod.spec) for pod in members]
        selected = [pod for pod in selected if requests_of(pod.spec) in kinds]
    if not policy.match_label_keys:
        message = "has no matchLabelKeys, so Volcano ignores it"
        fix = "set its matchLabelKeys to a label whose value tells the pods' sub-groups apart"
        fix += "; then restart all of its pods if they are split" if gang.bound else ""
    elif selected:
        names = listing(sorted(pod.metadata.name for pod in selected))
        message = f"does not apply to the pods that lack the label {keys}: {names}"
        fix = f"{again}, each with its sub-group in the label {keys}"
    elif left and not members and len(gang.live) >= gang.size > 0 and not _any_applies(gang):
        message = "selects none of the pods, so Volcano ignores it"
        fix = f"{again}, with the labels of its labelSelector and with {keys}"
    else:
        return
    severity: Severity = "error" if part.constraint.hard else "warning"
    yield Problem("sub-group-void", f"{part.name} {message}", fix, severity)


def _any_applies(gang: Gang) -> bool:
    """Where some pods have sub-groups, those of another policy may be yet to come."""
    return any(map(gang.policy_of, gang.live))


def _hard_parts(gang: Gang) -> list[Gang]:
    """Return the gang if it is hard as a whole, or else the pods of each hard policy."""
    if gang.constraint.hard:
        return [gang]
    return [part.within(gang) for part in parts_of(gang) if part.constraint.hard]


def without_requests(gang: Gang, defaults: PodDefaults) -> Iterator[Problem]:
    """Find the pods under a hard constraint that request nothing, or else their templates."""
    specs: dict[str, PodSpec] = {}
    for part in _hard_parts(gang):
        specs |= {pod.metadata.name: pod.spec for pod in part.live}
        for number, task in enumerate(part.queued_tasks):
            specs[f"those of task {task.name or number}"] = gang.spec_of(task, defaults)
    if bare := sorted(name for name, spec in specs.items() if not requests_of(spec)):
        yield Problem(
            "constraint-no-requests",
            f"pods that request nothing are placed outside the constraint: {listing(bare)}",
            f"{_again(gang)} with resources.requests in each pod",
        )


def bypassed(gang: Gang) -> Iterator[Problem]:
    """Find the pods that Volcano does not place, or does not place as members of a hard gang."""
    specs: dict[str, PodSpec] = {}
    for part in _hard_parts(gang):
        specs |= {pod.metadata.name: pod.spec for pod in part.live}
        specs |= {f"the pods of task {t.name}": t.template.spec for t in part.queued_tasks}
    if foreign := [name for name, spec in specs.items() if spec.scheduler_name == _DEFAULT]:
        yield Problem(
            "constraint-bypassed",
            f"{_DEFAULT} knows nothing of the constraint, and places {listing(foreign)}",
            f"{_again(gang)} with schedulerName: volcano",
        )
    if gang.has_hard_constraint and (strays := sorted(p.metadata.name for p in gang.strays)):
        yield Problem(
            "constraint-bypassed",
            f"the scheduler does not read {UNREAD_GROUP_ANNOTATION}, so these are not in the gang:"
            f" {listing(strays)}",
            f"create the pods again with the annotation {GROUP_ANNOTATION}",
        )


def _again(gang: Gang) -> str:
    return f"create the {'Job' if gang.job else 'pods'} again"
