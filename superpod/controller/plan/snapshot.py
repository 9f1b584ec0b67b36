"""Defines the planner's input, which is a snapshot, and its output, which is a list of writes."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from superpod.api.hypernode import HyperNode
from superpod.api.meta import ObjectMeta
from superpod.api.names import MANAGED_BY_LABEL, MANAGER
from superpod.api.node import Node, NodeCondition
from superpod.api.resources import Resource
from superpod.api.superpod import Quarantine, SuperPod
from superpod.topology.index import Index
from superpod.topology.membership.annotations import reported_annotations
from superpod.topology.membership.model import Member, Membership
from superpod.topology.quarantine.records import Policy
from superpod.topology.status.verdict import Verdict
from superpod.topology.tiers.grouping import Grouping

Part = Literal["", "status", "stand-in"]
PARTS: tuple[Part, ...] = get_args(Part)


class Target(NamedTuple):
    """Identifies what a write goes to: an object, or one part of it."""

    kind: str
    name: str
    part: Part = ""
    """Each part fails on its own, so that one part can report that another was refused."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Refusal(NamedTuple):
    """Says why the API server refused a write."""

    cause: str
    too_large: bool = False


@dataclass(frozen=True)
class Write:
    """Describes one write. It is conditional on the uid and resourceVersion of its object."""

    verb: Literal["create", "update", "update_status", "delete"]
    resource: Resource[Any]
    object: SuperPod | HyperNode
    memory_only: bool = False
    stand_in: bool = False
    """This is true if the write holds just enough to show that the full write was refused."""

    @property
    def target(self) -> Target:
        part: Part = "status" if self.verb == "update_status" else ""
        name = self.object.metadata.name
        return Target(self.resource.kind, name, "stand-in" if self.stand_in else part)

    def repeats(self, other: "Write") -> bool:
        """Tell whether both writes ask for the same, whichever version they start from."""
        return self._intent() == other._intent()

    def _intent(self) -> tuple[str, SuperPod | HyperNode]:
        meta = msgspec.structs.replace(self.object.metadata, resource_version="")
        return self.verb, msgspec.structs.replace(self.object, metadata=meta)


class Marks(NamedTuple):
    """Holds what quarantine puts on one Node. None means that it is to be absent."""

    taint: str | None = None
    """This is the taint's value, which is the reason of the fault."""
    condition: NodeCondition | None = None
    record: Quarantine | None = None


@dataclass(frozen=True)
class Plan:
    writes: tuple[Write, ...] = ()
    """The most urgent comes first. Plan again after each, since it changes the object's version."""
    waiting: bool = False
    """This is true while a node has yet to leave another HyperNode, or `keeper` to be created."""
    review_at: float | None = None
    """At this time a report goes stale or a hold ends, so the plan may change."""
    marks: Mapping[str, Marks] | None = None
    """A member that is left out is to have none. None leaves all members as they are for now."""
    quarantine_due_at: float | None = None
    trouble: Verdict | None = None
    """This says what is wrong with a HyperNode above tier 1. The SuperPods below it show that."""
    keeper: str | None = None
    """This HyperNode has to be created first, by a plan of its own."""
    steady: bool = False
    """Reports that bring only new figures and times can change nothing but the memory figures."""


class Claims:
    """Maps each member to the HyperNodes that name it, or that a pending write may add it to."""

    def __init__(self) -> None:
        self._nodes: dict[str, tuple[str, ...]] = {}
        self._holders = Index[str]()

    def set(self, hypernode: str, nodes: Iterable[str]) -> None:
        old, new = frozenset(self._nodes.pop(hypernode, ())), frozenset(nodes)
        for node in old - new:
            self._holders.discard(node, hypernode)
        for node in new - old:
            self._holders.add(node, hypernode)
        if new:
            self._nodes[hypernode] = tuple(new)

    def holders(self, node: str) -> list[str]:
        return self._holders[node]


class HyperNodeCacheState(Enum):
    """Says whether the cache of HyperNodes can be relied on."""

    CURRENT = auto()
    NO_CRD = auto()
    INTERRUPTED = auto()
    """The cache is not current, but only so briefly that the conditions need not say so."""
    LOST = auto()


@dataclass(frozen=True)
class Snapshot:
    now: float
    membership: Membership
    superpods: Mapping[str, SuperPod]
    hypernodes: Mapping[str, HyperNode]
    claims: Claims
    linkage: bool | None
    """This says whether HyperNodes are kept. It is None while nobody is known to have chosen."""
    hypernode_cache: HyperNodeCacheState = HyperNodeCacheState.CURRENT
    stores_tier_name: bool = True
    """Before Volcano 1.14 the CRD prunes `tierName`, and its absence is then no reason to write."""
    failures: Mapping[Target, str] = field(default_factory=dict)
    """This says why the last write to each target failed."""
    node_failures: Callable[[Iterable[str]], Mapping[str, str]] = lambda _: {}
    """This says what cannot be written to these Nodes, by the type of the condition to show it."""
    parents: Claims = field(default_factory=Claims)
    """This maps each HyperNode to those that name it as their child."""
    refusals: Mapping[Target, Refusal] = field(default_factory=dict)
    nodes: Mapping[str, Node] = field(default_factory=dict)
    quarantine: Policy = field(default_factory=Policy)
    grouping: Grouping | None = None
    """This is None while the tiers are not known, and the groups then stay as they are."""
    deleting: Collection[str] = ()
    """A request to delete each of these HyperNodes is under way."""


def labelled(meta: ObjectMeta) -> ObjectMeta:
    return msgspec.structs.replace(meta, labels=meta.labels | {MANAGED_BY_LABEL: MANAGER})


def with_annotation(meta: ObjectMeta, annotation: str, value: str) -> ObjectMeta:
    """Return the metadata with our label and this annotation. An empty value removes it."""
    annotations = meta.annotations | {annotation: value}
    if not value:
        del annotations[annotation]
    return msgspec.structs.replace(labelled(meta), annotations=annotations)


def with_sources(meta: ObjectMeta, members: Iterable[Member]) -> ObjectMeta:
    """Record which members were placed by hardware, for a controller that finds no status.

    The record is written with each change of members, and is itself no reason to write.
    """
    reported = {member.name: member.placement.by_hardware for member in members}
    for annotation, value in reported_annotations(reported).items():
        meta = with_annotation(meta, annotation, value)
    return meta
