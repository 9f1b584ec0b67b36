"""A gang: a PodGroup, or a Volcano Job that has none yet, with its pods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from superpod.api.meta import WorkloadMeta
from superpod.api.pod import Pod
from superpod.api.volcano import MODE_ANNOTATION, TIER_ANNOTATION, Job, NetworkTopology
from superpod.doctor.survey import Survey
from superpod.scheduling.capacity import Shape


@dataclass(frozen=True)
class Gang:
    subject: str
    metadata: WorkloadMeta
    topology: NetworkTopology | None
    size: int
    pods: Sequence[Pod]
    job: Job | None

    @property
    def hard(self) -> bool:
        return self.topology is not None and self.topology.mode == "hard"

    @property
    def bound(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.spec.node_name]

    @property
    def annotations(self) -> Mapping[str, str]:
        """The topology annotations, from wherever they are that Volcano does not look."""
        tasks = self.job.spec.tasks if self.job else ()
        places = [task.template.metadata.annotations for task in tasks]
        places += [meta.annotations for meta in (*(p.metadata for p in self.pods), self.metadata)]
        every = {key: value for place in places for key, value in place.items()}
        return {key: every[key] for key in (MODE_ANNOTATION, TIER_ANNOTATION) if key in every}

    @property
    def meant_for_one_superpod(self) -> bool:
        if self.topology:
            return self.topology.one_superpod
        asked = self.annotations
        return asked.get(TIER_ANNOTATION) == "1" and asked.get(MODE_ANNOTATION) != "soft"

    def waiting(self) -> list[Shape]:
        """One for each pod without a node. A queued Job has only templates."""
        if self.pods or self.job is None:
            unbound = (pod for pod in self.pods if not pod.spec.node_name)
            return [Shape.of(pod.spec, pod.metadata.labels) for pod in unbound]
        shapes = []
        for task in self.job.spec.tasks:
            shape = Shape.of(task.template.spec, task.template.metadata.labels)
            shapes += [shape] * min(task.replicas, 100_000)
        return shapes


def gangs(survey: Survey) -> list[Gang]:
    """Those that have not ended. Without the right to read pods, they have none."""
    members: dict[str | None, list[Pod]] = {}
    for pod in survey.pods.found.values():
        if not (pod.ended or pod.metadata.deletion_timestamp):
            members.setdefault(pod.group, []).append(pod)
    jobs = {job.metadata.uid: job for job in survey.jobs.found.values()}
    found = []
    for key, group in survey.podgroups.items.items():
        owners = (jobs.pop(owner.uid, None) for owner in group.metadata.owner_references)
        job, spec = next(filter(None, owners), None), group.spec
        if group.status.phase != "Completed" and not (job and job.finished):
            pods, topology = members.get(key, []), spec.network_topology
            found.append(
                Gang(f"PodGroup/{key}", group.metadata, topology, spec.min_member, pods, job)
            )
    for job in jobs.values():
        if not job.finished:
            subject, size = f"Job/{job.metadata.key}", job.spec.gang_size
            found.append(Gang(subject, job.metadata, job.spec.network_topology, size, [], job))
    return found
