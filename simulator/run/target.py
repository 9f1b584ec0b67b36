"""Applies steps for `run`, where every Node has its agent and exporter, and all is in memory."""

import contextlib
from collections.abc import Callable

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.errors import StatusError
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.nodes import (
    NOT_READY,
    node_object,
    set_mind_cluster_id,
    set_ready,
    set_taint,
)
from simulator.cluster.training import clusterd, devices
from simulator.hardware.fabric import Server
from simulator.run.control_plane import ControlPlane
from simulator.scenario.model import Scenario
from simulator.scenario.target import Scope, Target


class InMemoryTarget(Target):
    scope = Scope.CONTROL_PLANE
    dry_run = False

    def __init__(self, scenario: Scenario, cluster: InMemoryCluster, control: ControlPlane) -> None:
        super().__init__(scenario, cluster.hardware)
        self.control = control
        self._cluster = cluster

    def node_added(self, server: Server, label: str | None) -> None:
        self._cluster.storage.create("nodes", node_object(server, label))
        self.node_changed(server)

    def node_changed(self, server: Server) -> None:
        cluster, name, now = self._cluster, server.name, self._cluster.env.now()
        cluster.storage.edit(
            "nodes", name, lambda n: set_ready(n, ready=server.ready, now=now), status=True
        )
        cluster.storage.edit(
            "nodes", name, lambda n: set_taint(n, NOT_READY, present=not server.ready)
        )
        if server.powered:
            wanted = server.domain.mind_cluster_id
            cluster.storage.edit("nodes", name, lambda node: set_mind_cluster_id(node, wanted))
        self.npus_changed(server)
        self.run_daemons(server)

    def run_daemons(self, server: Server) -> None:
        """Start or stop the server's agent and exporter, as its state demands."""
        cluster, name = self._cluster, server.name
        if self._starts(f"agent/{name}", should_run=self.agent_runs(server)):
            cluster.start_agent(self.agent_settings(name))
        if self._starts(f"exporter/{name}", should_run=server.powered):
            cluster.start_exporter(self.exporter_settings(name))

    def npus_changed(self, server: Server) -> None:
        if server.npus and server.powered and server.registered:
            devices.publish(self._cluster.storage, server)
        if server.npus:
            clusterd.publish(self._cluster.storage, self.fabric)

    def clusterd_changed(self) -> None:
        clusterd.publish(self._cluster.storage, self.fabric)
        clusterd.publish_pod(self._cluster.storage, self.fabric.clusterd)

    def node_removed(self, name: str) -> None:
        for daemon in ("agent", "exporter"):
            self._starts(f"{daemon}/{name}", should_run=False)
        self._cluster.storage.delete("nodes", name)
        # The garbage collector would delete the report along with its Node.
        with contextlib.suppress(StatusError):
            self._cluster.storage.delete("matrixmetrics", name)

    def node_labelled(self, name: str, value: str | None) -> None:
        self._cluster.label(name, value)

    def node_edited(self, name: str, change: Callable[[Json], None], *, status: bool) -> None:
        self._cluster.storage.edit("nodes", name, change, status=status)

    def skew_controllers(self, by: float) -> None:
        self._cluster.controller_skew = by

    def _starts(self, process: str, *, should_run: bool) -> bool:
        """Stop the process if it should not run, and say whether it has to be started."""
        running = process in self._cluster.processes
        if running and not should_run:
            self._cluster.signal(process, kill=True)
        return should_run and not running
