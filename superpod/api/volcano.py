"""Volcano's PodGroup and Job, as far as we read them."""

from superpod.api.meta import Model, WorkloadMeta
from superpod.api.pod import PodSpec
from superpod.api.quantity import Quantities

MODE_ANNOTATION = "volcano.sh/network-topology-mode"
TIER_ANNOTATION = "volcano.sh/network-topology-highest-tier"
FINISHED_PHASES = frozenset(
    {"Completing", "Completed", "Aborting", "Aborted", "Terminating", "Terminated", "Failed"}
)


class NetworkTopology(Model, frozen=True):
    mode: str = "hard"
    highest_tier_allowed: int | None = None
    highest_tier_name: str = ""

    @property
    def one_superpod(self) -> bool:
        if self.highest_tier_allowed is None:
            return self.mode == "hard" and self.highest_tier_name == "superpod"
        return self.mode == "hard" and self.highest_tier_allowed <= 1


class PodGroupSpec(Model, frozen=True):
    min_member: int = 0
    min_resources: Quantities = {}
    network_topology: NetworkTopology | None = None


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


class Template(Model, frozen=True):
    metadata: TemplateMeta = TemplateMeta()
    spec: PodSpec = PodSpec()


class PartitionPolicy(Model, frozen=True):
    pass


class Task(Model, frozen=True):
    name: str = ""
    replicas: int = 0
    template: Template = Template()
    partition_policy: PartitionPolicy | None = None


class JobSpec(Model, frozen=True):
    min_available: int = 0
    tasks: tuple[Task, ...] = ()
    network_topology: NetworkTopology | None = None

    @property
    def gang_size(self) -> int:
        """The fewest pods with which it runs."""
        return self.min_available or sum(task.replicas for task in self.tasks)

    @property
    def one_superpod(self) -> bool:
        return self.network_topology is not None and self.network_topology.one_superpod


class JobCondition(Model, frozen=True):
    status: str = ""
    """A phase that the Job has been in."""


class JobStatus(Model, frozen=True):
    state: Phase = Phase()
    succeeded: int = 0
    retry_count: int = 0
    conditions: tuple[JobCondition, ...] = ()


class Job(Model, frozen=True):
    metadata: WorkloadMeta
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()

    @property
    def finished(self) -> bool:
        return self.status.state.phase in FINISHED_PHASES
