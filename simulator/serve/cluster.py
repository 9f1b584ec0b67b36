"""Applies steps for `serve --kubeconfig`, which adds real Nodes with their agents and exporters."""

import asyncio
import contextlib
import functools
import logging
import socket
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.nodes import node_object, set_label, set_mind_cluster_id
from simulator.hardware.fabric import Server
from simulator.scenario.model import Scenario
from simulator.scenario.target import Scope
from simulator.serve.daemons import Daemons
from simulator.serve.draining import DrainingTransport
from simulator.serve.nodes import MARK, ClusterNodes
from simulator.serve.sockets import SocketTarget
from superpod.agent.daemon import Agent
from superpod.api.names import is_object_name
from superpod.exporter.daemon import Exporter
from superpod.kube.api import Api
from superpod.kube.client import KubeTransport, connect
from superpod.kube.transport import ApiError, Transport
from superpod.output.wording import listing
from superpod.runtime.backoff import Backoff
from superpod.runtime.daemon import run_with_server
from superpod.runtime.environment import Environment, monotonic
from superpod.runtime.errors import UsageError
from superpod.runtime.logs import FailureLog
from superpod.runtime.settings import Address
from superpod.ubse import UbseClient

log = logging.getLogger(__name__)

T = TypeVar("T")

MOST_NODES = 256
_HEARTBEAT = 10.0
_CLEAN_UP_TIME = 30.0
_BY_HAND = f"kubectl delete nodes -l {MARK}"


class ClusterError(Exception):
    """The cluster failed us in a way that the user has to know about."""


@dataclass(frozen=True)
class ClusterOptions:
    kubeconfig: str
    prefix: str
    taint: str
    exporter_listen: Address


class ClusterTarget(SocketTarget):
    scope = Scope.NODES

    def __init__(
        self, scenario: Scenario, folder: Path, transport: KubeTransport, options: ClusterOptions
    ) -> None:
        super().__init__(scenario, folder)
        self._options = options
        self._nodes = ClusterNodes(Api(transport))
        self._daemons = Daemons(options.exporter_listen, folder / "targets.json")
        self._env = Environment()
        self._failure_log = FailureLog(log)
        self._ready: dict[str, bool] = {}
        """For each server whose Node we have made, this says whether it is Ready."""
        self._mind_cluster_ids: dict[str, int | None] = {}

    async def prepare(self, names: list[str]) -> None:
        await super().prepare(names)
        if len(names) > MOST_NODES:
            raise UsageError(f"with --kubeconfig the limit is {MOST_NODES} nodes, not {len(names)}")
        for name in map(self._node_name, names):
            if len(name) > 63 or not is_object_name(name):
                raise UsageError(f"--node-prefix gives {name!r}, which is no name for a Node")
        try:
            existing = await self._nodes.existing()
        except ApiError as error:
            raise ClusterError(f"cannot list Nodes: {error}") from None
        if taken := [name for name in map(self._node_name, names) if name in existing]:
            left_over = all(existing[name] for name in taken)
            way = f", or if no simulation runs, `{_BY_HAND}`" if left_over else ""
            raise UsageError(
                f"the cluster has Nodes named {listing(taken)}; use --node-prefix{way}"
            )
        real_nodes = not all(existing.values())
        self._nodes.tainted = {"auto": real_nodes, "always": True}.get(self._options.taint, False)
        if self._nodes.tainted:
            log.info("the Nodes get the taint %s=true:NoSchedule", MARK)

    async def run(self) -> None:
        while not self._daemons.crash.done():
            await asyncio.wait([self._daemons.crash], timeout=_HEARTBEAT)
            try:
                for name in [name for name, ready in self._ready.items() if ready]:
                    await self._nodes.heartbeat(self._node_name(name))
            except ApiError as error:
                self._failure_log.report("renewing the Nodes' Leases", error)
        self._daemons.crash.result()

    async def close(self) -> None:
        async with contextlib.AsyncExitStack() as whatever_fails:
            whatever_fails.push_async_callback(self._remove_nodes)
            whatever_fails.push_async_callback(super().close)
            await self._daemons.close()

    async def _remove_nodes(self) -> None:
        try:
            for name in self._nodes.names:
                await self._with_retries(
                    f"removing {name}", self._nodes.remove, name, _CLEAN_UP_TIME
                )
        except ClusterError as error:
            left = listing(self._nodes.names)
            raise ClusterError(f"{error}; {left} may be left: run `{_BY_HAND}`") from None

    def node_added(self, server: Server, label: str | None) -> None:
        node = node_object(server, label)
        name = node["metadata"]["name"] = self._node_name(server.name)
        self._mind_cluster_ids[server.name] = server.domain.mind_cluster_id

        async def create() -> None:
            if not await self._with_retries(f"creating {name}", self._nodes.create, node):
                raise ClusterError(f"somebody else has made a Node named {name}")
            self._ready[server.name] = True

        self.later(create)
        self.node_changed(server)

    def node_changed(self, server: Server) -> None:
        name, powered, agent = server.name, server.powered, self.agent_runs(server)
        ready = server.ready

        async def follow() -> None:
            if name not in self._ready:
                return
            await self._run_daemons(server, agent=agent, exporter=powered)
            if self._ready[name] != ready:
                self._ready[name] = ready
                set_ready = functools.partial(self._nodes.set_ready, ready=ready)
                await self._with_retries(f"updating {name}", set_ready, self._node_name(name))

        self.later(follow)
        wanted = server.domain.mind_cluster_id
        if powered and self._mind_cluster_ids[name] != wanted:
            self._mind_cluster_ids[name] = wanted
            self._edit("annotating", name, lambda node: set_mind_cluster_id(node, wanted))

    def node_removed(self, name: str) -> None:
        server = self.server(name)

        async def remove() -> None:
            self._ready.pop(name, None)
            await self._run_daemons(server, agent=False, exporter=False)
            await self._with_retries(f"removing {name}", self._nodes.remove, self._node_name(name))

        self.later(remove)

    def node_labelled(self, name: str, value: str | None) -> None:
        self._edit("labelling", name, lambda node: set_label(node, value))

    def node_edited(self, name: str, change: Callable[[Json], None], *, status: bool) -> None:
        self._edit("editing", name, change, *(["status"] if status else []))

    def _edit(self, activity: str, name: str, change: Callable[[Json], None], *part: str) -> None:
        def edit(node: str) -> Awaitable[None]:
            return self._nodes.edit(node, change, *part)

        self.later(lambda: self._with_retries(f"{activity} {name}", edit, self._node_name(name)))

    def _node_name(self, server: str) -> str:
        return self._options.prefix + server

    async def _run_daemons(self, server: Server, *, agent: bool, exporter: bool) -> None:
        node, daemons = self._node_name(server.name), self._daemons
        env = replace(self._env, now=lambda: self._env.now() + server.clock_skew)

        async def run_agent() -> None:
            settings = self.agent_settings(node)
            ubse = UbseClient(self.socket(server.name), timeout=settings.ubse_timeout)
            await self._run_connected(
                f"agent/{node}", lambda api: Agent(api, ubse, settings, env).run()
            )

        async def run_exporter(listener: socket.socket) -> None:
            settings = self.exporter_settings(node)
            ubse = UbseClient(self.socket(server.name), timeout=settings.ubse_timeout)
            with listener:
                await self._run_connected(
                    f"exporter/{node}",
                    lambda api: run_with_server(Exporter(api, ubse, settings, env), listener),
                )

        await daemons.ensure(f"agent/{node}", run_agent if agent else None)
        await daemons.ensure(
            f"exporter/{node}", (lambda: run_exporter(daemons.listen(node))) if exporter else None
        )
        daemons.write_targets(list(map(self._node_name, self._ready)))

    async def _run_connected(
        self, daemon: str, work: Callable[[Transport], Coroutine[Any, Any, None]]
    ) -> None:
        """Give the daemon connections of its own, since one pool could not hold all watches."""
        program = f"superpod-{daemon.partition('/')[0]}"
        async with connect(self._options.kubeconfig, program) as transport:
            draining = DrainingTransport(transport)
            await draining.run(work(draining))

    async def _with_retries(
        self,
        activity: str,
        request: Callable[..., Awaitable[T]],
        subject: object,
        limit: float = 300,
    ) -> T:
        """Retry a request for long enough to outlast a restart of the API, but not a refusal."""
        backoff, deadline = Backoff(self._env.random, 5.0), monotonic() + limit
        while True:
            try:
                return await request(subject)
            except ApiError as error:
                if (error.refused and error.status not in (409, 429)) or monotonic() > deadline:
                    raise ClusterError(f"{activity} failed: {error}") from None
                self._failure_log.report(activity, error)
                await asyncio.sleep(backoff.next(error.retry_after))
