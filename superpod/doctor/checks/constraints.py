"""Checks for hard constraints that Volcano will silently ignore."""

from collections.abc import Iterator

from superpod.api.pod import GROUP_ANNOTATION
from superpod.api.volcano import MODE_ANNOTATION
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding
from superpod.output.wording import listing
from superpod.scheduling.constraint import HyperNodeTree
from superpod.scheduling.gang import Gang
from superpod.scheduling.requests import requests_of
from superpod.topology.index import Index

_DEFAULT = "default-scheduler"
_OTHER_GROUP_ANNOTATION = "scheduling.volcano.sh/group-name"
_SPEC = "spec.networkTopology: {mode: hard, highestTierAllowed: 1}"
_LINK = "kubectl set env deployment/kube-matrix-controller -n kube-system HYPERNODE_ENABLED=true"


def ignored(cluster: Cluster) -> Iterator[Finding]:
    for gang in cluster.gangs:
        if not gang.constraint.stated and (asked := gang.topology_annotations):
            yield finding(
                "constraint-in-annotations",
                gang.subject,
                f"Volcano does not read {min(asked)} from a PodGroup, a Job or their pods,"
                " so the gang may land anywhere",
                _fix(gang),
                "warning" if asked.get(MODE_ANNOTATION) == "soft" else None,
            )
    for gang in cluster.gangs:
        if gang.constraint.hard:
            yield from _tier(gang, cluster.hypernode_tree)
    # A Job that is still queued has no PodGroup, so this raises if Jobs could not be read.
    cluster.jobs.require()


def _tier(gang: Gang, tree: HyperNodeTree) -> Iterator[Finding]:
    tier, name, highest = gang.constraint.tier, gang.constraint.tier_name, tree.highest_tier
    if highest is None:
        message = "the cluster has no HyperNodes, so its hard constraint is ignored"
        yield finding("constraint-no-hypernodes", gang.subject, message, _LINK)
    if tree.tier_of(gang.constraint) is None and not (name and highest is None):
        cause = f"no HyperNode has the tierName {name!r}" if name else "it gives no tier"
        message = f"{cause}, so its hard constraint is ignored"
        yield finding("constraint-no-tier", gang.subject, message, _fix(gang))
    elif tier is not None and tier < 1:
        message = f"no HyperNode has tier {tier}; a SuperPod is tier 1"
        yield finding("constraint-no-tier", gang.subject, message, _fix(gang))
    # Where somebody has built higher tiers, asking for one of them is deliberate.
    elif tier is not None and tier > max(1, highest or 1):
        message = f"tier {tier} is above every HyperNode, and so allows the whole cluster"
        yield finding("constraint-tier-too-high", gang.subject, message, _fix(gang))


def without_requests(cluster: Cluster) -> Iterator[Finding]:
    for gang in cluster.gangs:
        if not gang.constraint.hard:
            continue
        cluster.pods.require()
        specs = {pod.metadata.name: pod.spec for pod in gang.live}
        for number, task in enumerate(gang.queued_tasks):
            specs[f"those of task {task.name or number}"] = gang.spec_of(task, cluster.pod_defaults)
        if bare := sorted(name for name, spec in specs.items() if not requests_of(spec)):
            cluster.require_pod_defaults(gang)
            yield finding(
                "constraint-no-requests",
                gang.subject,
                f"pods that request nothing are placed outside the constraint: {listing(bare)}",
                "give each pod resources.requests",
            )


def bypassed(cluster: Cluster) -> Iterator[Finding]:
    """Find the pods that Volcano does not place, or does not place as members of their gang."""
    hard = {gang.metadata.key: gang for gang in cluster.gangs if gang.constraint.hard}
    for gang in hard.values():
        if foreign := [p.metadata.name for p in gang.live if p.spec.scheduler_name == _DEFAULT]:
            message = f"{_DEFAULT} knows nothing of the constraint, and places {listing(foreign)}"
            fix = "create the pods again with schedulerName: volcano"
            yield finding("constraint-bypassed", gang.subject, message, fix)
    strays = Index[str]()
    for pod in cluster.pods.items.values() if hard else ():
        meta = pod.metadata
        key = f"{meta.namespace}/{meta.annotations.get(_OTHER_GROUP_ANNOTATION, '')}"
        if key in hard and pod.group != key:
            strays.add(key, meta.name)
    for key in strays:
        yield finding(
            "constraint-bypassed",
            hard[key].subject,
            f"the scheduler does not read {_OTHER_GROUP_ANNOTATION}, so these are not in the gang:"
            f" {listing(strays[key])}",
            f"create the pods again with the annotation {GROUP_ANNOTATION}",
        )


def _fix(gang: Gang) -> str:
    return f"create the Job again with {_SPEC}" if gang.job else f"set {_SPEC}"
