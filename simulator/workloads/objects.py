"""The kinds that the stand-in and the kubelets watch, with the fields that the product skips."""

from dataclasses import replace
from typing import Any

from simulator.cluster.apiserver.collection import Json
from superpod.api import pod, resources, volcano
from superpod.api.hypernode import HyperNode
from superpod.api.meta import Model, WorkloadMeta, to_time
from superpod.api.quantity import Quantities
from superpod.api.resources import Resource

SCHEDULER = "volcano"
DEFAULT_QUEUE = "default"
VOLCANO_NAMESPACE = "volcano-system"
TASK = "volcano.sh/task-spec"


class Document(Model, frozen=True):
    """Holds an object whose spec and status stay JSON."""

    metadata: WorkloadMeta
    spec: Json = {}
    status: Json = {}


class Container(pod.Container, frozen=True):
    image: str = ""


class Affinity(pod.Affinity, frozen=True):
    pod_affinity: pod.PodAntiAffinity = pod.PodAntiAffinity()


class PodSpec(pod.PodSpec, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    affinity: Affinity = Affinity()
    restart_policy: str = "Always"
    priority_class_name: str = ""
    topology_spread_constraints: tuple[Json, ...] = ()
    resource_claims: tuple[Json, ...] = ()
    volumes: tuple[Json, ...] = ()


class ContainerStatus(pod.ContainerStatus, frozen=True):
    restart_count: int = 0
    state: Json = {}
    last_state: Json = {}


class PodCondition(pod.PodCondition, frozen=True):
    status: str = ""
    message: str = ""


class PodStatus(pod.PodStatus, frozen=True):
    conditions: tuple[PodCondition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    start_time: str = ""


class Pod(pod.Pod, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    def condition(self, kind: str) -> PodCondition:
        return next((c for c in self.status.conditions if c.type == kind), PodCondition(kind))


class PodGroupSpec(volcano.PodGroupSpec, frozen=True):
    queue: str = DEFAULT_QUEUE
    priority_class_name: str = ""
    min_resources: Quantities = {}
    min_task_member: dict[str, int] = {}


class PodGroupStatus(volcano.Phase, frozen=True):
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    conditions: tuple[PodCondition, ...] = ()


class PodGroup(volcano.PodGroup, frozen=True):
    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()


class CountedHyperNode(HyperNode, frozen=True):
    status: Json = {}


class Command(Model, frozen=True):
    metadata: WorkloadMeta
    action: str = ""
    target: Json = {}


PODS = resources.PODS.read_as(Pod)
PODGROUPS = resources.PODGROUPS.read_as(PodGroup)
JOBS = resources.JOBS.read_as(Document)
HYPERNODES = resources.HYPERNODES.read_as(CountedHyperNode)
QUEUES = Resource(Document, PODGROUPS.group, PODGROUPS.version, "Queue", "queues")
COMMANDS = Resource(Command, "bus.volcano.sh", "v1alpha1", "Command", "commands")
SERVICES = Resource(Document, "", "v1", "Service", "services")
SCHEDULER_CONFIGS = replace(resources.CONFIGMAPS, namespace=VOLCANO_NAMESPACE)


def timestamp(seconds: float) -> str:
    return to_time(seconds).strftime("%Y-%m-%dT%H:%M:%SZ")


def controller_reference(kind: Resource[Any], meta: WorkloadMeta) -> Json:
    """Return the owner reference that makes this object the controller of another."""
    named = {"apiVersion": kind.api_version, "kind": kind.kind, "name": meta.name, "uid": meta.uid}
    return named | {"controller": True, "blockOwnerDeletion": True}
