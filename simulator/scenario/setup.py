"""Defines all of a scenario but its timeline: the SuperPods, the Jobs and the daemons' flags.

Users keep files of version 1, so the format may only be added to.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from simulator.hardware.fabric import GI
from simulator.scenario.job_spec import JobSpec
from simulator.scenario.records import Either, Record, documented
from simulator.scenario.values import (
    Amount,
    Choice,
    Duration,
    HostName,
    Label,
    LabelKey,
    Name,
    NodeLimit,
    Period,
    Size,
    Switch,
    Text,
    TierLabels,
    integer,
)
from superpod.agent.settings import AgentSettings
from superpod.api.config import QuarantineChoice
from superpod.controller.settings import ControllerSettings
from superpod.elastic.settings import ElasticSettings

VERSION = 1
MOST_NODES = 10_000


@dataclass(frozen=True, kw_only=True)
class NodeSpec(Record):
    """Describes a node that differs from the others of its SuperPod."""

    name: Name
    host_name: HostName | None = documented("UBS Engine calls it this; by default its name.", None)
    label: Label | None = documented("This is its Node's label; `''` means none.", None)
    labels: dict[LabelKey, Label] | None = documented(
        "These replace its SuperPod's labels of the same keys; `''` means none.", None
    )
    memory: Size | None = None
    used: Amount | None = None


@dataclass(frozen=True, kw_only=True)
class SuperPodSpec(Record):
    """Describes one UB domain and its nodes."""

    super_pod_id: Annotated[int, integer(0, 65535)] | None = documented(
        "The firmware reports this id. Leave it out for a UBS Engine that reports none.", None
    )
    name: Label | None = documented(
        "Steps and its Nodes' label use this name; by default the id, else its position.", None
    )
    nodes: Either[Annotated[int, integer(0, MOST_NODES)], tuple[Either[Name, NodeSpec], ...]] = (
        documented("Give their number, or a list of names.")
    )
    count: Annotated[int, integer(1, MOST_NODES)] = documented(
        "There are this many like it. Their ids count up, and their names get a number.", 1
    )
    labelled: Switch = documented("Its Nodes carry the SuperPod label.", True)
    labels: dict[LabelKey, Label] | None = documented(
        "Its Nodes carry these further labels, such as those of the tiers.", None
    )
    memory: Size = documented("Each node has this much memory.", 256 * GI)
    used: Amount | None = documented("Each node uses this much memory; by default half.", None)
    urma_devices: Annotated[int, integer(0, 64)] = documented("Each node has this many.", 2)
    npus: Annotated[int, integer(0, 64)] = documented("Each node has this many.", 0)
    clos: Switch = documented("Switches join the nodes, so UBS Engine lists no links.", False)
    ai: Switch = documented("UBS Engine runs in AI mode, and shows nothing of the fabric.", False)
    mind_cluster_id: Annotated[int, integer(0, 65535)] | None = documented(
        "Its Nodes get MindCluster's annotation `superPodID` with this value.", None
    )

    def copies(self) -> Iterator["SuperPodSpec"]:
        """Yield each of the `count` SuperPods that this entry stands for."""
        if self.count == 1:
            yield self
            return
        ours, theirs = self.super_pod_id, self.mind_cluster_id
        for number in range(self.count):
            yield replace(
                self,
                count=1,
                name=self.name and f"{self.name}-{number}",
                super_pod_id=None if ours is None else ours + number,
                mind_cluster_id=None if theirs is None else theirs + number,
            )


@dataclass(frozen=True, kw_only=True)
class ControllerSpec(Record):
    """Sets the flags of `superpod controller`."""

    replicas: Annotated[int, integer(1, 5)] = 1
    leader_elect: Switch = True
    hypernode_enabled: Switch = True
    tier_labels: TierLabels | None = documented(
        "List NAME=LABEL for each tier above the SuperPod, nearest first.", None
    )
    debounce: Duration = ControllerSettings.debounce
    resync: Period = ControllerSettings.resync
    stale_after: Period = ControllerSettings.stale_after
    memory_interval: Duration = ControllerSettings.memory_interval
    watch_timeout: Period = ControllerSettings.watch_timeout
    quarantine: Choice[QuarantineChoice] | None = None
    quarantine_delay: Duration = ControllerSettings.quarantine_delay
    release_delay: Duration = ControllerSettings.release_delay
    quarantine_max: NodeLimit = ControllerSettings.quarantine_max


@dataclass(frozen=True, kw_only=True)
class AgentSpec(Record):
    """Sets the flags of `superpod agent`. The exporters share its watch timeout."""

    interval: Period = AgentSettings.interval
    topology_interval: Period = AgentSettings.topology_interval
    heartbeat: Period = AgentSettings.heartbeat
    watch_timeout: Period = AgentSettings.watch_timeout


@dataclass(frozen=True, kw_only=True)
class ElasticSpec(Record):
    """Sets the flags of `superpod elastic`. Its other flags are the same as the controller's."""

    replicas: Annotated[int, integer(1, 5)] = 1
    leader_elect: Switch = True
    not_ready_delay: Duration = ElasticSettings.not_ready_delay
    scale_out_delay: Duration = ElasticSettings.scale_out_delay
    grace_over_time: Annotated[int, integer(2, 3600)] = documented(
        "The scheduler forces a pod out after this many seconds.", 900
    )
    ascend_plugin: Switch = documented(
        "The scheduler has Ascend's plugin, which knows faulty NPUs and evicts their pods.", True
    )


@dataclass(frozen=True, kw_only=True)
class CrdSpec(Record):
    """Says which CRDs are there at the start.

    An `old` HyperNode CRD drops `tierName`, as it did before Volcano 1.14.
    """

    matrix_metric: Choice[Literal["installed", "missing"]] = "installed"
    super_pod: Choice[Literal["installed", "missing"]] = "installed"
    hyper_node: Choice[Literal["installed", "missing", "old"]] = "installed"


@dataclass(frozen=True, kw_only=True)
class Setup(Record):
    """Describes the cluster that a scenario starts with."""

    version: Annotated[int, integer(VERSION, VERSION)] = documented("Start with `version: 1`.")
    name: Text | None = None
    description: Text | None = None
    seed: Annotated[int, integer(0, 2**63 - 1)] = documented(
        "This decides latencies and jitter.", 0
    )
    duration: Duration | None = documented(
        "Faults without `for` end at this time; by default 2m after the last step.", None
    )
    controller: ControllerSpec = ControllerSpec()
    agent: AgentSpec = AgentSpec()
    elastic: ElasticSpec = ElasticSpec()
    crds: CrdSpec = CrdSpec()
    super_pods: tuple[SuperPodSpec, ...] = documented("List at least one.")
    jobs: tuple[JobSpec, ...] = ()

    @property
    def has_jobs(self) -> bool:
        return bool(self.jobs)

    def domains(self) -> Iterator[tuple[str, SuperPodSpec, list[NodeSpec]]]:
        """Yield each SuperPod with its name and its nodes.

        Nodes that are given only as a count are numbered across all SuperPods.
        """
        count = 0
        for position, spec in enumerate(s for entry in self.super_pods for s in entry.copies()):
            name = spec.name or str(position if spec.super_pod_id is None else spec.super_pod_id)
            listed = spec.nodes
            if isinstance(listed, int):
                listed = tuple(f"node{count + number + 1}" for number in range(listed))
            count += len(listed)
            yield name, spec, [NodeSpec(name=n) if isinstance(n, str) else n for n in listed]
