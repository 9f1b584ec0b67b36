"""MindCluster's AscendJob, as far as we read it. Its CRD is optional."""

from superpod.api.meta import Model, WorkloadMeta
from superpod.api.volcano import Task, Template, TemplateMeta, TemplateSpec

REPLICA_TYPE_LABEL = "training.kubeflow.org/replica-type"
REPLICA_INDEX_LABEL = "training.kubeflow.org/replica-index"


class _FreeMeta(Model, frozen=True):
    """The CRD has no schema for this, so an empty key of a YAML file is stored as null."""

    labels: dict[str, str | None] | None = None
    annotations: dict[str, str | None] | None = None


class _Template(Model, frozen=True):
    metadata: _FreeMeta = _FreeMeta()
    spec: TemplateSpec = TemplateSpec()


class ReplicaSpec(Model, frozen=True):
    replicas: int = 1
    template: _Template = _Template()

    def as_task(self, name: str) -> Task:
        meta = self.template.metadata
        labels, annotations = (
            {key: value or "" for key, value in (part or {}).items()}
            for part in (meta.labels, meta.annotations)
        )
        template = Template(TemplateMeta(labels, annotations), self.template.spec)
        return Task(name, self.replicas, template)


class SchedulingPolicy(Model, frozen=True):
    min_available: int | None = None
    queue: str = ""


class RunPolicy(Model, frozen=True):
    scheduling_policy: SchedulingPolicy = SchedulingPolicy()


class AscendJobSpec(Model, frozen=True):
    replica_specs: dict[str, ReplicaSpec] = {}
    """The keys are `Worker`, and the leader's type: `Master`, `Scheduler` or `Chief`."""
    run_policy: RunPolicy = RunPolicy()


class AscendJobCondition(Model, frozen=True):
    type: str = ""
    status: str = ""


class ReplicaStatus(Model, frozen=True):
    succeeded: int = 0


class AscendJobStatus(Model, frozen=True):
    conditions: tuple[AscendJobCondition, ...] | None = None
    replica_statuses: dict[str, ReplicaStatus] | None = None


class AscendJob(Model, frozen=True):
    metadata: WorkloadMeta
    spec: AscendJobSpec = AscendJobSpec()
    status: AscendJobStatus = AscendJobStatus()

    @property
    def tasks(self) -> tuple[Task, ...]:
        """The replica types under the names that their pods carry, with the leader first."""
        specs = self.spec.replica_specs.items()
        tasks = (spec.as_task(kind.lower()) for kind, spec in specs)
        return tuple(sorted(tasks, key=lambda task: task.name == "worker"))

    @property
    def min_available(self) -> int:
        stated = self.spec.run_policy.scheduling_policy.min_available
        return sum(task.replicas for task in self.tasks) if stated is None else stated

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def phase(self) -> str:
        """The latest condition that holds, such as `Running` or `Failed`."""
        return ["", *(c.type for c in self.status.conditions or () if c.status == "True")][-1]
