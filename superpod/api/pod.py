"""The fields of a Pod that decide where it fits, and whose it is."""

import msgspec

from superpod.api.meta import Model, WorkloadMeta
from superpod.api.node import Taint
from superpod.api.quantity import Quantities
from superpod.api.selector import LabelSelector, NodeTerm

GROUP_ANNOTATION = "scheduling.k8s.io/group-name"
NOT_ENDED = "status.phase!=Succeeded,status.phase!=Failed"
"""The field selector for pods that have not ended."""
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Resources(Model, frozen=True):
    requests: Quantities = {}
    limits: Quantities = {}

    @property
    def effective(self) -> Quantities:
        """The requests, where a limit stands in for a missing one as it will in a pod."""
        return self.limits | self.requests


class Port(Model, frozen=True, gc=False):
    container_port: int = 0
    host_port: int = 0
    protocol: str = "TCP"


class Container(Model, frozen=True):
    name: str = ""
    resources: Resources = Resources()
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """Whether an init container goes on running beside the others."""
        return self.restart_policy == "Always"


class Toleration(Model, frozen=True, gc=False):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.key in ("", taint.key)
            and self.effect in ("", taint.effect)
            and (self.operator == "Exists" or self.value == taint.value)
        )


class NodeTerms(Model, frozen=True):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class NodeAffinity(Model, frozen=True):
    required: NodeTerms | None = msgspec.field(default=None, name=_REQUIRED)


class PodTerm(Model, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None


class PodAntiAffinity(Model, frozen=True):
    required: tuple[PodTerm, ...] = msgspec.field(default=(), name=_REQUIRED)


class Affinity(Model, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_anti_affinity: PodAntiAffinity = PodAntiAffinity()


class Gate(Model, frozen=True, gc=False):
    pass


class PodSpec(Model, frozen=True):
    node_name: str = ""
    scheduler_name: str = ""
    runtime_class_name: str = ""
    host_network: bool = False
    scheduling_gates: tuple[Gate, ...] = ()
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: Quantities = {}
    tolerations: tuple[Toleration, ...] = ()
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    termination_grace_period_seconds: int = 30
    priority_class_name: str = ""
    active_deadline_seconds: int | None = None


class ContainerStatus(Model, frozen=True, gc=False):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: Quantities = {}


class PodCondition(Model, frozen=True, gc=False):
    type: str = ""
    reason: str = ""


class PodStatus(Model, frozen=True, gc=False):
    phase: str = ""
    conditions: tuple[PodCondition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()

    @property
    def resize_is_infeasible(self) -> bool:
        """Whether the kubelet has refused a change of the containers' requests for good."""
        return PodCondition("PodResizePending", "Infeasible") in self.conditions


class Pod(Model, frozen=True):
    metadata: WorkloadMeta
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def ended(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def is_workload(self) -> bool:
        """False for a DaemonSet's pods and static pods, which come with the node."""
        return not any(o.kind in ("DaemonSet", "Node") for o in self.metadata.owner_references)

    @property
    def group(self) -> str | None:
        """The key of its Volcano PodGroup."""
        name = self.metadata.annotations.get(GROUP_ANNOTATION)
        return f"{self.metadata.namespace}/{name}" if name else None


class Binding(Model, frozen=True, gc=False):
    node_name: str = ""


class OccupantMeta(Model, frozen=True, gc=False):
    key: str
    resource_version: str
    deletion_timestamp: str | None = None

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def uid(self) -> str:
        """Only a writer needs the uid, so it is not kept."""
        return ""


class Occupant(Model, frozen=True, gc=False):
    """Holds what the controller keeps of a Pod. The last four fields are empty outside a gang."""

    metadata: OccupantMeta
    spec: Binding
    is_workload: bool
    """False for a DaemonSet's pods and static pods, which come with the node."""
    annotations: tuple[tuple[str, str], ...] = ()
    label_keys: tuple[str, ...] = ()
    label_values: tuple[str, ...] = ()
    demands: bytes = b""
    """The scheduler and the requests of its spec, as JSON."""
