"""Reads the constraint that a gang asks for in Volcano's two annotations."""

import re

from superpod.api.volcano import MODE_ANNOTATION, TIER_ANNOTATION, NetworkTopology
from superpod.scheduling.gang import Gang

_SHOWN = 40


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
