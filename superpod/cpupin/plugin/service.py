"""The device plugin service of one resource."""

import logging
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, NoReturn

import grpc

from superpod.cpupin.cpulist import pinned_cpus
from superpod.cpupin.model import Core, RefusalError
from superpod.cpupin.names import SOCKET_VARIABLE_PREFIX, VARIABLE, resource_of
from superpod.cpupin.plugin.inventory import Inventory
from superpod.cpupin.plugin.kubelet import OPTIONS
from superpod.cpupin.policy.loader import CheckedPolicy
from superpod.cpupin.rpc import transport
from superpod.cpupin.rpc.transport import Context, messages

log = logging.getLogger(__name__)


class DevicePluginService:
    """It keeps no record of allocations: the kubelet does, and says what is free."""

    def __init__(
        self,
        inventory: Inventory,
        policy: CheckedPolicy,
        socket: int | None,
        count: Callable[[str], None],
    ) -> None:
        self._inventory, self._policy, self._socket = inventory, policy, socket
        self._count = count
        self._resource = resource_of(socket)
        self._preferred: list[list[Core]] = []
        self._watchers = 0
        self.abandoned = False
        """The kubelet has watched, and has stopped."""

    def handlers(self) -> transport.Handlers:
        return {
            transport.OPTIONS: self._options,
            transport.WATCH: self._watch,
            transport.PREFER: self._prefer,
            transport.ALLOCATE: self._allocate,
            transport.PRE_START: self._pre_start,
        }

    async def _options(self, _request: Any, _context: Context) -> Any:
        return OPTIONS

    async def _pre_start(self, _request: Any, _context: Context) -> Any:
        return messages.Nothing()

    async def _watch(self, _request: Any, _context: Context) -> AsyncIterator[Any]:
        self._watchers, self.abandoned = self._watchers + 1, False
        try:
            while True:
                changed = self._inventory.changed
                cores = self._inventory.cores(self._socket)
                yield messages.Devices(devices=map(self._device, cores))
                await changed.wait()
        finally:
            self._watchers -= 1
            self.abandoned = not self._watchers

    def _device(self, core: Core) -> Any:
        return messages.Device(
            id=core.id,
            health="Unhealthy" if self._inventory.fault(core) else "Healthy",
            affinity={"nodes": [{"id": core.numa_node}]} if core.numa_node >= 0 else None,
        )

    async def _prefer(self, request: Any, context: Context) -> Any:
        self._inventory.refresh()
        usable = self._inventory.usable()
        ours = {core.id: core for core in usable if self._inventory.socket_of(core) == self._socket}
        try:
            self._preferred = [
                self._policy.choose(
                    wish.size,
                    # The kubelet may not have heard yet of a core that has just gone offline.
                    (ours[name] for name in wish.available if name in ours),
                    usable,
                    self._healthy(wish.required),
                )
                for wish in request.containers
            ]
        except RefusalError as error:
            await self._refuse(context, error)
        return messages.Choices(
            containers=[{"ids": [core.id for core in cores]} for cores in self._preferred]
        )

    async def _allocate(self, request: Any, context: Context) -> Any:
        self._inventory.refresh()
        preferred, self._preferred = self._preferred, []
        try:
            granted = [self._healthy(choice.ids) for choice in request.containers]
            for cores in granted:
                # A preference is only advice, and the kubelet does not always ask for one.
                if cores not in preferred:
                    self._policy.choose(len(cores), cores, self._inventory.usable())
        except RefusalError as error:
            await self._refuse(context, error)
        # A container with the resources of two sockets gets only one of two equal names.
        names = [VARIABLE]
        if self._socket is not None:
            names.append(f"{SOCKET_VARIABLE_PREFIX}{self._socket}")
        grants = messages.Grants()
        for value in map(pinned_cpus, granted):
            log.info("allocated CPUs %s as %s", value, self._resource)
            self._count("granted")
            grants.containers.add(variables=[{"name": name, "value": value} for name in names])
        return grants

    def _healthy(self, names: Iterable[str]) -> list[Core]:
        known = {core.id: core for core in self._inventory.cores(self._socket)}
        cores = set()
        for name in names:
            if (core := known.get(name)) is None:
                raise RefusalError(f"{self._resource} has no core {name!r}")
            if fault := self._inventory.fault(core):
                raise RefusalError(f"core {name} is unhealthy: {fault}")
            if core in cores:
                raise RefusalError(f"core {name} is asked for twice")
            cores.add(core)
        return sorted(cores)

    async def _refuse(self, context: Context, error: RefusalError) -> NoReturn:
        log.warning("refused a request for %s: %s", self._resource, error)
        self._count("refused")
        await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
