"""Records in an object's annotations which of its members were placed by their reports.

A short record is a list of names. A long one is a bit mask, so that it fits for any number of
members.
"""

import re
from collections.abc import Iterable, Mapping

from superpod.api.meta import ObjectMeta
from superpod.api.names import REPORTED_ANNOTATION, REPORTED_MASK_ANNOTATION, node_hash

# Kubernetes allows 256 KiB for all of an object's annotations, and others write some too.
_LONGEST_LIST = 32 * 1024


def reported_annotations(by_hardware: Mapping[str, bool]) -> dict[str, str]:
    """Return the annotations for all these members. An empty value removes the annotation."""
    listed = ",".join(name for name, reported in by_hardware.items() if reported)
    if len(listed) <= _LONGEST_LIST:
        return {REPORTED_ANNOTATION: listed, REPORTED_MASK_ANNOTATION: ""}
    mask = sum(by_hardware[name] << bit for bit, name in enumerate(sorted(by_hardware)))
    return {REPORTED_ANNOTATION: "", REPORTED_MASK_ANNOTATION: f"{node_hash(by_hardware)}:{mask:x}"}


def reported_members(meta: ObjectMeta, members: Iterable[str]) -> set[str]:
    """Read the names back. A mask counts only with the member list that it was written for."""
    found = set(meta.annotations.get(REPORTED_ANNOTATION, "").split(",")) - {""}
    if match := re.fullmatch(
        r"(.+):([0-9a-f]+)", meta.annotations.get(REPORTED_MASK_ANNOTATION, "")
    ):
        names, mask = sorted(members), int(match[2], 16)
        if match[1] == node_hash(names):
            found.update(name for bit, name in enumerate(names) if mask >> bit & 1)
    return found
