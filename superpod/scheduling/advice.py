"""Chooses the constraint to advise in place of one that is void or missing, and words that."""

import difflib
from collections.abc import Callable, Sequence

from superpod.output.wording import listing
from superpod.scheduling.constraint import Constraint, HyperNodeTree
from superpod.scheduling.gang import Gang
from superpod.scheduling.parts import Part, parts_of

Fits = Callable[[Gang], bool]
"""Tells whether the gang could run under its constraint, if the cluster were empty."""

_SOFT = "{mode: soft}"
_TOO_LARGE = "it is too large for any HyperNode"
_MORE_TIERS = "add a tier with the controller's --tier-labels"


def for_gang(gang: Gang, asked: Constraint, tree: HyperNodeTree, fits: Fits | None) -> str:
    """Advise a constraint for the whole gang. Without `fits`, nothing is known of its size."""
    change = "create the Job again with" if gang.job else "set"
    change += " spec.networkTopology:"
    if not asked.hard:
        return f"{change} {_SOFT}"
    # If it would fit nowhere at all, its constraint is not what decides.
    fits = fits if fits and fits(gang.under(Constraint())) else None
    # Partitions that had to share one HyperNode of their own tier would serve no purpose.
    below = max((tree.tier_of(p.constraint) or 1 for p in _confined(gang)), default=0)
    tiers = [tier for tier in _candidates(asked, tree) if tier > below or tier == asked.tier]
    tier = next((t for t in tiers if not fits or fits(gang.under(Constraint("hard", t)))), None)
    if tier is None:
        why = "each partition keeps its own constraint" if below else _TOO_LARGE
        return f"{change} {_SOFT} ({why}), or {_MORE_TIERS}"
    fix = f"{change} {_hard(tier)}"
    if not fits and tier != asked.tier:
        fix += ", or mode: soft if it is too large for that"
    return fix + _and_restart(gang)


def for_part(gang: Gang, part: Part, tree: HyperNodeTree, fits: Fits | None) -> str:
    """Advise a constraint for one kind of partition."""
    change = "create the Job again, and give it" if gang.job else "give it"
    samples = [sub for sub in gang.sub_groups if gang.policy_of(sub.pods[0]) == part.policy][:1]
    for tier in _candidates(part.constraint, tree):
        if not fits or all(fits(sub.under(Constraint("hard", tier))) for sub in samples):
            return f"{change} networkTopology: {_hard(tier)}{_and_restart(gang)}"
    return f"{change} networkTopology: {_SOFT} ({_TOO_LARGE}), or {_MORE_TIERS}"


def all_pods(sub_groups: Sequence[str]) -> str:
    """Name the pods of these sub-groups, or those of the whole gang if there are none."""
    if not sub_groups:
        return "all of its pods"
    return f"all pods of its sub-group{'s' * (len(sub_groups) > 1)} {listing(sub_groups)}"


def _confined(gang: Gang) -> list[Part]:
    return [part for part in parts_of(gang) if part.constraint.hard]


def _candidates(asked: Constraint, tree: HyperNodeTree) -> list[int]:
    """List the tiers that exist, starting with the one that comes closest to what was asked."""
    tiers = [tier for tier in tree.tiers if tier >= 1] or [1]
    names = tree.tier_names
    near = difflib.get_close_matches(asked.tier_name.lower(), names, 1)
    wanted = min(asked.tier or (names[near[0]] if near else 1), tiers[-1])
    return [tier for tier in tiers if tier >= wanted]


def _hard(tier: int) -> str:
    return f"{{mode: hard, highestTierAllowed: {tier}}}"


def _and_restart(gang: Gang) -> str:
    """Volcano moves no pod that has a node. A Job that is created again has new ones."""
    return "; then restart all of its pods if it is split" if gang.bound and not gang.job else ""
