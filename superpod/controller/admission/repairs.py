"""Decides how to change a new gang so that Volcano enforces what it asks for. It does no I/O.

The `matchConditions` of the registration select the requests that `repair` changes or refuses.
"""

import msgspec

from superpod.api.names import RESIZE_ANNOTATION
from superpod.api.volcano import SubGroupPolicy
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.gang import Gang
from superpod.scheduling.parts import Part, parts_of
from superpod.scheduling.topology_annotations import annotated
from superpod.webhook.review import Verdict

_GENERATED_PREFIX = "podgroup-"
_TOP = "/spec/networkTopology"
_NO_TIER = Constraint("hard")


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
