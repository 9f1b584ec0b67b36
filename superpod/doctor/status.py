"""The state of each SuperPod. These types are also the JSON of `superpod status`.

A field that is `UNSET` has no key. So tiers and partitions appear only where there are any.
"""

from collections.abc import Callable, Sequence

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from superpod.api.matrixmetric import PEERLESS_MODES
from superpod.api.meta import Condition
from superpod.api.names import Pair
from superpod.api.node import FullNode
from superpod.api.superpod import (
    FOREIGN_PARENT,
    LINK_DEGRADED,
    NOT_APPLICABLE,
    TIERS_CONSISTENT,
    FaultStatus,
    Parent,
    SuperPod,
)
from superpod.doctor.cluster import Cluster, UnreadableError, open_faults
from superpod.doctor.elastic_jobs import ShrunkJob, shrunk_jobs, why_incomplete
from superpod.doctor.npus import NpuHealth, npu_health
from superpod.doctor.quarantine import NodeQuarantine, quarantine
from superpod.doctor.record import Record
from superpod.doctor.tiers import (
    Counts,
    GroupState,
    Partitioning,
    PartitionRoom,
    TierState,
    TierSums,
    tier_number,
)
from superpod.doctor.touched import touched
from superpod.output.drawing import LinkState
from superpod.output.wording import listing, natural
from superpod.runtime.errors import UsageError
from superpod.scheduling.capacity import Capacity
from superpod.scheduling.gang import Gang
from superpod.scheduling.shape import Shape
from superpod.topology.fabric.meshes import largest_mesh
from superpod.topology.fabric.model import Fabric, Fault
from superpod.topology.server import Server
from superpod.topology.tiers.tree import TierTree


class Bytes(Record, frozen=True):
    total: int
    used: int | None


class NodeState(Record, frozen=True):
    name: str
    state: str
    source: str | None
    slot_id: int | None
    memory: Bytes | None
    mode: str | None
    domain: int | None
    """Numbers the UB domains of this SuperPod from 1. There should be only one."""
    links_known: bool
    urma_faults: list[str] | None
    fits: int | None


class SuperPodState(Record, frozen=True):
    name: str
    super_pod_id: str
    node_count: int
    usable_nodes: int
    memory: Bytes | None
    missing_links: list[tuple[str, str]]
    degraded_links: list[tuple[str, ...]]
    urma_faults: list[str]
    conditions: tuple[Condition, ...]
    faults: tuple[FaultStatus, ...]
    fits: int | None
    nodes: list[NodeState]
    parents: tuple[Parent, ...] | UnsetType = UNSET
    partitions: int | UnsetType = UNSET

    @property
    def tier_problem(self) -> Condition | None:
        """The condition which says that the members' tier labels are missing or disagree."""
        return next((c for c in self.unwell if c.type == TIERS_CONSISTENT), None)

    @property
    def unwell(self) -> list[Condition]:
        """The conditions that call for attention."""
        return [c for c in self.conditions if c.status != "True" and c.reason != NOT_APPLICABLE]

    @property
    def why_no_links(self) -> str | None:
        if all(node.mode in PEERLESS_MODES for node in self.nodes):
            return "In a Clos network and in AI mode, UBS Engine shows no links."
        if not (self.missing_links or any(node.links_known for node in self.nodes)):
            return "No member has a current report of its links."
        return None

    def links(self) -> Callable[[int, int], LinkState]:
        """Return a function that judges the link between two members, given their positions."""
        faulty: dict[frozenset[str], LinkState] = {}
        faulty |= dict.fromkeys(map(frozenset, self.missing_links), "missing")
        faulty |= dict.fromkeys(map(frozenset, self.degraded_links), "degraded")

        def judge(first: int, second: int) -> LinkState:
            one, other = self.nodes[first], self.nodes[second]
            if state := faulty.get(frozenset((one.name, other.name))):
                return state
            if not (one.domain and other.domain):
                return "unknown"
            if one.domain != other.domain:
                return "apart"
            return "up" if one.links_known or other.links_known else "unknown"

        return judge


class GangFault(Record, frozen=True):
    reason: str
    nodes: Sequence[str]
    message: str
    partitions: list[str] | UnsetType = UNSET
    """The gang's partitions that have pods on these nodes."""


class TouchedGang(Record, frozen=True):
    object: str
    faults: list[GangFault]


class Status(Record, frozen=True):
    super_pods: list[SuperPodState]
    unassigned_nodes: list[str]
    largest_gang: int | None
    quarantine: list[NodeQuarantine]
    npu_health: list[NpuHealth]
    touched_gangs: list[TouchedGang]
    shrunk_jobs: list[ShrunkJob]
    """These are in no SuperPod or group, so they are only listed for the whole cluster."""
    not_shown: dict[str, str]
    """Why one of the last three lists may be incomplete, by its key."""
    tiers: list[TierState] | UnsetType = UNSET
    groups: list[GroupState] | UnsetType = UNSET
    partitions: PartitionRoom | UnsetType = UNSET

    def is_one_superpod(self, name: str | None) -> bool:
        """Tell whether the name that was asked for led to a SuperPod, and not to a group."""
        return name is not None and not self.groups


def status(
    cluster: Cluster, name: str | None, shape: Shape | None, parts: Partitioning | None = None
) -> Status:
    """Describe every SuperPod, those of a group, or the one with this name, id or member."""
    superpods = cluster.superpods.items
    whole = TierTree.of(superpods.values())
    tree = whole if name is None else _subtree(whole, _chosen(cluster, whole, name))
    chosen = sorted(tree.parents, key=natural)
    capacity = cluster.healthy_capacity() if shape else None
    states = [_superpod(cluster, superpods[key], capacity, shape) for key in chosen]
    largest = max((state.fits or 0 for state in states), default=0) if shape else None
    unassigned = cluster.nodes.items.keys() - cluster.stored_places.keys()
    counts = {s.name: Counts(s.node_count, s.usable_nodes, s.fits) for s in states}
    size, tier = (parts.size, tier_number(whole, parts.tier)) if parts else (None, 1)
    apart = {s.name for s in states if any(c.reason == FOREIGN_PARENT for c in s.conditions)}
    sums = TierSums(tree, counts, size, tier, apart)
    tiered = whole.groups or any(s.status.condition(TIERS_CONSISTENT) for s in superpods.values())
    states = [
        replace(
            state,
            parents=whole.parents_of(state.name) if tiered else UNSET,
            partitions=sums.partitions(state.name),
        )
        for state in states
    ]
    members = (node for key in chosen for node in superpods[key].node_names)
    nodes = set(cluster.nodes.items if name is None else members)
    out = [entry for entry in quarantine(cluster).values() if entry.node in nodes]
    npus = [health for health in npu_health(cluster) if health.node in nodes]
    gangs, not_shown = [], {}
    try:
        cluster.require_npus()
    except UnreadableError as error:
        not_shown["npuHealth"] = str(error)
    try:
        gangs = _touched_gangs(cluster, nodes)
    except UnreadableError as error:
        not_shown["touchedGangs"] = str(error)
    if name is None and (cause := why_incomplete(cluster)):
        not_shown["shrunkJobs"] = cause
    return Status(
        states,
        sorted(unassigned, key=natural),
        largest,
        sorted(out, key=lambda entry: natural(entry.node)),
        sorted(npus, key=lambda health: natural(health.node)),
        sorted(gangs, key=lambda gang: gang.object),
        shrunk_jobs(cluster) if name is None else [],
        not_shown,
        sums.tiers() if tiered else UNSET,
        sums.groups() if tiered else UNSET,
        sums.partition_room(),
    )


def _touched_gangs(cluster: Cluster, nodes: set[str]) -> list[TouchedGang]:
    found = []
    for gang, faults in touched(cluster):
        if here := _gang_faults(gang, [f for f in faults if f.nodes[0] in nodes]):
            found.append(TouchedGang(gang.subject, here))
    return found


def _gang_faults(gang: Gang, faults: list[Fault]) -> list[GangFault]:
    parts = sorted(gang.sub_groups, key=lambda part: natural(part.sub_group))
    return [
        GangFault(
            fault.reason,
            fault.nodes,
            fault.message,
            [p.sub_group for p in parts if p.nodes.intersection(fault.nodes)] if parts else UNSET,
        )
        for fault in faults
    ]


def _subtree(tree: TierTree, top: str) -> TierTree:
    """Keep a group with all that is below it, or one SuperPod."""
    tier = tree.groups[top].tier if top in tree.groups else 1
    chains = {name: tree.parents_of(name) for name in tree.superpods_in(top)}
    return TierTree({name: tuple(p for p in chains[name] if p.tier <= tier) for name in chains})


def _chosen(cluster: Cluster, tree: TierTree, name: str) -> str:
    pairs = Pair.of_id(name), Pair.of_hypernode(name)
    for candidate in (name, *(p.superpod for p in pairs), cluster.stored_places.get(name, "")):
        if candidate in cluster.superpods.items:
            return candidate
    if tree.superpods_in(name):
        return name
    if name in cluster.nodes.items:
        raise UsageError(f"the node {name} is in no SuperPod; `superpod doctor` says why")
    valued = sorted((g.name for g in tree.groups.values() if g.value == name), key=natural)
    if valued[1:]:
        raise UsageError(f"several groups have the value {name}; name one of {listing(valued)}")
    if valued:
        return valued[0]
    kinds = "SuperPod, group" if tree.groups else "SuperPod"
    raise UsageError(f"there is no {kinds} or node named {name!r}; `status` lists them")


def _superpod(
    cluster: Cluster, stored: SuperPod, capacity: Capacity | None, shape: Shape | None
) -> SuperPodState:
    superpod_id = stored.spec.super_pod_id if stored.spec else ""
    directory, names = cluster.membership.directory, sorted(set(stored.node_names), key=natural)
    servers = [directory.servers.get(name) or Server(name, name) for name in names]
    # The stored members are those of the model, unless the controller has yet to follow a change.
    fabric = cluster.fabrics.get(Pair.of_superpod(stored.metadata.name))
    if fabric is None or fabric.servers.keys() != set(names):
        fabric = Fabric(servers, directory)
    sources = {member.name: member.source for member in stored.status.members}
    domains = {name: number for number, group in enumerate(fabric.groups, 1) for name in group}
    faults = open_faults(fabric, stored.status)
    slots = {name: capacity.slots(shape, [name]) for name in names} if capacity and shape else {}
    mesh = largest_mesh(fabric, faults, slots)
    nodes = []
    for server in servers:
        name, memory = server.name, server.report.memory if server.report else None
        nodes.append(
            NodeState(
                name,
                node_state(cluster.nodes.items.get(name)),
                sources.get(name),
                fabric.slot_of(name),
                Bytes(memory.total, memory.used) if memory and memory.numa_nodes else None,
                server.mode,
                domains.get(name),
                fabric.links_known(name),
                fabric.faulty_devices(name),
                slots[name] if name in mesh else 0 if shape else None,
            )
        )
    return SuperPodState(
        stored.metadata.name,
        superpod_id,
        len(nodes),
        sum(node.state in ("Ready", "Quarantined") for node in nodes),
        _sum([node.memory for node in nodes if node.memory]),
        fabric.missing_links,
        [fault.nodes for fault in faults if fault.reason == LINK_DEGRADED],
        [f"{node.name}/{device}" for node in nodes for device in node.urma_faults or ()],
        stored.status.conditions,
        stored.status.faults,
        sum(node.fits or 0 for node in nodes) if shape else None,
        nodes,
    )


def _sum(parts: list[Bytes]) -> Bytes | None:
    used = [part.used for part in parts if part.used is not None]
    total = sum(part.total for part in parts)
    return Bytes(total, sum(used) if len(used) == len(parts) else None) if parts else None


def node_state(node: FullNode | None) -> str:
    if node is None:
        return "Gone"
    if not node.usable:
        return "Cordoned" if node.ready else "NotReady"
    return "Quarantined" if node.fault_taint else "Ready"
