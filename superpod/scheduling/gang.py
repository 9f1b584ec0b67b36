"""Gangs: the pods that the scheduler starts together or not at all."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from msgspec import structs

from superpod.api.meta import WorkloadMeta
from superpod.api.pod import Pod, PodSpec
from superpod.api.volcano import (
    MODE_ANNOTATION,
    TIER_ANNOTATION,
    Job,
    PodGroup,
    SubGroupPolicy,
    Task,
)
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.shape import Shape

MOST_REPLICAS = 100_000
UNREAD_GROUP_ANNOTATION = "scheduling.volcano.sh/group-name"


@dataclass(frozen=True)
class Gang:
    """Describes a PodGroup, a Volcano Job or one of their sub-groups, with its pods."""

    kind: str
    metadata: WorkloadMeta
    constraint: Constraint
    size: int
    """The fewest pods with which it runs."""
    pods: Sequence[Pod] = ()
    job: Job | None = None
    sub_group_policies: Sequence[SubGroupPolicy] = ()
    sub_group: str = ""
    """The name of the sub-group, if this is one."""
    strays: Sequence[Pod] = ()
    """The pods that name it only in an annotation which the scheduler does not read."""

    @classmethod
    def of_job(cls, job: Job, pods: Sequence[Pod] = ()) -> Self:
        spec = job.spec
        size = spec.min_available or sum(
            task.replicas if task.min_available is None else task.min_available
            for task in spec.tasks
        )
        policies = [policy for task in spec.tasks if (policy := task.sub_group_policy)]
        constraint = Constraint.of(spec.network_topology)
        return cls("Job", job.metadata, constraint, size, pods, job, policies)

    @classmethod
    def of_podgroup(cls, group: PodGroup, pods: Sequence[Pod], job: Job | None) -> Self:
        spec, constraint = group.spec, Constraint.of(group.spec.network_topology)
        return cls(
            "PodGroup",
            group.metadata,
            constraint,
            spec.min_member,
            pods,
            job,
            spec.sub_group_policy,
        )

    @property
    def subject(self) -> str:
        return f"{self.kind}/{self.metadata.key}"

    @property
    def job_uid(self) -> str:
        """The uid of its Volcano Job, or of whatever else owns its PodGroup."""
        if self.job:
            return self.job.metadata.uid
        return next((owner.uid for owner in self.metadata.owner_references), "")

    @cached_property
    def live(self) -> list[Pod]:
        """Its pods that have not ended, and are not being deleted."""
        return [pod for pod in self.pods if not (pod.ended or pod.metadata.deletion_timestamp)]

    @cached_property
    def bound(self) -> list[Pod]:
        """Its live pods that have a node."""
        return [pod for pod in self.live if pod.spec.node_name]

    @cached_property
    def nodes(self) -> set[str]:
        """The nodes of its live pods."""
        return {pod.spec.node_name for pod in self.bound}

    @property
    def succeeded(self) -> int:
        """How many of its pods have succeeded, if a Job has counted them."""
        return self.job.status.succeeded if self.job else 0

    @property
    def missing(self) -> int:
        """How many more pods need a node before it can run. Those that have succeeded count."""
        return max(0, self.size - len(self.bound) - self.succeeded)

    @property
    def has_hard_constraint(self) -> bool:
        """Whether the gang has one, or any of its sub-groups."""
        topologies = (policy.network_topology for policy in self.sub_group_policies)
        return self.constraint.hard or any(Constraint.of(t).hard for t in topologies)

    def under(self, constraint: Constraint) -> Self:
        return replace(self, constraint=constraint)

    def unbound(self, pods: Iterable[Pod]) -> Self:
        """Return the gang as it is once these pods have been created again, and wait for nodes."""
        again = {
            pod.metadata.name: structs.replace(pod, spec=structs.replace(pod.spec, node_name=""))
            for pod in pods
        }
        return replace(self, pods=[again.get(pod.metadata.name, pod) for pod in self.pods])

    def policy_of(self, pod: Pod) -> SubGroupPolicy | None:
        """Return the first policy that puts the pod in a sub-group."""
        labels = pod.metadata.labels
        return next((p for p in self.sub_group_policies if p.sub_group_of(labels)), None)

    def sub_groups_on(self, nodes: Collection[str]) -> list[str]:
        """Name the sub-groups with pods on these nodes, unless it has other pods there too."""
        pods = [pod for pod in self.bound if pod.spec.node_name in nodes]
        if not all(map(self.policy_of, pods)):
            return []
        return [part.sub_group for part in self.sub_groups if not part.nodes.isdisjoint(nodes)]

    def has_enough_sub_groups(self, is_whole: Callable[["Gang"], bool]) -> bool:
        """Tell whether each policy has its `minSubGroups`, counting those that pass this test."""
        if not any(policy.min_sub_groups for policy in self.sub_group_policies):
            return True
        whole = [self.policy_of(part.pods[0]) for part in self.sub_groups if is_whole(part)]
        return all(whole.count(p) >= p.min_sub_groups for p in self.sub_group_policies)

    @cached_property
    def sub_groups(self) -> list["Gang"]:
        """The parts with a constraint of their own. A pod follows the first policy that fits."""
        parts = defaultdict[tuple[int, str], list[Pod]](list)
        for pod in self.pods:
            for number, policy in enumerate(self.sub_group_policies):
                if name := policy.sub_group_of(pod.metadata.labels):
                    parts[number, name].append(pod)
                    break
        found = []
        for (number, name), pods in sorted(parts.items()):
            policy = self.sub_group_policies[number]
            constraint, size = Constraint.of(policy.network_topology), policy.sub_group_size
            found.append(Gang(self.kind, self.metadata, constraint, size, pods, sub_group=name))
        return found

    @property
    def topology_annotations(self) -> Mapping[str, str]:
        """The annotations that ask for a topology in places where Volcano does not read them."""
        tasks = self.job.spec.tasks if self.job else ()
        places = [task.template.metadata.annotations for task in tasks]
        places += [meta.annotations for meta in (*(p.metadata for p in self.live), self.metadata)]
        every = {key: value for place in places for key, value in place.items()}
        return {key: every[key] for key in (MODE_ANNOTATION, TIER_ANNOTATION) if key in every}

    @property
    def meant_for_one_superpod(self) -> bool:
        if self.constraint.stated:
            return self.constraint.one_superpod
        asked = self.topology_annotations
        return asked.get(TIER_ANNOTATION) == "1" and asked.get(MODE_ANNOTATION) != "soft"

    @cached_property
    def confined_parts(self) -> list["Gang"]:
        """The gang and its sub-groups, as far as each is meant for one HyperNode of any tier."""
        parts = (self, *self.sub_groups)
        return [part for part in parts if part.constraint.hard or part.meant_for_one_superpod]

    @property
    def queued_tasks(self) -> Sequence[Task]:
        """The tasks of a Job that has no pods yet, and so can only be judged by its templates."""
        return self.job.spec.tasks if self.job and not self.live else ()

    def spec_of(self, task: Task, defaults: PodDefaults) -> PodSpec:
        """Return the spec that the task's pods have once they are admitted."""
        return defaults.admit(task.template.spec, self.metadata.namespace)

    def shape_of(self, task: Task, defaults: PodDefaults) -> Shape:
        meta = self.job.metadata if self.job else self.metadata
        # Volcano puts these on each pod, and the task's anti-affinity may select them.
        labels = task.template.metadata.labels | {
            "volcano.sh/job-name": meta.name,
            "volcano.sh/job-namespace": meta.namespace,
            "volcano.sh/task-spec": task.name,
        }
        return Shape.of(self.spec_of(task, defaults), labels)

    def waiting(self, defaults: PodDefaults) -> list[Shape]:
        """Return a shape for each pod that has no node, or that is yet to be made."""
        shapes = [Shape.of(p.spec, p.metadata.labels) for p in self.live if not p.spec.node_name]
        for task in self.queued_tasks:
            shapes += [self.shape_of(task, defaults)] * min(task.replicas, MOST_REPLICAS)
        return shapes


def find_gangs(groups: Iterable[PodGroup], jobs: Iterable[Job], pods: Iterable[Pod]) -> list[Gang]:
    """Return the gangs that have not ended: each PodGroup, and each Job that has none."""
    members = defaultdict[str | None, list[Pod]](list)
    strays = defaultdict[str, list[Pod]](list)
    for pod in pods:
        members[pod.group].append(pod)
        named = pod.metadata.annotations.get(UNREAD_GROUP_ANNOTATION)
        if named and pod.group != (key := f"{pod.metadata.namespace}/{named}"):
            strays[key].append(pod)
    without_group = {job.metadata.uid: job for job in jobs}
    found = []
    for group in groups:
        owners = (without_group.pop(owner.uid, None) for owner in group.metadata.owner_references)
        job = next(filter(None, owners), None)
        gang = Gang.of_podgroup(group, members[group.metadata.key], job)
        # Volcano says Completed while pods still wait, if minMember is 0 or that many have ended.
        ended = group.status.phase == "Completed" and len(gang.live) == len(gang.bound)
        if not (ended or (job and job.finished)):
            found.append(gang)
    # A Job keeps its pods if somebody deletes its PodGroup, which has this name.
    found += [
        Gang.of_job(job, members[f"{job.metadata.key}-{uid}"])
        for uid, job in without_group.items()
        if not job.finished
    ]
    return [replace(g, strays=s) if (s := strays.get(g.metadata.key)) else g for g in found]
