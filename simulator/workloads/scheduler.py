"""Stands in for Volcano's scheduler: it admits and binds gangs, and keeps the PodGroups' status."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property

from msgspec.structs import replace

from simulator.cluster.apiserver.collection import Json
from simulator.workloads import omissions
from simulator.workloads.client import Client, path_of
from simulator.workloads.objects import (
    PODGROUPS,
    PODS,
    SCHEDULER,
    CountedHyperNode,
    Document,
    Pod,
    PodGroup,
    timestamp,
)
from simulator.workloads.placement import Placer, is_complete, waiting_pods
from superpod.api.node import FullNode, NodeCondition
from superpod.api.scheduler import SchedulerConfig, parse_scheduler_config
from superpod.scheduling.capacity import Capacity
from superpod.scheduling.constraint import Constraint, HyperNodeTree
from superpod.scheduling.gang import Gang
from superpod.scheduling.requests import Amounts, amounts, usage_by_node

_TOPOLOGY_PLUGIN = "network-topology-aware"
_READY = (NodeCondition("Ready", "True"),)


class _Cycle:
    """Holds the free room during one pass over the gangs. It is counted only if a gang waits."""

    def __init__(
        self,
        nodes: Mapping[str, FullNode],
        pods: list[Pod],
        hypernodes: Mapping[str, CountedHyperNode],
    ) -> None:
        self._nodes, self._pods, self._hypernodes = dict(nodes), pods, dict(hypernodes)
        self.promised = Amounts()
        """The queue has admitted gangs that need this much, and that have no nodes yet."""

    @cached_property
    def _capacity(self) -> Capacity:
        # Volcano goes by a Node's taints, and not by its Ready condition.
        nodes = {
            name: replace(node, status=replace(node.status, conditions=_READY))
            for name, node in self._nodes.items()
        }
        return Capacity(nodes, usage_by_node(self._pods))

    @cached_property
    def placer(self) -> Placer:
        return Placer(self._capacity, HyperNodeTree(self._hypernodes, self._nodes))

    def lacks(self, needed: Amounts) -> list[str]:
        """Name the resources of which the whole cluster has too little left."""
        frees = self._capacity.free.values() if needed else ()
        return [
            name
            for name, amount in sorted(needed.items())
            if amount + self.promised[name] > sum(max(0, free[name]) for free in frees)
        ]


class Scheduler:
    def __init__(
        self,
        client: Client,
        nodes: Mapping[str, FullNode],
        pods: Mapping[str, Pod],
        groups: Mapping[str, PodGroup],
        hypernodes: Mapping[str, CountedHyperNode],
        queues: Mapping[str, Document],
    ) -> None:
        self._client = client
        self._nodes, self._pods, self._groups = nodes, pods, groups
        self._hypernodes, self._queues = hypernodes, queues
        self._config_map = client.watch_scheduler_config()
        self._config: SchedulerConfig | None = None
        self._bound: dict[str, str] = {}
        """These are the nodes that we have given to pods, by uid, until the watch shows them."""

    async def sync(self) -> None:
        pods = self._pods_as_bound()
        members = defaultdict[str | None, list[Pod]](list)
        for pod in pods:
            if pod.spec.scheduler_name == SCHEDULER:
                members[pod.group].append(pod)
        cycle = _Cycle(self._nodes, pods, self._hypernodes if self._knows_topology() else {})
        groups = sorted(
            self._groups.values(), key=lambda g: (g.metadata.creation_timestamp, g.metadata.key)
        )
        for group in groups:
            if group.status.phase == "Inqueue":
                cycle.promised += amounts(group.spec.min_resources)
        bindings: list[tuple[Pod, str]] = []
        reports = []
        for group in groups:
            own = members.pop(group.metadata.key, [])
            reports.append(self._decide(cycle, group, own, bindings))
        await self._client.for_each(bindings, self._bind)
        await self._client.for_each(reports, self._report)
        for key, strays in members.items():
            for pod in strays:
                if key and not (pod.spec.node_name or pod.metadata.owner_references):
                    message = f"The pod waits for its PodGroup {key}, which does not exist."
                    self._client.say(PODS, pod.metadata, "FailedScheduling", message)

    def _pods_as_bound(self) -> list[Pod]:
        unbound = {pod.metadata.uid for pod in self._pods.values() if not pod.spec.node_name}
        self._bound = {uid: node for uid, node in self._bound.items() if uid in unbound}
        return [
            replace(pod, spec=replace(pod.spec, node_name=node))
            if (node := self._bound.get(pod.metadata.uid))
            else pod
            for pod in self._pods.values()
        ]

    def _knows_topology(self) -> bool:
        """Tell whether the plugin is on. A configuration that cannot be read changes nothing."""
        config_map = self._config_map()
        with contextlib.suppress(ValueError):
            self._config = parse_scheduler_config(config_map.data) if config_map else None
        if self._config is None:
            return True
        return any(
            plugin.name == _TOPOLOGY_PLUGIN and plugin.enabled_hyper_node_gradient is not False
            for tier in self._config.tiers or ()
            for plugin in tier.plugins or ()
        )

    def _decide(
        self, cycle: _Cycle, group: PodGroup, pods: list[Pod], bindings: list[tuple[Pod, str]]
    ) -> tuple[PodGroup, list[Pod], str, str]:
        """Add the gang's bindings. Return it with its waiting pods, its phase and why it waits."""
        spec, gang = group.spec, Gang.of_podgroup(group, pods, None)
        queue = self._queues.get(f"/{spec.queue}")
        for omission in omissions.of_gang(group, pods, queue):
            self._client.say(
                PODGROUPS, group.metadata, omissions.REASON, omissions.message(omission)
            )
        waiting = {pod.metadata.name for pod in waiting_pods(gang)}
        if queue is None:
            phase = group.status.phase or "Pending"
            return group, pods, phase, f"the queue {spec.queue} does not exist"
        admitted = group.status.phase not in ("", "Pending") or bool(gang.bound)
        if not admitted:
            if lacking := cycle.lacks(needed := amounts(spec.min_resources)):
                cause = f"the whole cluster has too little free {', '.join(lacking)}"
                return group, pods, "Pending", cause
            cycle.promised += needed
        plan = {}
        if waiting and is_complete(gang, spec.min_task_member, waiting):
            plan = cycle.placer.place(gang, spec.min_task_member)
        bindings += [(pod, plan[pod.metadata.name]) for pod in pods if pod.metadata.name in plan]
        placed = [pod for pod in pods if pod.spec.node_name or pod.metadata.name in plan]
        if placed and len(placed) >= gang.size:
            phase = "Completed" if all(pod.ended for pod in placed) else "Running"
        else:
            phase = "Inqueue"
        cause = ""
        if waiting - plan.keys() and not plan:
            cause = _why_it_waits(cycle, gang, spec.min_task_member, waiting)
        return group, pods, phase, cause

    async def _bind(self, binding: tuple[Pod, str]) -> None:
        pod, node = binding
        meta, target = pod.metadata, {"kind": "Node", "name": node}
        body = {"metadata": {"name": meta.name, "uid": meta.uid}, "target": target}
        typed = {"apiVersion": "v1", "kind": "Binding"} | body
        await self._client.api.exchange("POST", path_of(PODS, meta, "binding"), {}, typed)
        self._bound[meta.uid] = node
        message = f"Successfully assigned {meta.key} to {node}"
        self._client.say(PODS, meta, "Scheduled", message, "Normal")

    async def _report(self, report: tuple[PodGroup, list[Pod], str, str]) -> None:
        group, pods, phase, cause = report
        client, old, now = self._client, group.status, timestamp(self._client.now())
        phases = Counter(pod.status.phase for pod in pods)
        counts = {key.lower(): phases[key] for key in ("Running", "Succeeded", "Failed")}
        condition: Json = {"type": "Scheduled", "reason": "tasks in gang are ready to be scheduled"}
        if blocked := cause if phase in ("Pending", "Inqueue") else "":
            condition = {"type": "Unschedulable", "reason": "NotEnoughResources", "message": cause}
            client.say(PODGROUPS, group.metadata, "Unschedulable", cause)
        conditions = [condition] if blocked or phase != "Inqueue" else []
        new = phase, *counts.values(), [(c["type"], c.get("message", "")) for c in conditions]
        stored = [(c.type, c.message) for c in old.conditions]
        if new != (old.phase, old.running, old.succeeded, old.failed, stored):
            status: Json = {key: count or None for key, count in counts.items()}
            stamped = [c | {"status": "True", "lastTransitionTime": now} for c in conditions]
            status |= {"phase": phase, "conditions": stamped or None}
            await client.patch(PODGROUPS, group.metadata, {"status": status})
        for pod in pods if cause else ():
            held = pod.spec.node_name or pod.spec.scheduling_gates or pod.ended
            if not held and pod.condition("PodScheduled").message != cause:
                unplaced = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
                unplaced |= {"message": cause, "lastTransitionTime": now}
                patch = {"status": {"conditions": [unplaced]}}
                await client.patch(PODS, pod.metadata, patch, "status")
                client.say(PODS, pod.metadata, "FailedScheduling", cause)


def _why_it_waits(cycle: _Cycle, gang: Gang, task_sizes: Mapping[str, int], names: set[str]) -> str:
    if not is_complete(gang, task_sizes, names):
        return f"the gang needs {gang.size} pods, and not all of them exist"
    constraints: list[Constraint] = [part.constraint for part in (gang, *gang.sub_groups)]
    tier, *of_parts = map(cycle.placer.tree.confining_tier, constraints)
    where = "the nodes have no" if tier is None else f"no HyperNode up to tier {tier} has"
    count = min(len(names), gang.missing) or 1
    cause = f"{where} room for {count} {'more ' if gang.bound else ''}of the gang's pods"
    confined = any(tier is not None for tier in of_parts)
    return cause + (", with each sub-group in one HyperNode" if confined else "")
