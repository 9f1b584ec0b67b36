"""Tells which members of a SuperPod take the pods of a gang."""

from collections.abc import Sequence

from superpod.api.node import Node

# Kubernetes gives these taints to a node that has a problem, such as a full disk.
_BUILT_IN = "node.kubernetes.io/"


def open_nodes(members: Sequence[Node]) -> list[str]:
    """Name the members that are Ready, not cordoned, and have no taint that keeps a gang off.

    An operator's taint on every member reserves the SuperPod, so its gangs tolerate that one.
    """
    repelling = [{t for t in n.spec.taints if t.effect != "PreferNoSchedule"} for n in members]
    common = set.intersection(*repelling) if members else set()
    tolerated = {t for t in common if not (t.is_ours or t.key.startswith(_BUILT_IN))}
    pairs = zip(members, repelling, strict=True)
    return [node.metadata.name for node, taints in pairs if node.usable and taints <= tolerated]
