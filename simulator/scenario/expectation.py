"""Defines a step's key `expect`, which says what the cluster must come to show."""

from dataclasses import dataclass
from typing import Annotated, Literal

from simulator.scenario.records import Either, Record, Texts, documented
from simulator.scenario.values import (
    Choice,
    Duration,
    Label,
    MetricValue,
    Name,
    Text,
    integer,
)
from superpod.api.superpod import QuarantineState

Members = Either[Annotated[int, integer(0, 10_000)], tuple[Name, ...]]
ConditionType = Literal[
    "ReportsCurrent",
    "FabricHealthy",
    "MembershipConsistent",
    "HyperNodeReady",
    "TiersConsistent",
    "NodesLabelled",
    "NodesTainted",
    "UpToDate",
]
MetricName = Literal[
    "ubs_exporter_up",
    "ubs_exporter_collector_success",
    "ubs_superpod_info",
    "ubs_mem_numa_borrow_bytes",
    "ubs_mem_numa_borrow_count",
    "ubs_mem_shm_provide_bytes",
    "ubs_mem_shm_provide_count",
    "ubs_urma_device_info",
    "ubs_urma_device_healthy",
    "ubs_mem_numa_total_bytes",
    "ubs_mem_numa_free_bytes",
    "ubs_mem_numa_lent_bytes",
    "ubs_link_up",
    "ubs_link_cables",
    "ubs_peer_online",
    "ubs_engine_mode",
]
MetricLabel = Literal[
    "superpod_name", "node", "slot_id", "export_node", "export_slot_id", "numa_id", "name",
    "device_name", "hw_res_id", "collector", "socket_id", "peer_slot_id", "peer_host", "mode",
]  # fmt: skip
# An outcome is a condition's status, or its reason.
Outcome = Literal[
    "True", "False", "Unknown", "absent",
    "AllCurrent", "MemberHeld", "ReportMalformed", "ReadFailing", "ReportStale", "ReportMissing",
    "Healthy", "LinkMissing", "NodeOffline", "UrmaFault", "LinkDegraded", "ServerMissing",
    "NotApplicable", "LinksUnknown", "UrmaUnknown",
    "Consistent", "LabelDisagrees", "IdsDisagree", "RepeatedSlots", "DisjointPeers", "NoReports",
    "InSync", "CRDMissing", "NameClash", "WriteFailed", "TooLarge", "NodeHeldBack", "ListFailed",
    "ForeignParent", "LabelMissing", "LabelsDisagree",
]  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class MetricExpectation(Record):
    """Expects a value for the sum of one exporter's series that have these labels."""

    node: Name
    name: Choice[MetricName]
    labels: dict[Choice[MetricLabel], Text] | None = None
    value: MetricValue = documented("Give a number, a size, or `absent` for no series.")


@dataclass(frozen=True, kw_only=True)
class FaultExpectation(Record):
    """Expects one entry in a SuperPod's `status.faults`."""

    reason: Choice[
        Literal["LinkMissing", "NodeOffline", "UrmaFault", "LinkDegraded", "ServerMissing"]
    ]
    nodes: Texts = documented("Give one node, or the two ends of a link.")


@dataclass(frozen=True, kw_only=True)
class JobExpectation(Record):
    """Expects that the Job runs at this size."""

    replicas: Annotated[int, integer(0, 1024)] = documented("0 means that there is no such Job.")
    npus: Annotated[int, integer(1, 64)] | None = documented("Each pod has this many.", None)


@dataclass(frozen=True, kw_only=True)
class Expectation(Record):
    """Lists what must all hold at one moment, within the time given."""

    within: Duration = documented("This time counts from the step.", 120.0)
    super_pods: dict[Label, Members] | None = documented(
        "For each id, give the members' names or their number. 0 means no object.", None
    )
    hyper_nodes: dict[Label, Members] | None = documented(
        "This is like superPods, for our HyperNodes.", None
    )
    parents: dict[Label, dict[Text, Label]] | None = documented(
        "For each id, give the value of every tier that it is in, by the tier's name.", None
    )
    conditions: dict[Label, dict[Choice[ConditionType], Choice[Outcome]]] | None = documented(
        "For each id and type, give the status or the reason.", None
    )
    faults: dict[Label, tuple[FaultExpectation, ...]] | None = documented(
        "For each id, list all of its open faults.", None
    )
    metrics: tuple[MetricExpectation, ...] = ()
    jobs: dict[Name, JobExpectation] | None = None
    gangs: dict[Name, Members] | None = documented(
        "For each gang, give its nodes or their number. 0 means that it is not placed.", None
    )
    tainted: Members | None = documented(
        "Give all the nodes that have the taint of quarantine, or their number.", None
    )
    quarantine: dict[Name, Choice[Literal[QuarantineState, "absent"]]] | None = documented(
        "For each node, give its state in the `status.quarantine` of its SuperPod.", None
    )
