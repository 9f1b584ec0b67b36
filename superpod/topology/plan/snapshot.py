"""What the plan reads, and what it returns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from superpod.api.hypernode import HyperNode
from superpod.api.meta import ObjectMeta
from superpod.api.names import MANAGED_BY_LABEL, MANAGER
from superpod.api.resources import Resource
from superpod.api.superpod import SuperPod
from superpod.topology.index import Index
from superpod.topology.membership.annotations import reported_annotations
from superpod.topology.membership.model import Member, Membership

Part = Literal["", "status", "stand-in"]
PARTS: tuple[Part, ...] = get_args(Part)


class Target(NamedTuple):
    kind: str
    name: str
    part: Part = ""
    """Each part fails on its own, so that one can tell of the refusal of another."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Refusal(NamedTuple):
    cause: str
    too_large: bool = False


@dataclass(frozen=True)
class Write:
    """The object carries the uid and resourceVersion that the write is conditional on."""

    verb: Literal["create", "update", "update_status", "delete"]
    resource: Resource[Any]
    object: SuperPod | HyperNode
    memory_only: bool = False
    stand_in: bool = False
    """It holds just enough to show that the whole write was refused."""

    @property
    def target(self) -> Target:
        part: Part = "status" if self.verb == "update_status" else ""
        name = self.object.metadata.name
        return Target(self.resource.kind, name, "stand-in" if self.stand_in else part)

    def repeats(self, other: "Write") -> bool:
        """Whether both ask for the same, whichever version of the object they start from."""
        return self._intent() == other._intent()

    def _intent(self) -> tuple[str, SuperPod | HyperNode]:
        meta = msgspec.structs.replace(self.object.metadata, resource_version="")
        return self.verb, msgspec.structs.replace(self.object, metadata=meta)


@dataclass(frozen=True)
class Plan:
    writes: tuple[Write, ...] = ()
    """Most urgent first. Plan again after each one, since it changes the next one's version."""
    waiting: bool = False
    """A node has yet to leave another HyperNode."""
    review_at: float | None = None
    """When a report goes stale or a hold ends."""


class Claims:
    """For each member, the HyperNodes that name it or that a write under way may add it to."""

    def __init__(self) -> None:
        self._nodes: dict[str, frozenset[str]] = {}
        self._holders = Index[str]()

    def set(self, hypernode: str, nodes: Iterable[str]) -> None:
        old, new = self._nodes.pop(hypernode, frozenset()), frozenset(nodes)
        for node in old - new:
            self._holders.discard(node, hypernode)
        for node in new - old:
            self._holders.add(node, hypernode)
        if new:
            self._nodes[hypernode] = new

    def holders(self, node: str) -> list[str]:
        return self._holders[node]


class HyperNodeCacheState(Enum):
    """How well we know the HyperNodes."""

    CURRENT = auto()
    NO_CRD = auto()
    INTERRUPTED = auto()
    """Unknown, but so briefly that the SuperPods' conditions need not say so."""
    LOST = auto()


@dataclass(frozen=True)
class Snapshot:
    now: float
    membership: Membership
    superpods: Mapping[str, SuperPod]
    hypernodes: Mapping[str, HyperNode]
    claims: Claims
    linkage: bool | None
    """None while nobody is known to have chosen."""
    hypernode_cache: HyperNodeCacheState = HyperNodeCacheState.CURRENT
    stores_tier_name: bool = True
    """Before Volcano 1.14 the CRD prunes `tierName`, and its absence is then no reason to write."""
    failures: Mapping[Target, str] = field(default_factory=dict)
    """Why the last write to an object failed."""
    label_failure: Callable[[str], str | None] = lambda _: None
    """Gives the reason why a node's output label is not what it should be."""
    parents: Claims = field(default_factory=Claims)
    """For each HyperNode, those that name it as their child."""
    refusals: Mapping[Target, Refusal] = field(default_factory=dict)


def with_annotation(meta: ObjectMeta, annotation: str, value: str) -> ObjectMeta:
    """The metadata with our label and this annotation, unless empty, and all else as it was."""
    annotations = meta.annotations | {annotation: value}
    if not value:
        del annotations[annotation]
    labels = meta.labels | {MANAGED_BY_LABEL: MANAGER}
    return msgspec.structs.replace(meta, labels=labels, annotations=annotations)


def with_sources(meta: ObjectMeta, members: Iterable[Member]) -> ObjectMeta:
    """Note which members are there by hardware, for a controller that finds no status to say so.

    This rides along with each change of members, and is itself no reason to write.
    """
    reported = {member.name: member.placement.by_hardware for member in members}
    for annotation, value in reported_annotations(reported).items():
        meta = with_annotation(meta, annotation, value)
    return meta
