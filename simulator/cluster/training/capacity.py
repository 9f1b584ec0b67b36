"""Works out from the hardware where a Job's pods have room.

It shares no code with the elastic controller, whose decisions it is used to judge.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import is_closed, members_of, nodes_under
from simulator.cluster.training import jobs
from simulator.cluster.training.devices import ASCEND_PLUGIN
from simulator.cluster.training.jobs import Size, chips_of, node_of
from simulator.cluster.training.reports import UsableChips, reported, where_pods_go
from simulator.hardware.fabric import Fabric, Server
from superpod.api.names import SCHEDULER_CONFIG

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

Placement = tuple[str, list[int]]
"""A placement is room for one pod: a node, and the chips that the pod would get there."""


def schedulable_chips(server: Server, replicas: int) -> set[int]:
    """Return the chips that a scheduler takes for healthy. No scheduler sees UB links."""
    harmless = (None,) if replicas > 1 else (None, "network")
    healthy = {chip for chip, npu in enumerate(server.npus) if npu.fault in harmless}
    healthy -= reported(server, "Separate") if server.reports else set()
    return healthy if server.registered and server.powered else set()


def allocatable_chips(server: Server, _replicas: int) -> set[int]:
    """Return the chips that the kubelet offers to a new pod. Some of them may not work."""
    sound = (chip for chip, npu in enumerate(server.npus) if npu.fault != "chip")
    offered = {chip for chip in sound if server.reports.get(chip) != "PreSeparate"}
    return offered if server.registered and server.powered else set()


def replacements_room(cluster: InMemoryCluster, job: Json, usable: UsableChips) -> UsableChips:
    """Keep what a replacement can count on. Plain Volcano may give it any allocatable chip."""
    usable = where_pods_go(job, usable)
    config = cluster.storage.objects("configmaps").get(SCHEDULER_CONFIG, {})
    if ASCEND_PLUGIN in str(config.get("data")):
        return usable

    def chips(server: Server, replicas: int) -> set[int]:
        sure = allocatable_chips(server, replicas) <= schedulable_chips(server, replicas)
        return usable(server, replicas) if sure else set()

    return chips


def on_one_mesh(fabric: Fabric, room: list[Placement]) -> list[Placement]:
    """Leave out the room on each node that has no cable to an earlier one of its domain."""
    kept: list[Server] = []
    for server in (fabric.servers[name] for name in dict.fromkeys(name for name, _ in room)):
        peers = (peer for peer in kept if peer.domain is server.domain and peer.domain.meshed)
        if all(fabric.working_cables(server.name, peer.name) for peer in peers):
            kept.append(server)
    return [placement for placement in room if any(placement[0] == s.name for s in kept)]


def is_cut_off(fabric: Fabric, server: Server) -> bool:
    """Tell whether the server has peers with power, and a working link to none of them."""
    peers = [s for s in fabric.members(server.domain) if s is not server and s.powered]
    return bool(server.domain.meshed and peers) and not fabric.linked(server.name)


def on_broken_fabric(fabric: Fabric, used: Iterable[Server]) -> bool:
    """Tell whether two of these servers share a SuperPod, but cannot use UB between them."""
    by_domain = defaultdict[str, dict[str, Server]](dict)
    for server in used:
        by_domain[server.domain.name][server.name] = server
    for servers in (list(each.values()) for each in by_domain.values() if len(each) > 1):
        if any(server.has_dead_devices for server in servers):
            return True
        pairs = itertools.combinations(servers, 2) if servers[0].domain.meshed else ()
        if not all(fabric.working_cables(one.name, other.name) for one, other in pairs):
            return True
    return False


def free_placements(
    cluster: InMemoryCluster,
    job: Json,
    size: Size,
    usable: UsableChips,
    *,
    leaving: Collection[Json] = (),
    beside: Collection[Json] = (),
) -> list[list[Placement]]:
    """List the room for pods of this size, in each group of nodes that the Job may stay within.

    The chips of the pods in `leaving` count as free. If there are pods in `beside`, only their
    groups are listed.
    """
    groups, taken = _groups(cluster, jobs.topology_of(job)), defaultdict[str, set[int]](set)
    homes = {groups.get(node_of(pod)) for pod in beside}
    freed = {pod["metadata"]["uid"] for pod in leaving}
    for pod in cluster.storage.objects("pods").values():
        ended = pod["status"]["phase"] in ("Succeeded", "Failed")
        if not ended and pod["metadata"]["uid"] not in freed:
            taken[node_of(pod)] |= chips_of(pod)
    found = defaultdict[str, list[Placement]](list)
    replicas, npus = size
    for name, group in sorted(groups.items()):
        if (server := cluster.fabric.servers.get(name)) and (group in homes or not homes):
            free = sorted(usable(server, replicas) - taken[name])
            found[group] += [(name, free[n * npus :][:npus]) for n in range(len(free) // npus)]
    return list(found.values())


def parts_of(job: Json, replicas: int) -> tuple[int, Json]:
    """Return the pods of each partition or block, and its constraint. Else the Job is one part."""
    if policy := jobs.partitions_of(job):
        return policy["partitionSize"], policy.get("networkTopology", {})
    if (pods := min(replicas, jobs.block_of(job, jobs.SP_BLOCK) // jobs.size_of(job)[1])) > 1:
        return pods, {"mode": "hard", "highestTierAllowed": 1}
    return replicas, {}


def part_of(job: Json, pod: Json) -> int:
    return jobs.rank_of(job, pod) // parts_of(job, jobs.size_of(job)[0])[0]


def has_valid_blocks(job: Json) -> bool:
    """Tell whether Ascend's plugin accepts the sizes of the Job's blocks."""
    (replicas, npus), superpod = jobs.size_of(job), jobs.block_of(job, jobs.SP_BLOCK)
    rack = jobs.block_of(job, jobs.RA_BLOCK) or 8
    if superpod and (superpod % npus or replicas * npus % superpod):
        return False
    return rack in (8, 16, 32, 64) and (superpod // npus or replicas) % (rack // 8) == 0


def assign(
    cluster: InMemoryCluster,
    job: Json,
    replicas: int,
    room: list[Placement],
    staying: Collection[Json] = (),
) -> dict[int, list[Placement]] | None:
    """Share out the room among the pods that the Job lacks, by part. None means too little."""
    size, topology = parts_of(job, replicas)
    groups = _groups(cluster, topology)
    free, homes = defaultdict[str | None, list[Placement]](list), defaultdict[int, list[str]](list)
    for placement in room:
        free[groups.get(placement[0])].append(placement)
    free.pop(None, None)
    for pod in staying:
        homes[part_of(job, pod)].append(node_of(pod))
    chosen = {}
    for number in sorted(range(replicas // size), key=lambda number: not homes[number]):
        if lacking := size - len(homes[number]):
            allowed = {groups.get(node) for node in homes[number]} or free.keys()
            enough = (f for g, f in free.items() if g in allowed and len(f) >= lacking)
            if (smallest := min(enough, key=len, default=None)) is None:
                return None
            chosen[number], smallest[:] = smallest[:lacking], smallest[lacking:]
    return chosen


def within_affinity(job: Json, usable: UsableChips) -> UsableChips:
    """Leave out the nodes that the Job excludes by name. No other node affinity is modelled."""
    affinity = jobs.tasks_of(job)[-1]["template"]["spec"].get("affinity", {})
    required = affinity.get("nodeAffinity", {}).get(_REQUIRED, {})
    terms = required.get("nodeSelectorTerms", ())
    rules = (rule for term in terms for rule in term.get("matchFields", ()))
    excluded = {name for rule in rules if rule["operator"] == "NotIn" for name in rule["values"]}
    return lambda server, replicas: set() if server.name in excluded else usable(server, replicas)


def on_open_nodes(cluster: InMemoryCluster, usable: UsableChips) -> UsableChips:
    """Leave out the nodes that are tainted or cordoned. No toleration is modelled."""
    closed = {name for name, node in cluster.storage.objects("nodes").items() if is_closed(node)}
    return lambda server, replicas: set() if server.name in closed else usable(server, replicas)


def _groups(cluster: InMemoryCluster, topology: Json) -> dict[str, str]:
    """Map each node that a Job or a partition may use to the group that it must stay within."""
    hypernodes = cluster.storage.objects("hypernodes")
    tiers = {name: hypernode["spec"]["tier"] for name, hypernode in hypernodes.items()}
    named = {h["spec"].get("tierName"): h["spec"]["tier"] for h in hypernodes.values()}
    named |= {"superpod": 1, None: None}
    limit = topology.get("highestTierAllowed", named.get(topology.get("highestTierName")))
    if topology.get("mode") != "hard" or limit is None or limit > max([1, *tiers.values()]):
        return dict.fromkeys(cluster.fabric.servers, "")
    if limit <= 1:
        superpods = cluster.storage.objects("superpods")
        return {node: name for name, s in superpods.items() for node in members_of(s)}
    lowest_first = sorted((name for name in tiers if tiers[name] <= limit), key=tiers.__getitem__)
    return {node: name for name in lowest_first for node in nodes_under(hypernodes, name)}
