"""Runs the product's own daemons on simulated hardware and an in-memory API server."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Self, TypeVar

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from simulator import virtual_time
from simulator.cluster.apiserver.crds import crd
from simulator.cluster.apiserver.server import ApiServer
from simulator.cluster.nodes import node_object, set_label
from simulator.cluster.processes import Processes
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
from superpod.exporter.daemon import Exporter
from superpod.exporter.settings import ExporterSettings
from superpod.runtime.environment import Environment, monotonic
from superpod.ubse import UbseClient

T = TypeVar("T")

_BATCH, _BATCH_INTERVAL = 256, 0.02
ALL_CRDS = (MATRIXMETRICS.plural, SUPERPODS.plural, HYPERNODES.plural, CONFIGS.plural)


class InMemoryCluster(Processes):
    """Holds the hardware, the API server and the daemons that run on them."""

    api: ApiServer

    def __init__(self, seed: int = 0, crds: Iterable[str] = ALL_CRDS) -> None:
        self.env = virtual_time.environment(seed)
        self.hardware = Hardware()
        self.fabric = self.hardware.fabric
        super().__init__(ApiServer(self.env))
        self.storage = self.api.storage
        self._seed = seed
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

    def start_agent(self, settings: AgentSettings) -> str:
        name, ubse = f"agent/{settings.node_name}", self._ubse(settings)
        return self._start(
            name,
            lambda api, env: Agent(api, ubse, settings, env),
            self.fabric.servers[settings.node_name],
        )

    def start_exporter(self, settings: ExporterSettings) -> str:
        name, ubse = f"exporter/{settings.node_name}", self._ubse(settings)
        return self._start(
            name,
            lambda api, env: Exporter(api, ubse, settings, env),
            self.fabric.servers[settings.node_name],
        )

    async def scrape(self, process: str) -> list[Sample]:
        page = (await self.processes[process].daemon.metrics()).decode()
        return [s for family in text_string_to_metric_families(page) for s in family.samples]

    async def on_each_server(self, work: Callable[[str], Coroutine[Any, Any, T]]) -> list[T]:
        """Work on all servers side by side. They start in batches, which saves much memory."""
        names, tasks = list(self.fabric.servers), []
        async with asyncio.TaskGroup() as group:
            for first in range(0, len(names), _BATCH):
                if first:
                    await asyncio.sleep(_BATCH_INTERVAL)
                tasks += [group.create_task(work(n)) for n in names[first : first + _BATCH]]
        return [task.result() for task in tasks]

    def _ubse(self, settings: AgentSettings | ExporterSettings) -> UbseClient:
        engine = self.hardware.engines[settings.node_name]
        return UbseClient(timeout=settings.ubse_timeout, connect=engine.connect)

    def observe_writes(self, observer: Callable[[str, str], None]) -> None:
        self.storage.observers.append(lambda change: observer(change.actor, change.plural))

    def _environment(self, name: str) -> Environment:
        # Each process has its own randomness, so that what one does shifts little in the others.
        return virtual_time.environment(f"{self._seed} {name} {monotonic()}")
