"""Names what a Job or a gang asks for that the stand-in does not do, for an Event about it."""

from collections.abc import Iterator, Sequence

from simulator.workloads.job_phases import ACTIONS, EVENTS, events_of
from simulator.workloads.objects import Document, Pod, PodGroup

REASON = "NotSimulated"
_PLUGINS = ("svc", "ssh", "env")


def message(omission: str) -> str:
    return f"The stand-in for Volcano ignores {omission}. Set VOLCANO_BIN to run real Volcano."


def of_job(job: Document) -> Iterator[str]:
    spec, tasks = job.spec, job.spec.get("tasks", ())
    yield from (f"the plugin {name}" for name in spec.get("plugins", {}) if name not in _PLUGINS)
    if spec.get("volumes"):
        yield "the Job's volumes"
    for key in ("dependsOn", "topologyPolicy"):
        if any(task.get(key) not in (None, "none") for task in tasks):
            yield f"a task's {key}"
    for policy in (p for owner in (spec, *tasks) for p in owner.get("policies", ())):
        if "timeout" in policy:
            yield "a policy with a timeout"
        if policy.get("action") not in ACTIONS:
            yield f"a policy with the action {policy.get('action', '')!r}"
        yield from (f"a policy for the event {e!r}" for e in sorted(events_of(policy) - EVENTS))


def of_gang(group: PodGroup, pods: Sequence[Pod], queue: Document | None) -> Iterator[str]:
    if group.spec.priority_class_name or any(pod.spec.priority_class_name for pod in pods):
        yield "priorities: the oldest gang that fits is placed first, and none is preempted"
    for key in ("capability", "deserved", "guarantee", "affinity"):
        if queue and queue.spec.get(key):
            yield f"the {key} of the queue {queue.metadata.name}"
    for pod in pods:
        yield from _of_pod(pod)


def _of_pod(pod: Pod) -> Iterator[str]:
    spec, labels = pod.spec, pod.metadata.labels
    if spec.affinity.pod_affinity.required:
        yield "pod affinity"
    for term in spec.affinity.pod_anti_affinity.required:
        own = term.label_selector and term.label_selector.matches(labels)
        if not (own and term.topology_key == "kubernetes.io/hostname"):
            yield "pod anti-affinity, except that which keeps a gang's pods on different nodes"
    if spec.topology_spread_constraints:
        yield "topology spread constraints"
    if spec.resource_claims:
        yield "resource claims"
    if any("persistentVolumeClaim" in volume for volume in spec.volumes):
        yield "volume claims"
