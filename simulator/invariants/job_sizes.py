"""Decides from the hardware whether a Job ought to be rescued, or ought to grow."""

import math
from collections.abc import Collection, Iterator

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.nodes import NOT_READY
from simulator.cluster.objects import fault_taint_of, is_closed, members_of
from simulator.cluster.training import capacity, jobs, quota
from simulator.cluster.training.jobs import Size
from simulator.cluster.training.reports import UsableChips, where_pods_stay
from simulator.hardware.fabric import Server
from simulator.invariants.faults import open_faults
from simulator.scenario.job_spec import JobSpec


def allowed_sizes(spec: JobSpec) -> Iterator[Size]:
    """Yield the sizes that the Job's policy tries, largest first."""
    replicas = spec.replicas
    yield replicas, spec.npus
    if replicas == 1:
        yield from ((1, npus) for npus in (8, 4, 2, 1) if npus < spec.npus)
    blocks = (spec.sp_block or spec.npus) // spec.npus, (spec.ra_block or 8) // 8
    legal = [
        count
        for count in range(spec.min_replicas, replicas + 1)
        if count % (spec.partition_size or 1) == 0
        and all(count < pods or count % pods == 0 for pods in blocks)
    ]
    while replicas > legal[0]:
        most = replicas // 2 if spec.policy == "halve" else replicas - 1
        replicas = max((count for count in legal if count <= most), default=legal[0])
        yield replicas, spec.npus


class JobSizeOracle:
    """Judges one Job at one moment. Each excuse here is a rule or a limit in the manual."""

    def __init__(self, cluster: InMemoryCluster, job: Json, spec: JobSpec) -> None:
        self._cluster = cluster
        self._spec = spec
        self._job = job
        self._size = jobs.size_of(job)
        self._pods = jobs.pods_of(cluster.storage, job)
        self._bound = jobs.bound_pods(cluster.storage, job)
        parted = self._parted_nodes()
        usable = where_pods_stay(job, capacity.schedulable_chips)
        self._sound = [pod for pod in self._bound if self._is_on(pod, usable)]
        self._working = [pod for pod in self._sound if jobs.node_of(pod) not in parted]

    def size_to_rescue(self, last_nodes: Collection[str]) -> Size | None:
        """If faults keep the Job from working, return the largest size at which it could work.

        `last_nodes` are those that it last ran on, whose pods may have gone since.
        """
        servers = self._cluster.fabric.servers
        homes = (servers.get(jobs.node_of(pod)) for pod in self._pods if not jobs.npus_of(pod))
        lost_its_master = any(server and not server.powered for server in homes)
        if len(self._working) >= self._size[0] and not lost_its_master:
            return None
        lost_a_node = not self._cluster.storage.objects("nodes").keys() >= set(last_nodes)
        on_a_fault = lost_a_node or lost_its_master or len(self._working) < len(self._bound)
        # A Job that would not fit even on mended hardware is waiting for other Jobs.
        if not (on_a_fault or self._fits(self._size, self._mended(last_nodes))):
            return None
        if not self._within_quota(self._size):
            return None
        sizes = [size for size in allowed_sizes(self._spec) if size <= self._size]
        most = self._largest(sizes)
        if most is None or not (takers := list(filter(self._would_take_its_nodes, self._others()))):
            return most
        # Waiting Jobs come first. For them it gives up at most half, unless it is on broken fabric.
        if lost_its_master or len(self._sound) < self._size[0]:
            sizes = [s for s in sizes if s == most or 2 * math.prod(s) >= math.prod(self._size)]
        return self._largest(sizes, takers)

    def size_to_grow_to(self) -> Size | None:
        """Return the largest size above the present one that has room, unless the Job must wait."""
        sizes = filter(self._within_quota, allowed_sizes(self._spec))
        larger = self._largest([size for size in sizes if size > self._size])
        if larger is None:
            return None
        return None if any(map(self._would_take_its_nodes, self._others())) else larger

    def _within_quota(self, size: Size) -> bool:
        """Tell whether the quota allows that size, beside all that the other Jobs have or want."""
        storage = self._cluster.storage
        others = (
            max(math.prod(jobs.size_of(job)), quota.used_by(jobs.pods_of(storage, job)))
            for job in self._others()
        )
        return math.prod(size) + sum(others) <= quota.limit(storage)

    def _mended(self, last_nodes: Collection[str]) -> UsableChips:
        """Count every chip, but none on a node that the Job was not on and somebody has closed."""
        nodes = self._cluster.storage.objects("nodes")
        known = {name for name in nodes if name in last_nodes or not _in_maintenance(nodes[name])}
        return lambda server, _: set(range(len(server.npus))) if server.name in known else set()

    def _largest(self, sizes: list[Size], takers: Collection[Json] = ()) -> Size | None:
        """Return the first size that has room, wherever the missing pods of the `takers` go."""
        usable = capacity.replacements_room(self._cluster, self._job, self._working_chips)
        usable = capacity.on_open_nodes(self._cluster, usable)
        fitting = (s for s in sizes if self._fits(s, usable, linked=s[0] > 1, takers=takers))
        return next(fitting, None)

    def _others(self) -> list[Json]:
        everyone = jobs.all_jobs(self._cluster.storage).values()
        return [j for j in everyone if j is not self._job and jobs.phase_of(j) != "Completed"]

    def _fits(
        self,
        size: Size,
        usable: UsableChips,
        *,
        linked: bool = False,
        takers: Collection[Json] = (),
    ) -> bool:
        """Tell whether a replacement of this size fits, once the Job's own pods have gone."""
        cluster, job = self._cluster, jobs.with_block(self._job, self._spec.sp_block or 0)
        groups = capacity.free_placements(cluster, job, size, usable, leaving=self._pods)
        rooms = (capacity.on_one_mesh(cluster.fabric, g) if linked else g for g in groups)
        pods = self._with_margin(job, size, takers) if takers else size[0]
        return any(capacity.assign(cluster, job, pods, room) for room in rooms)

    def _with_margin(self, job: Json, size: Size, takers: Collection[Json]) -> int:
        """Add the most that the takers' pods can spoil: each may break a partition or a block."""
        spoiled = 0
        for other in takers:
            replicas, npus = jobs.size_of(other)
            missing = replicas - len(jobs.bound_pods(self._cluster.storage, other))
            spoiled += missing * math.ceil(npus / size[1])
        part, constraint = capacity.parts_of(job, self._spec.replicas)
        part = part if constraint or jobs.partitions_of(job) else 1
        return (math.ceil(size[0] / part) + spoiled) * part

    def _parted_nodes(self) -> set[str]:
        """Name the Job's nodes that a fault of the fabric parts from its others."""
        fabric, nodes = self._cluster.fabric, set(map(jobs.node_of, self._bound))
        servers = [fabric.servers[name] for name in nodes if name in fabric.servers]
        # A lost link counts against a node only if some of its peers still have each other.
        parted = {
            server.name
            for server in servers
            if capacity.is_cut_off(fabric, server)
            and any(map(fabric.linked, server.domain.slots.values()))
            and self._shares_a_superpod(server)
        }
        # Any other fault counts once a SuperPod lists it, which shows that the reports can tell.
        for superpod in self._cluster.storage.objects("superpods").values():
            for reason, *names in open_faults(superpod):
                if not {server.name for server in servers}.issuperset(names):
                    continue
                cut = reason == "LinkMissing" and names[1:] and not fabric.working_cables(*names)
                dead = reason == "UrmaFault" and fabric.servers[names[0]].has_dead_devices
                if cut or (dead and fabric.linked(names[0])):
                    parted.update(names)
        return parted if len(nodes) > 1 else set()

    def _shares_a_superpod(self, server: Server) -> bool:
        """Links are judged among members, so none is if labels part a server from all its peers."""
        peers = set(server.domain.slots.values()) - {server.name}
        groups = map(members_of, self._cluster.storage.objects("superpods").values())
        return not any(server.name in group and peers.isdisjoint(group) for group in groups)

    def _would_take_its_nodes(self, other: Json) -> bool:
        """Tell whether the other Job waits, and fits only while this one has no pods."""
        bound = jobs.bound_pods(self._cluster.storage, other)
        usable = capacity.replacements_room(self._cluster, other, capacity.schedulable_chips)
        return (
            jobs.phase_of(other) == "Pending"
            and self._can_complete(other, bound, usable, self._pods)
            and not self._can_complete(other, bound, usable, ())
        )

    def _can_complete(
        self,
        job: Json,
        staying: list[Json],
        usable: UsableChips,
        leaving: Collection[Json],
    ) -> bool:
        """Tell whether the rest of a Job's pods have room beside those that stay."""
        usable = capacity.on_open_nodes(self._cluster, usable)
        size, usable = jobs.size_of(job), capacity.within_affinity(job, usable)
        groups = capacity.free_placements(
            self._cluster, job, size, usable, leaving=leaving, beside=staying
        )
        return any(
            capacity.assign(self._cluster, job, size[0], group, staying) is not None
            for group in groups
        )

    def _is_on(self, pod: Json, usable: UsableChips) -> bool:
        server = self._cluster.fabric.servers.get(jobs.node_of(pod))
        return server is not None and jobs.chips_of(pod) <= usable(server, self._size[0])

    def _working_chips(self, server: Server, replicas: int) -> set[int]:
        unlinked = capacity.is_cut_off(self._cluster.fabric, server) or server.has_dead_devices
        return set() if unlinked else capacity.schedulable_chips(server, replicas)


def _in_maintenance(node: Json) -> bool:
    """Tell whether a cordon or a taint closes the Node, other than one that a fault has brought."""
    return is_closed(node, NOT_READY, fault_taint_of(node))
