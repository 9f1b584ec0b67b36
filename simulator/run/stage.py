"""The stage of `run`: every Node has its agent and exporter, and all is in memory."""

import contextlib

from simulator.apiserver.errors import StatusError
from simulator.fabric import Server
from simulator.nodes import node_object, set_mind_cluster_id, set_ready
from simulator.run.control import ControlPlane
from simulator.scenario.model import Scenario
from simulator.scenario.steps.base import Reach
from simulator.stage import Stage
from simulator.training.devices import publish
from simulator.world import World


class VirtualStage(Stage):
    reach = Reach.CONTROL_PLANE
    rehearsal = False

    def __init__(self, scenario: Scenario, world: World, control: ControlPlane) -> None:
        super().__init__(scenario, world.hardware)
        self.control = control
        self._world = world

    def node_added(self, server: Server, label: str | None) -> None:
        self._world.storage.create("nodes", node_object(server, label))
        self.node_changed(server)

    def node_changed(self, server: Server) -> None:
        world, name = self._world, server.name
        world.storage.edit("nodes", name, lambda n: set_ready(n, ready=server.powered), status=True)
        if server.powered:
            wanted = server.domain.mind_cluster_id
            world.storage.edit("nodes", name, lambda node: set_mind_cluster_id(node, wanted))
        self.npus_changed(server)
        if self._starts(f"agent/{name}", should_run=self.agent_runs(server)):
            world.start_agent(self.agent_settings(name))
        if self._starts(f"exporter/{name}", should_run=server.powered):
            world.start_exporter(self.exporter_settings(name))

    def npus_changed(self, server: Server) -> None:
        if server.npus and server.powered and server.registered:
            publish(self._world.storage, server)

    def node_removed(self, name: str) -> None:
        for daemon in ("agent", "exporter"):
            self._starts(f"{daemon}/{name}", should_run=False)
        self._world.storage.delete("nodes", name)
        # As the garbage collector would.
        with contextlib.suppress(StatusError):
            self._world.storage.delete("matrixmetrics", name)

    def node_labelled(self, name: str, value: str | None) -> None:
        self._world.label(name, value)

    def skew_controllers(self, by: float) -> None:
        self._world.controller_skew = by

    def _starts(self, process: str, *, should_run: bool) -> bool:
        """Stop the process if it should not run, and say whether it has to be started."""
        running = process in self._world.processes
        if running and not should_run:
            self._world.signal(process, kill=True)
        return should_run and not running
