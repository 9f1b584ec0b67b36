"""Runs the product's own daemons on simulated hardware and an in-memory API server."""

import asyncio
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from simulator import virtual_time
from simulator.cluster.apiserver.crds import crd
from simulator.cluster.apiserver.server import ApiServer, Connection
from simulator.cluster.nodes import node_object, set_label
from simulator.cluster.processes import start_as
from simulator.hardware.machines import Hardware
from superpod.agent.daemon import Agent
from superpod.agent.settings import AgentSettings
from superpod.api.resources import (
    CONFIGS,
    DEFINITIONS,
    HYPERNODES,
    JOBS,
    MATRIXMETRICS,
    NODES,
    PODGROUPS,
    SUPERPODS,
)
from superpod.controller.daemon import Controller
from superpod.controller.settings import ControllerSettings
from superpod.elastic.daemon import Elastic
from superpod.elastic.settings import ElasticSettings
from superpod.exporter.daemon import Exporter
from superpod.exporter.settings import ExporterSettings
from superpod.runtime.daemon import Daemon
from superpod.runtime.environment import Environment, monotonic
from superpod.ubse import UbseClient

ALL_CRDS = (MATRIXMETRICS.plural, SUPERPODS.plural, HYPERNODES.plural, CONFIGS.plural)


@dataclass(frozen=True)
class Process:
    daemon: Daemon
    task: asyncio.Task[None]
    connection: Connection


class InMemoryCluster:
    """Holds the hardware, the API server and the daemons that run on them.

    The processes are named `controller-<n>`, `elastic-<n>`, `agent/<node>` and `exporter/<node>`.
    """

    def __init__(self, seed: int = 0, crds: Iterable[str] = ALL_CRDS) -> None:
        self.env = virtual_time.environment(seed)
        self.hardware = Hardware()
        self.fabric = self.hardware.fabric
        self.api = ApiServer(self.env)
        self.storage = self.api.storage
        self.processes: dict[str, Process] = {}
        self.on_exit: list[Callable[[str, BaseException], None]] = []
        """Each is called when a process ends with an error. If there is none, `stop` raises it."""
        self.controller_skew = 0.0
        """The controllers' clocks are this many seconds ahead. Each server has its own skew."""
        self._seed = seed
        self._controllers = itertools.count(1)
        self._elastics = itertools.count(1)
        self._ending: list[asyncio.Task[None]] = []
        for plural in crds:
            self.install_crd(plural)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.stop(*self.processes)
        finally:
            self.hardware.stop()

    def install_crd(self, plural: str, *, tier_name: bool = True) -> None:
        """Install the CRD of a kind, or replace the one that is installed."""
        wanted = crd(plural, tier_name=tier_name)
        if plural in self.storage.collections:
            self.storage.update(DEFINITIONS.plural, wanted)
        else:
            self.storage.create(DEFINITIONS.plural, wanted)

    def install_gang_crds(self) -> None:
        """Install Volcano's PodGroup and Job, unless they are there already."""
        for plural in (PODGROUPS.plural, JOBS.plural):
            if plural not in self.storage.collections:
                self.install_crd(plural)

    def remove_crd(self, plural: str) -> None:
        self.storage.delete(DEFINITIONS.plural, crd(plural)["metadata"]["name"])

    def add_node(self, name: str, domain: str, label: str | None = None, **equipment: Any) -> None:
        """Add a server with its UBS Engine and its Node, but start none of our daemons on it."""
        server = self.hardware.add(name, domain, **equipment)
        self.storage.create(NODES.plural, node_object(server, label))

    def label(self, node: str, value: str | None) -> None:
        self.storage.edit(NODES.plural, node, lambda obj: set_label(obj, value))

    def start_controller(self, settings: ControllerSettings) -> str:
        name = f"controller-{next(self._controllers)}"
        settings = replace(settings, identity=name)
        return self._start(name, lambda api, env: Controller(api, settings, env))

    def start_elastic(self, settings: ElasticSettings) -> str:
        name = f"elastic-{next(self._elastics)}"
        settings = replace(settings, identity=name)
        return self._start(name, lambda api, env: Elastic(api, settings, env))

    def start_agent(self, settings: AgentSettings) -> str:
        name, ubse = f"agent/{settings.node_name}", self._ubse(settings)
        return self._start(
            name, lambda api, env: Agent(api, ubse, settings, env), settings.node_name
        )

    def start_exporter(self, settings: ExporterSettings) -> str:
        name, ubse = f"exporter/{settings.node_name}", self._ubse(settings)
        return self._start(
            name, lambda api, env: Exporter(api, ubse, settings, env), settings.node_name
        )

    def signal(self, name: str, *, kill: bool = False) -> None:
        """End a process as SIGTERM does, or with `kill` as SIGKILL does."""
        process = self.processes.pop(name)
        process.connection.dead = kill
        process.task.cancel()
        self._ending.append(process.task)

    async def stop(self, *names: str) -> None:
        """Send SIGTERM to these processes, and wait for all that have been signalled."""
        for name in names:
            self.signal(name)
        ending, self._ending = self._ending, []
        for result in await asyncio.gather(*ending, return_exceptions=True):
            if isinstance(result, Exception) and not self.on_exit:
                raise result

    async def scrape(self, process: str) -> list[Sample]:
        page = (await self.processes[process].daemon.metrics()).decode()
        return [s for family in text_string_to_metric_families(page) for s in family.samples]

    def _ubse(self, settings: AgentSettings | ExporterSettings) -> UbseClient:
        engine = self.hardware.engines[settings.node_name]
        return UbseClient(timeout=settings.ubse_timeout, connect=engine.connect)

    def _start(
        self, name: str, build: Callable[[Connection, Environment], Daemon], node: str | None = None
    ) -> str:
        if name in self.processes:
            raise ValueError(f"{name} is already running")
        connection = self.api.connect(name)
        # Each process has its own randomness, so that what one does shifts little in the others.
        env = virtual_time.environment(f"{self._seed} {name} {monotonic()}")
        server = self.fabric.servers[node] if node else None

        def now() -> float:
            return env.now() + (server.clock_skew if server else self.controller_skew)

        daemon = build(connection, replace(env, now=now))
        task = start_as(name, daemon.run())
        task.add_done_callback(self._ended)
        self.processes[name] = Process(daemon, task, connection)
        return name

    def _ended(self, task: asyncio.Task[None]) -> None:
        if self.on_exit and not task.cancelled() and (error := task.exception()):
            for hear in self.on_exit:
                hear(task.get_name(), error)
