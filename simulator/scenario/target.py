"""Defines the target that a timeline's steps act on."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from enum import IntEnum
from typing import TypeVar

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.nodes import set_label
from simulator.hardware.fabric import Domain, FabricError, Npu, Server
from simulator.hardware.machines import Hardware
from simulator.scenario.controls import ControlPlaneControls, TrainingControls
from simulator.scenario.errors import ScenarioError, quoted, suggestion
from simulator.scenario.overrides import Overrides
from simulator.scenario.setup import Setup, SuperPodSpec
from superpod.agent.settings import AgentSettings
from superpod.exporter.settings import ExporterSettings

T = TypeVar("T")

Undo = Callable[[], None] | None
"""Calling this ends a step. It is None for a step that cannot be undone."""


class Scope(IntEnum):
    """Says how much of a cluster a step needs, and how much a target has."""

    HARDWARE = 0
    NODES = 1
    CONTROL_PLANE = 2


class NoEffectError(Exception):
    """A step found nothing to act on, which can only be known while playing."""


class Target:
    """Applies steps to the hardware alone, which is enough for a dry run.

    Subclasses add a cluster, by overriding the methods from `server_added` on.
    """

    scope = Scope.HARDWARE
    dry_run = True
    """This is set if no daemon runs, because the timeline is only being checked."""
    training: TrainingControls
    control: ControlPlaneControls
    """Only a target with a control plane has these two, and `training` only with `has_training`."""

    def __init__(self, setup: Setup, hardware: Hardware | None = None) -> None:
        self.setup = setup
        self.hardware = hardware or Hardware()
        self.fabric = self.hardware.fabric
        self.overrides = Overrides()
        self._specs: dict[str, SuperPodSpec] = {}
        self._agent_stops: dict[str, int] = {}
        self._labels: dict[str, str | None] = {}

    def build(self) -> None:
        entries = (entry for entry in self.setup.super_pods for _ in range(entry.count))
        for entry, (name, spec, nodes) in zip(entries, self.setup.domains(), strict=True):
            subject: object = entry
            try:
                self.fabric.add_domain(
                    name,
                    spec.super_pod_id,
                    clos=spec.clos,
                    ai=spec.ai,
                    mind_cluster_id=spec.mind_cluster_id,
                )
                self._specs[name] = spec
                for node in nodes:
                    listed = not isinstance(spec.nodes, int) and node in spec.nodes
                    subject = node if listed else entry
                    self.add_node(
                        name,
                        node.name,
                        node.host_name,
                        node.label,
                        node.memory,
                        node.used,
                        labels=(spec.labels or {}) | (node.labels or {}),
                    )
            except FabricError as error:
                raise ScenarioError(str(error), subject) from None

    def known(self, what: str, name: str, things: Mapping[str, T]) -> T:
        if name not in things:
            cause = f"there is no {what} {quoted(name)} at this point; {suggestion(name, things)}"
            raise ScenarioError(cause, text=name)
        return things[name]

    @property
    def has_training(self) -> bool:
        return self.setup.has_jobs

    def evict(self, node: str) -> None:
        self.training.evict(node)

    def check_job(self, name: str, subject: object = None) -> None:
        if name not in (names := [job.name for job in self.setup.jobs]):
            hint = suggestion(name, names) if names else "list it under jobs"
            raise ScenarioError(f"there is no job {quoted(name)}; {hint}", subject, name)

    def server(self, name: str) -> Server:
        return self.known("node", name, self.fabric.servers)

    def check_npu(self, node: str, npu: int) -> None:
        if npu >= (count := len(self.server(node).npus)):
            hint = "they count from 0" if count else "set npus on its SuperPod"
            raise ScenarioError(f"{node} has {count} NPUs; {hint}")

    def has(self, server: Server) -> bool:
        """Tell whether this very server is still there, and not just another with its name."""
        return self.fabric.servers.get(server.name) is server

    def domain(self, name: str) -> Domain:
        return self.known("SuperPod", name, self.fabric.domains)

    def add_node(
        self,
        domain: str,
        name: str,
        host_name: str | None,
        label: str | None,
        memory: int | None,
        used: int | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        starting: bool = False,
    ) -> None:
        spec = self.known("SuperPod", domain, self._specs)
        server = self.hardware.add(
            name,
            domain,
            starting=starting,
            host_name=host_name,
            memory=memory or spec.memory,
            used=spec.used if used is None else used,
            urma_devices=spec.urma_devices,
        )
        server.npus += [Npu() for _ in range(spec.npus)]
        labels = spec.labels or {} if labels is None else labels
        server.labels = {key: value for key, value in labels.items() if value}
        self._agent_stops[name] = 0
        self._labels[name] = (domain if spec.labelled else None) if label is None else label or None
        self.server_added(server)
        self.node_added(server, self._labels[name])

    def remove_node(self, name: str) -> None:
        self.set_registered(name, registered=False)
        self.server_removed(name)
        self.hardware.remove(name)
        del self._agent_stops[name], self._labels[name]

    def move_node(self, name: str, domain: str) -> None:
        server = self.server(name)
        self.fabric.move_server(name, self.domain(domain).name)
        self._changed(server)

    def set_registered(self, name: str, *, registered: bool) -> None:
        """Delete the server's Node, or register it again with the label that it had."""
        server = self.server(name)
        if server.registered != registered:
            server.registered = registered
            if registered:
                self.node_added(server, self._labels[name])
            else:
                self.node_removed(name)

    def set_power(self, name: str, *, on: bool) -> None:
        if self.server(name).powered != on:
            self.hardware.set_power(name, on=on)
            self._changed(self.server(name))

    def hold_readiness(self, name: str, *, ready: bool | None) -> None:
        """Keep the Node Ready or NotReady whatever its power. None lets it follow again."""
        self.server(name).held_readiness = ready
        self._changed(self.server(name))

    def with_node(self, name: str) -> Server:
        """Return the server, or raise `NoEffectError` while its Node is deleted."""
        if not (server := self.server(name)).registered:
            raise NoEffectError(f"{name} has no Node at this moment")
        return server

    def label(self, name: str, value: str | None) -> None:
        self.with_node(name)
        self._labels[name] = value
        self.node_labelled(name, value)

    def label_tier(self, server: Server, key: str, value: str) -> None:
        """Set a label, or remove it if the value is empty. A deleted Node returns with it."""
        server.labels = {k: v for k, v in (server.labels | {key: value}).items() if v}
        if self.has(server) and server.registered:
            self.node_edited(
                server.name, lambda node: set_label(node, value or None, key), status=False
            )

    def skew_controllers(self, by: float) -> None:
        raise NoEffectError("the controllers do not run here")

    def stop_agent(self, name: str) -> Callable[[], None]:
        """Stop a node's agent, and return the function that lets it run again."""
        server = self.server(name)

        def count(stops: int) -> None:
            if self.has(server):
                self._agent_stops[name] += stops
                self._changed(server)

        count(1)

        return lambda: count(-1)

    def agent_runs(self, server: Server) -> bool:
        return server.powered and not self._agent_stops[server.name]

    def agent_settings(self, node_name: str) -> AgentSettings:
        return AgentSettings(node_name=node_name, **asdict(self.setup.agent))

    def exporter_settings(self, node_name: str) -> ExporterSettings:
        return ExporterSettings(node_name=node_name, watch_timeout=self.setup.agent.watch_timeout)

    def _changed(self, server: Server) -> None:
        if server.registered:
            self.node_changed(server)

    def server_added(self, server: Server) -> None:
        """Make the server's UBS Engine reachable."""

    def server_removed(self, name: str) -> None:
        """Take the socket of the server's UBS Engine away."""

    def node_added(self, server: Server, label: str | None) -> None:
        """Give the server a Node and its daemons."""

    def node_changed(self, server: Server) -> None:
        """Follow a change of the server's power, readiness or SuperPod, or of its agent."""

    def npus_changed(self, server: Server) -> None:
        """Publish the health of the server's NPUs, as its device plugin would."""

    def clusterd_changed(self) -> None:
        """Give ClusterD's pod its state, and write ClusterD's ConfigMaps if it runs."""

    def node_removed(self, name: str) -> None:
        """Stop the server's daemons and delete its Node."""

    def node_labelled(self, name: str, value: str | None) -> None:
        """Set or remove the Node's label."""

    def node_edited(self, name: str, change: Callable[[Json], None], *, status: bool) -> None:
        """Edit the Node or its status, as somebody other than superpod."""
