"""Arranges the answers of `status` and `doctor` as the page shows them. It judges nothing anew."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from superpod.api.names import Pair
from superpod.api.superpod import FABRIC_HEALTHY, FaultStatus, Parent
from superpod.doctor.checks import examine
from superpod.doctor.cluster import Cluster, Read, UnreadableError
from superpod.doctor.elastic_jobs import ShrunkJob
from superpod.doctor.findings import Finding
from superpod.doctor.installation import Installation
from superpod.doctor.quarantine import NodeQuarantine
from superpod.doctor.status import Status, SuperPodState, node_state, status
from superpod.doctor.tiers import GroupState
from superpod.output.drawing import Mark, NodeUse, Tag
from superpod.output.wording import natural
from superpod.scheduling.gang import Gang
from superpod.scheduling.splits import places
from superpod.topology.tiers.tree import TierTree

USES: dict[NodeUse, str] = {
    "gang": "in gangs",
    "busy": "with other pods",
    "free": "free",
    "unknown": "of unknown use",
    "cordoned": "cordoned",
    "quarantined": "quarantined",
    "down": "down",
}
NPU_FAULT, NPU_UNKNOWN = "NPU fault", "NPU health unknown"


class Trouble(NamedTuple):
    """Describes an open fault of the fabric or of an NPU."""

    reason: str
    superpod: str | None
    nodes: tuple[str, ...]
    message: str
    since: datetime | None = None


class PartitionView(NamedTuple):
    name: str
    size: int
    placed: int
    nodes: frozenset[str]
    superpods: tuple[str, ...]


class GangView(NamedTuple):
    subject: str
    """This is the name that findings use."""
    name: str
    tag: Tag | None
    """Only a gang that has nodes has one."""
    size: int
    placed: int
    missing: int
    created: str
    nodes: frozenset[str]
    superpods: tuple[str, ...]
    findings: Sequence[Finding]
    within: Parent | None
    """This is the lowest group that holds all of its SuperPods, if it has several."""
    partitions: Sequence[PartitionView]


class Group(NamedTuple):
    """Holds the nodes of one SuperPod. Those that are in none form a group without a state."""

    name: str
    state: SuperPodState | None
    marks: tuple[Mark, ...]
    troubles: Sequence[Trouble]

    @property
    def parents(self) -> Sequence[Parent]:
        return (self.state and self.state.parents) or ()

    @property
    def problems(self) -> tuple[str, ...]:
        """Name what is wrong in a word each, the open faults first."""
        reasons = [trouble.reason for trouble in self.troubles]
        reasons += [condition.reason for condition in self.state.unwell] if self.state else []
        return tuple(dict.fromkeys(reasons))

    @property
    def fabric_is_healthy(self) -> bool:
        conditions = self.state.conditions if self.state else ()
        return any((c.type, c.status) == (FABRIC_HEALTHY, "True") for c in conditions)

    @property
    def troubled(self) -> bool:
        return bool(self.problems) or any(m.use in ("down", "quarantined") for m in self.marks)

    @property
    def history(self) -> list[FaultStatus]:
        """List the faults that the controller has recorded: the open ones, then the latest."""
        faults = self.state.faults if self.state else ()
        return sorted(faults, key=lambda f: (f.until is None, f.until or f.since), reverse=True)


@dataclass(frozen=True)
class Picture:
    now: float
    findings: list[Finding]
    groups: dict[str, Group] = field(default_factory=dict)
    gangs: list[GangView] = field(default_factory=list)
    quarantine: list[NodeQuarantine] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    """Why `superpods`, `use`, `gangs`, `jobs`, `shrunk` or `npus` cannot be shown, by that word."""
    has_volcano: bool = True
    tiers: Sequence[GroupState] = ()
    """These are the groups above the SuperPods, each before its children."""
    shrunk: Sequence[ShrunkJob] = ()


class Tags:
    """Gives each gang the first free tag, which stays its own for as long as it exists."""

    def __init__(self) -> None:
        self._tags: dict[str, Tag] = {}

    def assign(self, gangs: Sequence[Gang]) -> Mapping[str, Tag]:
        names = {_name(gang) for gang in gangs}
        tags = {name: tag for name, tag in self._tags.items() if name in names}
        taken = set(tags.values())
        free = (tag for tag in map(Tag, itertools.count()) if tag not in taken)
        new = {_name(gang) for gang in gangs if gang.nodes} - tags.keys()
        self._tags = tags | dict(zip(sorted(new, key=natural), free, strict=False))
        return self._tags


def count_uses(marks: Sequence[Mark]) -> dict[NodeUse, int]:
    counts = Counter(mark.use for mark in marks)
    return {use: counts[use] for use in USES}


def picture(cluster: Cluster, installation: Installation, tags: Tags) -> Picture:
    findings = examine(cluster, installation)
    unread = dict(_unread(cluster))
    try:
        found = status(cluster, None, None)
    except UnreadableError as error:
        return Picture(cluster.now, findings, unread=unread | {"superpods": str(error)})
    if hidden := found.not_shown.get("npuHealth"):
        unread["npus"] = hidden
    if hidden := found.not_shown.get("shrunkJobs"):
        unread["shrunk"] = hidden
    gangs = [] if "gangs" in unread else _gangs(cluster, findings, tags)
    groups = {group.name: group for group in _groups(cluster, found, gangs)}
    rest = found.quarantine, unread, not cluster.podgroups.absent, found.groups or ()
    return Picture(cluster.now, findings, groups, gangs, *rest, found.shrunk_jobs)


def _unread(cluster: Cluster) -> Iterator[tuple[str, str]]:
    parts = ("use", "gangs", "gangs", "jobs")
    reads: list[Read[Any]] = [cluster.pods, cluster.pods, cluster.podgroups, cluster.jobs]
    for part, read in zip(parts, reads, strict=True):
        try:
            read.require()
        except UnreadableError as error:
            yield part, str(error)


def _name(gang: Gang) -> str:
    """Prefer the Job's name, since Volcano adds a uid to that of its PodGroup."""
    return (gang.job.metadata if gang.job else gang.metadata).key


def _gangs(cluster: Cluster, findings: list[Finding], tags: Tags) -> list[GangView]:
    about: dict[str, list[Finding]] = {}
    for found in findings:
        about.setdefault(found.object, []).append(found)
    assigned, tree = tags.assign(cluster.gangs), TierTree.of(cluster.superpods.items.values())

    def superpods(gang: Gang) -> tuple[str, ...]:
        return tuple(sorted(places(gang, cluster.stored_superpod_of), key=natural))

    return [
        GangView(
            gang.subject,
            _name(gang),
            assigned[_name(gang)] if gang.nodes else None,
            gang.size,
            len(gang.bound),
            gang.missing,
            gang.metadata.creation_timestamp,
            frozenset(gang.nodes),
            used := superpods(gang),
            about.get(gang.subject, ()),
            _lowest_group(tree, used),
            [
                PartitionView(p.sub_group, p.size, len(p.bound), frozenset(p.nodes), superpods(p))
                for p in sorted(gang.sub_groups, key=lambda part: natural(part.sub_group))
            ],
        )
        for gang in sorted(cluster.gangs, key=lambda gang: natural(_name(gang)))
    ]


def _lowest_group(tree: TierTree, superpods: Sequence[str]) -> Parent | None:
    chains = [tree.parents_of(name) for name in superpods]
    shared = (p for p in chains[0] if all(p in chain for chain in chains)) if chains[1:] else ()
    return next(iter(shared), None)


def _troubles(cluster: Cluster, found: Status) -> Iterator[Trouble]:
    for state in found.super_pods:
        recorded = [fault for fault in state.faults if fault.until is None]
        since = {fault.key: fault.since for fault in recorded}
        for fault in cluster.faults.get(Pair.of_superpod(state.name), recorded):
            began = since.get((fault.reason, fault.nodes))
            yield Trouble(fault.reason, state.name, fault.nodes, fault.message, began)
    for health in found.npu_health:
        texts = {NPU_FAULT: "; ".join(health.problems), NPU_UNKNOWN: health.unknown}
        for reason, text in texts.items():
            if text:
                yield Trouble(reason, health.super_pod, (health.node,), f"{health.node}: {text}")


def _groups(cluster: Cluster, found: Status, gangs: list[GangView]) -> Iterator[Group]:
    gangs_on: dict[str, list[GangView]] = {}
    parts_on: dict[tuple[str, str], list[str]] = {}
    for gang in gangs:
        for node in gang.nodes:
            gangs_on.setdefault(node, []).append(gang)
        for part in gang.partitions:
            for node in part.nodes:
                parts_on.setdefault((gang.subject, node), []).append(f"partition {part.name}")
    troubles_in: dict[str | None, list[Trouble]] = {}
    troubles_on: dict[str, list[Trouble]] = {}
    for trouble in _troubles(cluster, found):
        troubles_in.setdefault(trouble.superpod, []).append(trouble)
        for node in trouble.nodes if trouble.reason != NPU_UNKNOWN else ():
            troubles_on.setdefault(node, []).append(trouble)
    occupied = {pod.spec.node_name for pod in cluster.pods.found.values() if pod.is_workload}

    def mark(name: str) -> Mark:
        node, here = cluster.nodes.items.get(name), gangs_on.get(name, ())
        state, troubles = node_state(node), troubles_on.get(name, ())
        use: NodeUse
        if state in ("Gone", "NotReady"):
            use = "down"
        elif node and node.fault_taint:
            use = "quarantined"
        elif state == "Cordoned":
            use = "cordoned"
        elif cluster.pods.failure or (name in occupied and cluster.podgroups.failure):
            use = "unknown"
        else:
            use = "gang" if here else "busy" if name in occupied else "free"
        notes = [USES[use]] * (use != "gang")
        for gang in here:
            notes.append(", ".join([f"gang {gang.name}", *parts_on.get((gang.subject, name), ())]))
        notes += [trouble.message for trouble in troubles]
        tags = tuple(gang.tag for gang in here if gang.tag)
        return Mark(name, use, tags, "faulty" if troubles else "", tuple(notes))

    for state in found.super_pods:
        marks = tuple(mark(node.name) for node in state.nodes)
        yield Group(state.name, state, marks, troubles_in.get(state.name, ()))
    if found.unassigned_nodes:
        yield Group("", None, tuple(map(mark, found.unassigned_nodes)), troubles_in.get(None, ()))
