"""Decides how to change a new gang so that Volcano enforces what it asks for. It does no I/O.

The `matchConditions` of the registration select the requests that `repair` changes or refuses.
"""

import re

import msgspec

from superpod.api.names import RESIZE_ANNOTATION
from superpod.api.volcano import MODE_ANNOTATION, TIER_ANNOTATION, NetworkTopology, SubGroupPolicy
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.gang import Gang
from superpod.scheduling.parts import Part, parts_of
from superpod.webhook.review import Verdict

_GENERATED_PREFIX = "podgroup-"
_TOP = "/spec/networkTopology"
_NO_TIER = Constraint("hard")
_SHOWN = 40


def repair(gang: Gang, *, has_spec: bool) -> Verdict:
    """Return the changes that the gang needs, or its refusal."""
    verdict = Verdict()
    # A replacement was sized for the constraint of its predecessor, and might not fit another.
    if gang.job and RESIZE_ANNOTATION in gang.metadata.annotations:
        return verdict
    constraint = gang.constraint
    if not constraint.stated:
        try:
            topology = annotated(gang)
        except ValueError as error:
            if not _is_generated(gang):
                return Verdict(refusal=str(error))
            # Nobody would see a refusal, and the pods, which exist already, would wait for ever.
            topology = None
        if topology:
            constraint = Constraint.of(topology)
            fields = {"mode": topology.mode} | msgspec.to_builtins(topology)
            # Each change is added after those before it, so its parent must come first.
            verdict.changes |= {_TOP: fields} if has_spec else {"/spec": {}, _TOP: fields}
    whole = Part("the constraint", _TOP, constraint, SubGroupPolicy())
    for part in list(parts_of(gang)) or [whole]:
        if part.constraint == _NO_TIER:
            verdict.changes[f"{part.path}/highestTierAllowed"] = 1
            verdict.warnings.append(
                f"{part.name} is hard but gives no tier, so superpod set highestTierAllowed: 1"
            )
    return verdict


def _is_generated(gang: Gang) -> bool:
    """Tell whether Volcano made this PodGroup for plain pods, with their owner's annotations."""
    meta = gang.metadata
    return not gang.job and meta.name.startswith(_GENERATED_PREFIX) and bool(meta.owner_references)


def annotated(gang: Gang) -> NetworkTopology | None:
    """Read the annotations as Volcano reads those of a pod, but raise `ValueError` if bad."""
    mode, tier = _annotation(gang, MODE_ANNOTATION), _annotation(gang, TIER_ANNOTATION)
    if mode is None and tier is None:
        return None
    if mode is not None and mode.lower() not in ("hard", "soft"):
        raise ValueError(f"the annotation {MODE_ANNOTATION} is {mode[:_SHOWN]!r}; use hard or soft")
    if tier is not None and not (re.fullmatch(r"\+?[0-9]{1,9}", tier) and int(tier) >= 1):
        raise ValueError(
            f"the annotation {TIER_ANNOTATION} is {tier[:_SHOWN]!r}; use a whole number from 1,"
            " where 1 is a SuperPod"
        )
    # A default must not overrule what one of the tasks asks for.
    for key, value, default in ((MODE_ANNOTATION, mode, "hard"), (TIER_ANNOTATION, tier, "1")):
        if value is None and _of_tasks(gang, key) - {None, default}:
            return None
    return NetworkTopology((mode or "hard").lower(), int(tier) if tier else None)


def _annotation(gang: Gang, key: str) -> str | None:
    """Return the gang's own value, else the one that all its tasks have.

    What only some tasks ask for must not confine the others, such as a launcher without NPUs.
    """
    if key in gang.metadata.annotations:
        return gang.metadata.annotations[key]
    values = _of_tasks(gang, key)
    if not values or None in values:
        return None
    if len(values) > 1:
        raise ValueError(f"the tasks differ in the annotation {key}; set spec.networkTopology")
    return values.pop()


def _of_tasks(gang: Gang, key: str) -> set[str | None]:
    """Collect the tasks' values in lower case. None stands for a task without the annotation."""
    tasks = gang.job.spec.tasks if gang.job else ()
    values = (task.template.metadata.annotations.get(key) for task in tasks)
    return {value and value.lower() for value in values}
