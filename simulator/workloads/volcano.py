"""Stands in for Volcano's scheduler and controllers, where their programs are not at hand."""

import contextlib
from functools import partial

from simulator.workloads.client import Client
from simulator.workloads.implicit_groups import give_group, needs_group
from simulator.workloads.job_controller import JobController
from simulator.workloads.objects import (
    DEFAULT_QUEUE,
    HYPERNODES,
    PODGROUPS,
    PODS,
    QUEUES,
    Document,
)
from simulator.workloads.scheduler import Scheduler
from superpod.api.resources import FULL_NODES
from superpod.kube.transport import Transport
from superpod.scheduling.constraint import SELECTOR_ERRORS, HyperNodeTree

_PERIOD = 1.0
_BUILT_IN_QUEUES = {"root": {}, DEFAULT_QUEUE: {"parent": "root"}}


async def run_stand_in(transport: Transport) -> None:
    """Place PodGroups and run Volcano Jobs until cancelled. It waits for Volcano's CRDs."""
    client = Client(transport, "volcano-stand-in")
    await client.run(_StandIn(client).step, _PERIOD)


class _StandIn:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._groups = client.watch(PODGROUPS)
        self._jobs = JobController(client, self._groups)
        self._pods = client.watch(PODS, self._jobs.pod_changed)
        self._nodes = client.watch(FULL_NODES)
        self._hypernodes = client.watch(HYPERNODES, optional=True)
        self._queues = client.watch(QUEUES)
        self._scheduler = Scheduler(
            client, self._nodes, self._pods, self._groups, self._hypernodes, self._queues
        )
        self._seen = -1

    async def step(self) -> None:
        client = self._client
        await self._jobs.sync(self._pods)
        if self._seen == client.changes:
            return
        self._seen = client.changes
        missing = (name for name in _BUILT_IN_QUEUES if f"/{name}" not in self._queues)
        await client.for_each(missing, self._create_queue)
        await client.for_each(self._queues.values(), self._open_queue)
        await client.for_each(self._hypernodes, self._count_members)
        ungrouped = filter(needs_group, self._pods.values())
        await client.for_each(ungrouped, partial(give_group, client, self._groups))
        await self._scheduler.sync()

    async def _create_queue(self, name: str) -> None:
        body = {"metadata": {"name": name}, "spec": _BUILT_IN_QUEUES[name]}
        await self._client.create(QUEUES, body)

    async def _open_queue(self, queue: Document) -> None:
        if not queue.status.get("state"):
            await self._client.put_status(QUEUES, queue.metadata, {"state": "Open"})

    async def _count_members(self, name: str) -> None:
        """Count the names that the HyperNode's selectors yield. A child counts as one."""
        if (hypernode := self._hypernodes.get(name)) is None:
            return
        members = set(hypernode.child_names)
        with contextlib.suppress(*SELECTOR_ERRORS):
            members.update(HyperNodeTree(self._hypernodes, self._nodes).nodes_of(name))
        if hypernode.status.get("nodeCount") != len(members):
            status = hypernode.status | {"nodeCount": len(members)}
            await self._client.put_status(HYPERNODES, hypernode.metadata, status)
