"""Applies steps for `up`, which has real Nodes like `serve`, and a control plane to break."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.training import clusterd, devices
from simulator.hardware.fabric import Server
from simulator.sandbox.controllers import Controllers
from simulator.sandbox.controls import ControlPlane, Training
from simulator.sandbox.objects import Objects, key_of
from simulator.sandbox.patient_api import PatientApi
from simulator.sandbox.server_faults import ServerFaults
from simulator.sandbox.servers import Servers
from simulator.scenario.errors import ScenarioError
from simulator.scenario.model import Scenario
from simulator.scenario.target import NoEffectError, Scope
from simulator.serve.cluster import MOST_NODES, ClusterOptions, ClusterTarget
from simulator.serve.nodes import MARK, ClusterNodes, ignoring
from simulator.serve.sockets import Action
from superpod.kube.client import KubeTransport
from superpod.kube.transport import Transport
from superpod.runtime.settings import Address

# A socket's path may have only 107 bytes, so this one is relative to the sandbox's folder.
_SOCKETS = Path("state/nodes")
_WORKERS = 8


class SandboxTarget(ClusterTarget):
    scope = Scope.CONTROL_PLANE

    def __init__(
        self,
        scenario: Scenario,
        transport: KubeTransport,
        servers: Servers,
        controllers: Controllers,
    ) -> None:
        options = ClusterOptions(str(servers.kubeconfig), "", "never", Address("127.0.0.1", 0))
        super().__init__(scenario, _SOCKETS, transport, options)
        faults = ServerFaults(servers, self.later)
        self._objects = objects = Objects(PatientApi(transport, faults.api_is_up))
        self._nodes = ClusterNodes(objects.api)
        self._controllers = controllers
        self._building = False
        self._first_actions: list[list[Action]] = []
        """While the cluster is being built, this has the queued actions of each node."""
        self.control = ControlPlane(objects, controllers, faults, self.later, self._register_again)
        self.training = Training(objects, controllers, faults, self.later)

    @property
    def has_training(self) -> bool:
        return True

    def check_job(self, name: str, subject: object = None) -> None:
        """Only the API server knows the Jobs, since the user makes them."""

    async def set_up(self) -> None:
        """Make the scenario's Nodes and start their daemons, for several nodes at a time."""
        self._building = True
        self.build()
        self._building = False

        async def work() -> None:
            while self._first_actions:
                for action in self._first_actions.pop(0):
                    await action()

        async with asyncio.TaskGroup() as tasks:
            for _ in range(_WORKERS):
                tasks.create_task(work())

    def add_node(self, *arguments: Any, **options: Any) -> None:
        if len(self.fabric.servers) >= MOST_NODES:
            raise ScenarioError(f"a sandbox has at most {MOST_NODES} nodes")
        super().add_node(*arguments, **options)
        if self._building:
            self._first_actions.append(self.take_pending())

    def set_power(self, name: str, *, on: bool) -> None:
        """A kubelet that starts registers its Node again, if the user has deleted that."""
        if on and not (server := self.server(name)).powered:
            self.later(lambda: self._register(server))
        super().set_power(name, on=on)

    def with_node(self, name: str) -> Server:
        async def check() -> None:
            if not await self._nodes.own(name):
                raise NoEffectError(f"the Node of {name} is gone; it returns when {name} reboots")

        server = super().with_node(name)
        self.later(check)
        return server

    def skew_controllers(self, by: float) -> None:
        self._controllers.controller_skew = by

    def node_changed(self, server: Server) -> None:
        super().node_changed(server)
        self.npus_changed(server)

    def npus_changed(self, server: Server) -> None:
        if not (server.npus and server.powered and server.registered):
            return
        self._put(devices.device_info_of(server))
        left = devices.allocatable_of(server)
        self.node_edited(
            server.name, lambda n: n["status"]["allocatable"].update(left), status=True
        )
        if server.report_count:
            self.node_edited(server.name, lambda n: devices.annotate(n, server), status=False)
            if info := devices.node_info_of(server):
                self._put(info)
            else:
                self._discard("configmaps", devices.node_info_key(server))
        self._put_shards()

    def clusterd_changed(self) -> None:
        self._put_shards()
        if self.fabric.clusterd == "uninstalled":
            self._discard("pods", clusterd.POD)
            return
        pod = clusterd.pod(ready=self.fabric.clusterd == "running")

        async def write(key: str) -> None:
            await self._make_namespace(clusterd.NAMESPACE)
            with ignoring(409):
                await self._objects.create("pods", pod)
            await self._objects.edit(
                "pods", key, lambda p: p.update(status=pod["status"]), "status"
            )

        self.later(lambda: self._with_retries(f"writing {clusterd.POD}", write, clusterd.POD))

    def _put_shards(self) -> None:
        for shard in clusterd.next_shards(self.fabric) if self.fabric.clusterd == "running" else ():
            self._put(shard)

    def _put(self, configmap: Json) -> None:
        async def put(obj: Json) -> None:
            if obj["metadata"]["namespace"] == clusterd.NAMESPACE:
                await self._make_namespace(clusterd.NAMESPACE)
            await self._objects.put("configmaps", obj)

        self.later(lambda: self._with_retries(f"writing {key_of(configmap)}", put, configmap))

    def _discard(self, plural: str, key: str) -> None:
        discard = functools.partial(self._objects.discard, plural)
        self.later(lambda: self._with_retries(f"deleting {key}", discard, key))

    async def _make_namespace(self, name: str) -> None:
        """Also make the service account that a pod needs."""
        with ignoring(409):
            await self._objects.create("namespaces", {"metadata": {"name": name}})
            account = {"metadata": {"name": "default", "namespace": name}}
            await self._objects.create("serviceaccounts", account)

    async def _run_connected(
        self, daemon: str, work: Callable[[Transport], Coroutine[Any, Any, None]]
    ) -> None:
        proxy = self._controllers.api
        async with proxy.connected(daemon):
            await work(proxy.connect(daemon))

    async def _remove_nodes(self) -> None:
        """The Nodes go with the whole cluster."""

    def _register_again(self) -> None:
        """Do what the kubelets and the device plugins do after etcd has been restored."""

        async def register() -> None:
            for name in map(key_of, await self._objects.list("nodes", labelSelector=MARK)):
                if not await self._nodes.own(name):
                    await self._objects.discard("nodes", name)
            for server in list(self.fabric.servers.values()):
                if await self._nodes.own(server.name):
                    await self._nodes.set_ready(server.name, ready=server.ready)
                    self.npus_changed(server)
                else:
                    await self._register(server)

        self.later(register)

    async def _register(self, server: Server) -> None:
        """Make the server's Node, if it should have one and has none."""
        if not await self._nodes.own(server.name):
            await self._nodes.remove(server.name)
            if self.has(server) and server.registered:
                self.node_added(server, self._labels[server.name])
