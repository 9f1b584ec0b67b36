"""SuperPod: the nodes that share one id."""

from typing import Literal

from superpod.api.meta import Condition, Model, ObjectMeta, Time

REPORTS_CURRENT = "ReportsCurrent"
FABRIC_HEALTHY = "FabricHealthy"
MEMBERSHIP_CONSISTENT = "MembershipConsistent"
HYPERNODE_READY = "HyperNodeReady"
TIERS_CONSISTENT = "TiersConsistent"
NODES_LABELLED = "NodesLabelled"
NODES_TAINTED = "NodesTainted"
UP_TO_DATE = "UpToDate"

Source = Literal["label", "report", "mindcluster", "peers"]
LINK_MISSING = "LinkMissing"
NODE_OFFLINE = "NodeOffline"
URMA_FAULT = "UrmaFault"
LINK_DEGRADED = "LinkDegraded"
SERVER_MISSING = "ServerMissing"
FAULT_REASONS = (LINK_MISSING, NODE_OFFLINE, URMA_FAULT, LINK_DEGRADED, SERVER_MISSING)
"""The gravest comes first."""
NOT_APPLICABLE = "NotApplicable"
FOREIGN_PARENT = "ForeignParent"


class Memory(Model, frozen=True, gc=False):
    total: str
    used: str | None = None


class GroupNode(Model, frozen=True, gc=False):
    name: str
    ip: str | None = None
    memory: Memory | None = None


class Group(Model, frozen=True):
    name: str
    tier: int
    nodes: tuple[GroupNode, ...] = ()
    hyper_node_ref: str | None = None


class SuperPodSpec(Model, frozen=True):
    super_pod_id: str
    tier: int
    groups: tuple[Group, ...]
    hyper_node_ref: str | None = None


class MemberStatus(Model, frozen=True, gc=False):
    name: str
    source: Source
    slot_id: int | None = None
    host_name: str | None = None
    held_since: Time | None = None
    reported_id: str | None = None
    seen_with_peers: bool = False


class FaultStatus(Model, frozen=True):
    reason: str
    nodes: tuple[str, ...]
    message: str
    since: Time
    until: Time | None = None
    across_split: bool = False

    @property
    def key(self) -> tuple[str, tuple[str, ...]]:
        return self.reason, self.nodes


class AcceptedCabling(Model, frozen=True):
    nodes: tuple[str, ...]
    cables: int


QuarantineState = Literal[
    "Pending", "HeldBack", "Exempt", "NotReady", "Tainted", "Releasing", "Released"
]


class Quarantine(Model, frozen=True):
    """Records that a fault calls for taking one node out, and how far that has got."""

    node: str
    state: QuarantineState
    reason: str
    message: str
    since: Time
    """This is when the node entered its state."""
    release_at: Time | None = None
    last_released: Time | None = None
    relapses: int = 0
    dry_run: bool = False

    @property
    def out(self) -> bool:
        """Whether the node is to have the taint, or would have it but for a dry run."""
        return self.state in ("Tainted", "Releasing")


class Parent(Model, frozen=True, gc=False):
    """Names a group of SuperPods that one belongs to, and the Node label that says so."""

    name: str
    """This is the name of the group's HyperNode, whether or not HyperNodes are kept."""
    tier: int
    tier_name: str
    label: str
    value: str


class SuperPodStatus(Model, frozen=True):
    node_count: int = 0
    members: tuple[MemberStatus, ...] = ()
    conditions: tuple[Condition, ...] = ()
    faults: tuple[FaultStatus, ...] = ()
    accepted_cabling: tuple[AcceptedCabling, ...] = ()
    quarantine: tuple[Quarantine, ...] = ()
    parents: tuple[Parent, ...] = ()

    @property
    def open_faults(self) -> list[FaultStatus]:
        return [fault for fault in self.faults if fault.until is None]

    def condition(self, kind: str) -> Condition | None:
        return next((c for c in self.conditions if c.type == kind), None)


class SuperPod(Model, frozen=True):
    metadata: ObjectMeta
    spec: SuperPodSpec | None = None
    status: SuperPodStatus = SuperPodStatus()

    @property
    def node_names(self) -> list[str]:
        groups = self.spec.groups if self.spec else ()
        return [node.name for group in groups for node in group.nodes]
