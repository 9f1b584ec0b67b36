"""The informers and indexes behind the watch of gangs, and which gangs a change concerns."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from superpod.api.hypernode import HyperNode, HyperNodeSpec
from superpod.api.meta import ObjectMeta
from superpod.api.node import Node
from superpod.api.pod import Occupant
from superpod.api.resources import JOBS, LIMIT_RANGES, PODGROUPS, RUNTIME_CLASSES, T
from superpod.api.superpod import FaultStatus, SuperPod
from superpod.api.volcano import Job, PodGroup
from superpod.controller.caches import Caches
from superpod.controller.gangs.findings import Surroundings
from superpod.controller.plan.snapshot import Claims
from superpod.controller.scheduler_config import SchedulerConfigCache
from superpod.controller.trimming import groups_of, restore_pod, trim_job, trim_podgroup
from superpod.kube.informer import Informer, Informers, State
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.constraint import HyperNodeTree
from superpod.scheduling.gang import Gang, find_gangs
from superpod.topology.index import Index
from superpod.topology.ownership import is_foreign_leaf


class Subject(NamedTuple):
    """Names a Job together with its PodGroup, or a PodGroup that belongs to no Job."""

    kind: str
    key: str

    @classmethod
    def of(cls, group: PodGroup) -> "Subject":
        for job in group.metadata.owner_references:
            return cls(JOBS.kind, f"{group.metadata.namespace}/{job.name}")
        return cls(PODGROUPS.kind, group.metadata.key)


class GangCaches:
    """Calls `on_change` with the subjects that have to be judged again, which may be none."""

    def __init__(
        self,
        informers: Informers,
        caches: Caches,
        pods: Informer[Occupant],
        scheduler_config: str,
        on_change: Callable[[Iterable[Subject]], None],
    ) -> None:
        self._caches = caches
        self._pods = pods
        self._on_change = on_change
        self._groups = informers.watch(PODGROUPS.trimmed(trim_podgroup), optional=True)
        self._jobs = informers.watch(JOBS.trimmed(trim_job), optional=True)
        self._limit_ranges = informers.watch(LIMIT_RANGES, optional=True)
        self._runtimes = informers.watch(RUNTIME_CLASSES, optional=True)
        self._scheduler = SchedulerConfigCache(
            informers, scheduler_config, lambda: caches.stores_tier_name
        )
        self.sources: list[Informer[Any]] = [pods, *informers.all]
        self._pods_by_group = Index[str]()
        self._pods_by_node = Index[str]()
        self._groups_by_job = Index[str]()
        self._jobs_by_namespace = Index[str]()
        self._members = Claims()
        self._tiers = Counter[tuple[int, str]]()
        self._foreign_leaves = 0
        self._parents: dict[str, HyperNode] = {}
        self._tree: HyperNodeTree | None = None
        self._readable: list[bool] = []

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        handlers: list[tuple[Informer[Any], Callable[[Any, Any], None]]] = [
            (self._caches.nodes, self._node_changed),
            (self._caches.superpods, self._superpod_changed),
            (self._caches.hypernodes, self._hypernode_changed),
            (self._pods, self._pod_changed),
            (self._groups, self._group_changed),
            (self._jobs, self._job_changed),
            (self._limit_ranges, self._default_changed),
            (self._runtimes, self._default_changed),
            (self._scheduler.informer, lambda *_: self._everything_changed()),
        ]
        with contextlib.ExitStack() as stack:
            for informer, handler in handlers:
                stack.enter_context(informer.observed(handler, self._state_changed))
            yield

    @property
    def trusted(self) -> bool:
        """Whether every cache is current, apart from kinds that are absent or forbidden."""
        caches = self._caches
        return (
            caches.nodes.current
            and caches.superpods.current
            and caches.hypernodes.state in (State.CURRENT, State.NO_CRD)
            and all(i.current or i.state is State.NO_CRD or i.forbidden for i in self.sources)
        )

    def has(self, subject: Subject) -> bool:
        if subject.kind == JOBS.kind:
            return subject.key in self._jobs.items or subject.key in self._groups_by_job
        return subject.key in self._groups.items

    def gangs(self, subject: Subject) -> list[Gang]:
        """Return the subject's gang unless it has ended. A replaced Job can briefly have two."""
        of_job = subject.kind == JOBS.kind
        keys = self._groups_by_job[subject.key] if of_job else [subject.key]
        groups = [group for group in _look_up(self._groups, keys) if Subject.of(group) == subject]
        pods = _look_up(self._pods, {pod for key in keys for pod in self._pods_by_group[key]})
        jobs = _look_up(self._jobs, [subject.key] if of_job else [])
        return find_gangs(groups, jobs, map(restore_pod, pods))

    @property
    def surroundings(self) -> Surroundings:
        defaults = PodDefaults(self._runtimes.items, self._limit_ranges.items)
        known = not (self._runtimes.forbidden or self._limit_ranges.forbidden)
        if self._tree is None:
            specs = {str(tier): HyperNodeSpec(*tier) for tier in sorted(self._tiers)}
            samples = {name: HyperNode(ObjectMeta(name), spec) for name, spec in specs.items()}
            self._tree = HyperNodeTree(samples | self._parents)
        return Surroundings(
            self._tree,
            defaults if known else None,
            self._scheduler.problems,
            self._place,
            self._faults,
            self._foreign_leaves > 0,
        )

    def _place(self, node: str) -> str | None:
        if node not in self._caches.nodes.items:
            return None
        return min(self._members.holders(node), default="")

    def _faults(self, superpod: str) -> list[FaultStatus]:
        return self._caches.superpods.items[superpod].status.open_faults

    def _state_changed(self) -> None:
        """Judge all gangs again if a kind has become readable, or has stopped being so."""
        readable = [informer.current for informer in self.sources]
        if self.trusted and readable != self._readable:
            self._readable = readable
            self._everything_changed()
        self._on_change(())

    def _everything_changed(self) -> None:
        self._on_change(map(Subject.of, self._groups.items.values()))
        self._on_change(Subject(JOBS.kind, key) for key in self._jobs.items)

    def _pod_changed(self, old: Occupant | None, new: Occupant | None) -> None:
        if _same_but_for_version(old, new):
            return
        for pod, change in ((old, Index.discard), (new, Index.add)):
            if pod and (groups := list(groups_of(pod))):
                for key in groups:
                    change(self._pods_by_group, key, pod.metadata.key)
                change(self._pods_by_node, pod.spec.node_name, pod.metadata.key)
                self._groups_changed(groups)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if _same_but_for_version(old, new):
            return
        for group, change in ((old, Index.discard), (new, Index.add)):
            if group:
                if (subject := Subject.of(group)).kind == JOBS.kind:
                    change(self._groups_by_job, subject.key, group.metadata.key)
                self._on_change([subject])

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if _same_but_for_version(old, new):
            return
        for job, change in ((old, Index.discard), (new, Index.add)):
            if job:
                change(self._jobs_by_namespace, job.metadata.namespace, job.metadata.key)
                self._on_change([Subject(JOBS.kind, job.metadata.key)])

    def _default_changed(self, old: Any, new: Any) -> None:
        """A LimitRange concerns the Jobs of its namespace, and a RuntimeClass those of all."""
        namespace = getattr((new or old).metadata, "namespace", None)
        keys = self._jobs_by_namespace[namespace] if namespace else self._jobs.items
        self._on_change(Subject(JOBS.kind, key) for key in keys)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if not (old and new):
            self._nodes_changed(node.metadata.name for node in (old, new) if node)

    def _superpod_changed(self, old: SuperPod | None, new: SuperPod | None) -> None:
        before, after = (set(s.node_names if s else ()) for s in (old, new))
        if before != after:
            name = next(s.metadata.name for s in (old, new) if s)
            self._members.set(name, after)
        ended, begun = (set(s.status.open_faults if s else ()) for s in (old, new))
        self._nodes_changed((before ^ after).union(*(fault.nodes for fault in ended ^ begun)))

    def _hypernode_changed(self, old: HyperNode | None, new: HyperNode | None) -> None:
        """The rules need the HyperNodes that have children, and a sample of each other tier."""
        before = set(self._tiers), self._foreign_leaves > 0
        for hypernode, step in ((old, -1), (new, 1)):
            if hypernode and (spec := hypernode.spec):
                self._tiers += Counter({(spec.tier, spec.tier_name or ""): step})
                self._foreign_leaves += step * is_foreign_leaf(hypernode)
        if (set(self._tiers), self._foreign_leaves > 0) != before:
            self._tree = None
            self._everything_changed()
        if moved := _links(old) ^ _links(new):
            self._tree = None
            if old:
                self._parents.pop(old.metadata.name, None)
            if new and new.child_names:
                self._parents[new.metadata.name] = new
            self._nodes_changed(self._nodes_below({child for _, child in moved}))

    def _nodes_below(self, names: set[str]) -> Iterator[str]:
        pending = list(names)
        while pending:
            if hypernode := self._caches.hypernodes.items.get(pending.pop()):
                yield from hypernode.node_names
                pending += set(hypernode.child_names) - names
                names.update(hypernode.child_names)

    def _nodes_changed(self, nodes: Iterable[str]) -> None:
        keys = (key for node in nodes for key in self._pods_by_node[node])
        pods = filter(None, map(self._pods.items.get, keys))
        self._groups_changed(group for pod in pods for group in groups_of(pod))

    def _groups_changed(self, keys: Iterable[str]) -> None:
        self._on_change(map(Subject.of, filter(None, map(self._groups.items.get, keys))))


def _links(hypernode: HyperNode | None) -> set[tuple[int, str]]:
    """Pair the HyperNode's tier with each of its children."""
    if not (hypernode and hypernode.spec):
        return set()
    return {(hypernode.spec.tier, child) for child in hypernode.child_names}


def _look_up(informer: Informer[T], keys: Iterable[str]) -> list[T]:
    """Return the objects with these keys. A kind that can no longer be read has none."""
    return [obj for key in sorted(keys) if informer.current and (obj := informer.items.get(key))]


def _same_but_for_version(old: Any, new: Any) -> bool:
    """Most changes, as those of a pod's status, are to fields that have been trimmed away."""
    if old is None or new is None:
        return False
    meta = replace(old.metadata, resource_version=new.metadata.resource_version)
    return bool(replace(old, metadata=meta) == new)
