"""The kinds and the fields that tell why a gang waits. The controller does not pay for them."""

from collections.abc import Iterable
from typing import Any

from superpod.api import job_policies, pod, resources, volcano
from superpod.api.event import ObjectReference
from superpod.api.meta import Model, NamespacedMeta, ObjectMeta
from superpod.api.quantity import Quantities
from superpod.api.resources import Resource

DEFAULT_QUEUE = "default"


class ClaimSource(Model, frozen=True, gc=False):
    claim_name: str = ""


class Volume(Model, frozen=True, gc=False):
    persistent_volume_claim: ClaimSource | None = None


def claims_in(volumes: Iterable[Volume]) -> list[str]:
    return [v.persistent_volume_claim.claim_name for v in volumes if v.persistent_volume_claim]


class PodSpec(pod.PodSpec, frozen=True):
    volumes: tuple[Volume, ...] = ()


class Pod(pod.Pod, frozen=True):
    spec: PodSpec = PodSpec()


class TemplateSpec(volcano.TemplateSpec, frozen=True):
    volumes: tuple[Volume, ...] = ()


class Template(volcano.Template, frozen=True):
    spec: TemplateSpec = TemplateSpec()


class Task(job_policies.TaskWithPolicies, frozen=True):
    template: Template = Template()
    depends_on: dict[str, Any] = {}


class JobVolume(Model, frozen=True):
    volume_claim_name: str = ""


class JobSpec(job_policies.SpecWithPolicies, frozen=True):
    tasks: tuple[Task, ...] = ()
    volumes: tuple[JobVolume, ...] = ()


class JobState(volcano.Phase, frozen=True):
    last_transition_time: str | None = None


class JobStatus(volcano.JobStatus, frozen=True):
    state: JobState = JobState()
    failed: int = 0


class Job(job_policies.JobWithPolicies, frozen=True):
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()


class PodGroupSpec(volcano.PodGroupSpec, frozen=True):
    queue: str = ""
    min_resources: Quantities = {}
    min_task_member: dict[str, int] = {}


class GroupCondition(Model, frozen=True, gc=False):
    type: str = ""
    status: str = ""
    message: str = ""


class PodGroupStatus(volcano.Phase, frozen=True):
    conditions: tuple[GroupCondition, ...] = ()
    succeeded: int = 0
    failed: int = 0


class PodGroup(volcano.PodGroup, frozen=True):
    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()

    @property
    def queue(self) -> str:
        return self.spec.queue or DEFAULT_QUEUE


class Guarantee(Model, frozen=True):
    resource: Quantities = {}


class QueueSpec(Model, frozen=True):
    weight: int = 1
    parent: str = ""
    capability: Quantities = {}
    guarantee: Guarantee = Guarantee()


class QueueStatus(Model, frozen=True):
    state: str = ""
    allocated: Quantities = {}


class Queue(Model, frozen=True):
    metadata: ObjectMeta
    spec: QueueSpec = QueueSpec()
    status: QueueStatus = QueueStatus()


class ClaimSpec(Model, frozen=True):
    storage_class_name: str = ""


class Claim(Model, frozen=True):
    metadata: NamespacedMeta
    spec: ClaimSpec = ClaimSpec()
    status: volcano.Phase = volcano.Phase()


class RecordedEvent(Model, frozen=True):
    """Holds an Event of any writer. Those of the newer API lack most of the older fields."""

    metadata: NamespacedMeta
    involved_object: ObjectReference = ObjectReference("", "", "")
    type: str = ""
    reason: str = ""
    message: str = ""
    last_timestamp: str | None = None
    reporting_component: str = ""


PODS = resources.PODS.read_as(Pod)
JOBS = resources.JOBS.read_as(Job)
PODGROUPS = resources.PODGROUPS.read_as(PodGroup)
EVENTS = resources.EVENTS.read_as(RecordedEvent)
QUEUES = Resource(Queue, PODGROUPS.group, PODGROUPS.version, "Queue", "queues")
CLAIMS = Resource(Claim, "", "v1", "PersistentVolumeClaim", "persistentvolumeclaims")
