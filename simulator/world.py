"""The product's own agents, controllers and exporters, on a fabric and an in-memory API."""

import asyncio
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from simulator.apiserver.collection import Json
from simulator.apiserver.crds import crd
from simulator.apiserver.server import ApiServer
from simulator.fabric import Fabric
from simulator.nodes import node_object
from simulator.ubse.answers import FabricAnswers
from simulator.ubse.engine import Engine
from superpod.agent.daemon import Agent
from superpod.agent.settings import AgentSettings
from superpod.api.names import SUPERPOD_LABEL
from superpod.api.resources import DEFINITIONS, HYPERNODES, MATRIXMETRICS, NODES, SUPERPODS
from superpod.controller.daemon import Controller
from superpod.controller.settings import ControllerSettings
from superpod.exporter.daemon import Exporter
from superpod.exporter.settings import ExporterSettings
from superpod.runtime.daemon import Daemon
from superpod.runtime.environment import Environment
from superpod.ubse import UbseClient

ALL_CRDS = (MATRIXMETRICS.plural, SUPERPODS.plural, HYPERNODES.plural)


@dataclass(frozen=True)
class Process:
    daemon: Daemon
    task: asyncio.Task[None]


class World:
    """Processes are named `controller-<n>`, `agent/<node>` and `exporter/<node>`."""

    def __init__(self, env: Environment, crds: Iterable[str] = ALL_CRDS) -> None:
        self.env = env
        self.fabric = Fabric()
        self.api = ApiServer(env)
        self.storage = self.api.storage
        self.answers: dict[str, FabricAnswers] = {}
        self.engines: dict[str, Engine] = {}
        self.processes: dict[str, Process] = {}
        self._controllers = itertools.count(1)
        for plural in crds:
            self.storage.create(DEFINITIONS.plural, crd(plural))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """Raises what any process crashed with."""
        try:
            await self.stop(*self.processes)
        finally:
            for engine in self.engines.values():
                engine.switch(running=False)

    def add_node(self, name: str, domain: str, label: str | None = None, **hardware: Any) -> None:
        """A server with its UBS Engine and its Node, but no daemon of ours yet."""
        server = self.fabric.add_server(name, domain, **hardware)
        self.answers[name] = FabricAnswers(self.fabric, name)
        self.engines[name] = Engine(self.answers[name])
        self.storage.create(NODES.plural, node_object(server, label))

    def label(self, node: str, value: str | None) -> None:
        def change(obj: Json) -> None:
            labels = obj["metadata"]["labels"]
            labels.pop(SUPERPOD_LABEL, None)
            labels.update({} if value is None else {SUPERPOD_LABEL: value})

        self.storage.edit(NODES.plural, node, change)

    def start_controller(self, settings: ControllerSettings) -> str:
        name = f"controller-{next(self._controllers)}"
        settings = replace(settings, identity=name)
        return self._start(name, Controller(self.api.connect(name), settings, self.env))

    def start_agent(self, settings: AgentSettings) -> str:
        name = f"agent/{settings.node_name}"
        ubse = self._ubse(settings)
        return self._start(name, Agent(self.api.connect(name), ubse, settings, self.env))

    def start_exporter(self, settings: ExporterSettings) -> str:
        name = f"exporter/{settings.node_name}"
        ubse = self._ubse(settings)
        return self._start(name, Exporter(self.api.connect(name), ubse, settings, self.env))

    async def stop(self, *names: str) -> None:
        """As SIGTERM does."""
        tasks = [self.processes.pop(name).task for name in names]
        for task in tasks:
            task.cancel()
        for result in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(result, Exception):
                raise result

    async def scrape(self, process: str) -> list[Sample]:
        page = (await self.processes[process].daemon.metrics()).decode()
        return [s for family in text_string_to_metric_families(page) for s in family.samples]

    def _ubse(self, settings: AgentSettings | ExporterSettings) -> UbseClient:
        engine = self.engines[settings.node_name]
        return UbseClient(timeout=settings.ubse_timeout, connect=engine.connect)

    def _start(self, name: str, daemon: Daemon) -> str:
        if name in self.processes:
            raise ValueError(f"{name} is already running")
        self.processes[name] = Process(daemon, asyncio.create_task(daemon.run(), name=name))
        return name
