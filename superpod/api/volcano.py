"""Volcano's PodGroup and Job, as far as we read them."""

from collections.abc import Mapping

from superpod.api.meta import Model, WorkloadMeta
from superpod.api.pod import Container, PodSpec
from superpod.api.selector import LabelSelector

MODE_ANNOTATION = "volcano.sh/network-topology-mode"
TIER_ANNOTATION = "volcano.sh/network-topology-highest-tier"
FINISHED_PHASES = frozenset(
    {"Completing", "Completed", "Aborting", "Aborted", "Terminating", "Terminated", "Failed"}
)


class NetworkTopology(Model, frozen=True):
    mode: str = "hard"
    highest_tier_allowed: int | None = None
    highest_tier_name: str = ""


class SubGroupPolicy(Model, frozen=True):
    """Splits the pods that it selects into sub-groups, by their values of some labels."""

    name: str = ""
    sub_group_size: int = 1
    label_selector: LabelSelector = LabelSelector()
    match_label_keys: tuple[str, ...] = ()
    network_topology: NetworkTopology | None = None
    min_sub_groups: int = 0

    def sub_group_of(self, labels: Mapping[str, str]) -> str | None:
        """Name the sub-group of a pod. Volcano ignores a policy without `matchLabelKeys`."""
        values = [labels.get(key, "") for key in self.match_label_keys]
        if values and all(values) and self.label_selector.matches(labels):
            return "-".join([self.name, *values])
        return None


class PodGroupSpec(Model, frozen=True):
    min_member: int = 0
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[SubGroupPolicy, ...] = ()


class Phase(Model, frozen=True):
    phase: str = ""
    reason: str = ""


class PodGroup(Model, frozen=True):
    metadata: WorkloadMeta
    spec: PodGroupSpec = PodGroupSpec()
    status: Phase = Phase()


class TemplateMeta(Model, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Variable(Model, frozen=True, gc=False):
    name: str = ""
    value: str = ""


class TemplateContainer(Container, frozen=True):
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()


class TemplateSpec(PodSpec, frozen=True):
    containers: tuple[TemplateContainer, ...] = ()
    init_containers: tuple[TemplateContainer, ...] = ()


class Template(Model, frozen=True):
    metadata: TemplateMeta = TemplateMeta()
    spec: TemplateSpec = TemplateSpec()


class PartitionPolicy(Model, frozen=True):
    total_partitions: int = 0
    partition_size: int = 1
    network_topology: NetworkTopology | None = None
    min_partitions: int = 0


class Task(Model, frozen=True):
    name: str = ""
    replicas: int = 0
    template: Template = Template()
    min_available: int | None = None
    partition_policy: PartitionPolicy | None = None

    @property
    def sub_group_policy(self) -> SubGroupPolicy | None:
        """The policy that Volcano's Job controller makes of the task's partitions."""
        if not (partitions := self.partition_policy):
            return None
        return SubGroupPolicy(
            self.name,
            partitions.partition_size,
            LabelSelector({"volcano.sh/task-spec": self.name}),
            ("volcano.sh/partition-id",),
            partitions.network_topology,
            partitions.min_partitions,
        )


class JobSpec(Model, frozen=True):
    min_available: int = 0
    tasks: tuple[Task, ...] = ()
    network_topology: NetworkTopology | None = None
    queue: str = ""
    priority_class_name: str = ""
    plugins: dict[str, tuple[str, ...] | None] = {}


class JobCondition(Model, frozen=True):
    status: str = ""
    """A phase that the Job has been in."""


class TaskStatus(Model, frozen=True):
    phase: dict[str, int] = {}
    """The number of its pods in each phase."""

    @property
    def succeeded(self) -> int:
        return self.phase.get("Succeeded", 0)


class JobStatus(Model, frozen=True):
    state: Phase = Phase()
    succeeded: int = 0
    retry_count: int = 0
    conditions: tuple[JobCondition, ...] = ()
    task_status_count: dict[str, TaskStatus] = {}


class Job(Model, frozen=True):
    metadata: WorkloadMeta
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()

    @property
    def finished(self) -> bool:
        return self.status.state.phase in FINISHED_PHASES
