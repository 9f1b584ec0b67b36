"""Makes a PodGroup for each pod that names Volcano as its scheduler but has none."""

import re
from collections.abc import Mapping

from simulator.cluster.apiserver.collection import Json
from simulator.workloads.client import Client
from simulator.workloads.objects import (
    DEFAULT_QUEUE,
    PODGROUPS,
    PODS,
    SCHEDULER,
    Document,
    Pod,
    PodGroup,
    controller_reference,
)
from superpod.api.meta import Owner
from superpod.api.pod import GROUP_ANNOTATION
from superpod.api.resources import Resource
from superpod.api.volcano import MODE_ANNOTATION, TIER_ANNOTATION
from superpod.kube.transport import ApiError

_SIZE = "scheduling.volcano.sh/group-min-member"
_QUEUE = "scheduling.volcano.sh/queue-name"
_NUMBER = re.compile("[0-9]{1,9}")
_OWNERS_WITH_SIZE = ("ReplicaSet", "StatefulSet", "DaemonSet", "Job")


def needs_group(pod: Pod) -> bool:
    return pod.spec.scheduler_name == SCHEDULER and not (
        pod.group or pod.metadata.deletion_timestamp
    )


async def give_group(client: Client, groups: Mapping[str, PodGroup], pod: Pod) -> None:
    """Put the pod into the PodGroup of its controller, or into one of its own."""
    meta = pod.metadata
    owner = next((owner for owner in meta.owner_references if owner.controller), None)
    name = f"podgroup-{owner.uid if owner else meta.uid}"
    if f"{meta.namespace}/{name}" not in groups:
        reference = controller_reference(PODS, meta)
        if owner:
            reference |= {"apiVersion": owner.api_version, "kind": owner.kind}
            reference |= {"name": owner.name, "uid": owner.uid}
        spec = {
            "minMember": await _size(client, meta.namespace, owner),
            "queue": meta.annotations.get(_QUEUE, DEFAULT_QUEUE),
            "networkTopology": _topology(meta.annotations),
        }
        named = {"name": name, "namespace": meta.namespace, "ownerReferences": [reference]}
        try:
            await client.create(PODGROUPS, {"metadata": named, "spec": spec})
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
    await client.patch(PODS, meta, {"metadata": {"annotations": {GROUP_ANNOTATION: name}}})


async def _size(client: Client, namespace: str, owner: Owner | None) -> int:
    if owner is None or owner.kind not in _OWNERS_WITH_SIZE:
        return 1
    group, plural = "batch" if owner.kind == "Job" else "apps", f"{owner.kind.lower()}s"
    kind = Resource(Document, group, "v1", owner.kind, plural, namespace)
    found = await client.api.get(kind, owner.name)
    text = found.metadata.annotations.get(_SIZE, "") if found else ""
    return int(text) if _NUMBER.fullmatch(text) else 1


def _topology(annotations: Mapping[str, str]) -> Json | None:
    """Read the annotations as Volcano does: an unknown mode is hard, and a bad tier is dropped."""
    if not annotations.keys() & {MODE_ANNOTATION, TIER_ANNOTATION}:
        return None
    soft = annotations.get(MODE_ANNOTATION, "").lower() == "soft"
    tier = annotations.get(TIER_ANNOTATION, "")
    return {
        "mode": "soft" if soft else "hard",
        "highestTierAllowed": int(tier) if _NUMBER.fullmatch(tier) else None,
    }
