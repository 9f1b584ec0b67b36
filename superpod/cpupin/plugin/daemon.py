"""This module is the device plugin's daemon. It keeps each resource served and registered."""

import asyncio
import logging
from pathlib import Path

from prometheus_client import Counter, Gauge, generate_latest

from superpod.cpupin.names import resource_of
from superpod.cpupin.plugin.inventory import Inventory
from superpod.cpupin.plugin.kubelet import Kubelet
from superpod.cpupin.plugin.service import DevicePluginService
from superpod.cpupin.policy.loader import CheckedPolicy
from superpod.cpupin.rpc import transport
from superpod.cpupin.sysfs import Sysfs
from superpod.runtime.errors import UsageError
from superpod.runtime.logs import FailureLog
from superpod.runtime.metrics import new_registry

log = logging.getLogger(__name__)

# A pod that reaches a restarted kubelet before we do fails, so this is short.
_KUBELET_POLL = 0.25


class Plugin:
    def __init__(
        self,
        sysfs: Path,
        kubelet_dir: Path,
        policy: CheckedPolicy,
        per_socket: bool,
        interval: float,
    ) -> None:
        self._kubelet, self._policy, self._interval = Kubelet(kubelet_dir), policy, interval
        self._kubelet.require_no_cpu_manager()
        if not self._kubelet.plugins.is_dir():
            raise UsageError(f"there is no folder {self._kubelet.plugins}; check --kubelet-dir")
        self._inventory = Inventory(Sysfs(sysfs), per_socket)
        self._failure_log = FailureLog(log)
        self._registered: set[int | None] = set()
        self._registry = registry = new_registry()
        self._cores = Gauge(
            "superpod_cpupin_cores",
            "Physical cores, by health.",
            ["resource", "numa_node", "health"],
            registry=registry,
        )
        self._allocated = Gauge(
            "superpod_cpupin_allocated_cores",
            "Physical cores that pods hold.",
            ["resource", "numa_node"],
            registry=registry,
        )
        self._allocations = Counter(
            "superpod_cpupin_allocations",
            "Containers' requests for cores, by result.",
            ["resource", "result"],
            registry=registry,
        )
        self._registrations = Counter(
            "superpod_cpupin_registrations",
            "Registrations with the kubelet.",
            ["resource"],
            registry=registry,
        )
        self._knows_allocated = False

    async def run(self) -> None:
        offered: set[int | None] = set()
        async with asyncio.TaskGroup() as tasks:
            while True:
                await self._refresh()
                for socket in self._inventory.sockets():
                    if socket not in offered:
                        offered.add(socket)
                        tasks.create_task(self._serve_resource(socket))
                await asyncio.sleep(self._interval)

    def why_not_ready(self) -> str | None:
        waiting = [resource_of(s) for s in self._inventory.sockets() if s not in self._registered]
        return f"not registered with the kubelet: {', '.join(waiting)}" if waiting else None

    async def metrics(self) -> bytes:
        self._cores.clear()
        self._allocated.clear()
        held = {name for _, name in self._inventory.allocated or ()}
        for socket in self._inventory.sockets():
            for core in self._inventory.cores(socket):
                labels = resource_of(socket), core.numa_node
                healthy = self._inventory.fault(core) is None
                self._cores.labels(*labels, "healthy").inc(healthy)
                self._cores.labels(*labels, "unhealthy").inc(not healthy)
                if self._knows_allocated:
                    self._allocated.labels(*labels).inc(core.id in held)
        return generate_latest(self._registry)

    async def _refresh(self) -> None:
        activity = "asking the kubelet which cores are held"
        try:
            self._inventory.allocated = await self._kubelet.allocated()
        except transport.CallError as error:
            self._knows_allocated = False
            self._failure_log.report(activity, error)
        else:
            self._knows_allocated = True
            self._failure_log.clear(activity)
        self._inventory.refresh()

    async def _serve_resource(self, socket: int | None) -> None:
        resource = resource_of(socket)
        path = self._kubelet.plugins / f"superpod-{resource.rpartition('/')[2]}.sock"
        results = {r: self._allocations.labels(resource, r) for r in ("granted", "refused")}
        while True:
            service = DevicePluginService(
                self._inventory, self._policy, socket, lambda result: results[result].inc()
            )
            async with transport.serving(path, service.handlers()):
                await self._stay_registered(socket, path, service)

    async def _stay_registered(
        self, socket: int | None, path: Path, service: DevicePluginService
    ) -> None:
        """Register with each new kubelet, until one that starts removes our socket."""
        resource = resource_of(socket)
        activity = f"registering {resource}"
        registered_with = checked = None
        while path.exists():
            kubelet = self._kubelet.start_id()
            if kubelet is None:
                self._registered.discard(socket)
                self._failure_log.report(activity, f"no kubelet listens in {path.parent}")
            elif kubelet != registered_with or service.abandoned:
                self._registered.discard(socket)
                registered_with, service.abandoned = None, False
                if kubelet != checked:
                    # The CPU Manager's policy changes only when the kubelet starts.
                    self._kubelet.require_no_cpu_manager()
                    await self._refresh()
                    checked = kubelet
                try:
                    await self._kubelet.register(resource, path)
                except transport.CallError as error:
                    self._failure_log.report(activity, error)
                else:
                    registered_with = kubelet
                    self._registered.add(socket)
                    self._registrations.labels(resource).inc()
                    self._failure_log.forget(activity)
                    cores, policy = len(self._inventory.cores(socket)), self._policy.name
                    log.info("registered %d cores as %s, with policy %s", cores, resource, policy)
            await asyncio.sleep(_KUBELET_POLL)
        self._registered.discard(socket)
