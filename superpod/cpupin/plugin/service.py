"""This module answers the kubelet's device plugin calls for one resource."""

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
from superpod.cpupin.rpc.messages import device_plugin
from superpod.cpupin.rpc.transport import Context

log = logging.getLogger(__name__)


class DevicePluginService:
    """Lists and allocates the cores of one resource.

    It keeps no record of allocations, because the kubelet does, and says what is free.
    """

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
        """This is true once the kubelet has opened ListAndWatch and closed it again."""

    def handlers(self) -> transport.Handlers:
        return {
            "v1beta1.DevicePlugin/GetDevicePluginOptions": self._get_options,
            "v1beta1.DevicePlugin/ListAndWatch": self._list_and_watch,
            "v1beta1.DevicePlugin/GetPreferredAllocation": self._get_preferred_allocation,
            "v1beta1.DevicePlugin/Allocate": self._allocate,
            "v1beta1.DevicePlugin/PreStartContainer": self._pre_start_container,
        }

    async def _get_options(self, _request: Any, _context: Context) -> Any:
        return OPTIONS

    async def _pre_start_container(self, _request: Any, _context: Context) -> Any:
        return device_plugin.PreStartContainerResponse()

    async def _list_and_watch(self, _request: Any, _context: Context) -> AsyncIterator[Any]:
        self._watchers, self.abandoned = self._watchers + 1, False
        try:
            while True:
                changed = self._inventory.changed
                cores = self._inventory.cores(self._socket)
                yield device_plugin.ListAndWatchResponse(devices=map(self._device, cores))
                await changed.wait()
        finally:
            self._watchers -= 1
            self.abandoned = not self._watchers

    def _device(self, core: Core) -> Any:
        return device_plugin.Device(
            ID=core.id,
            health="Unhealthy" if self._inventory.fault(core) else "Healthy",
            topology={"nodes": [{"ID": core.numa_node}]} if core.numa_node >= 0 else None,
        )

    async def _get_preferred_allocation(self, request: Any, context: Context) -> Any:
        self._inventory.refresh()
        usable = self._inventory.usable()
        ours = {core.id: core for core in usable if self._inventory.socket_of(core) == self._socket}
        try:
            self._preferred = [
                self._policy.choose(
                    container.allocation_size,
                    # The kubelet may not have heard yet of a core that has just gone offline.
                    (ours[name] for name in container.available_deviceIDs if name in ours),
                    usable,
                    self._healthy_cores(container.must_include_deviceIDs),
                )
                for container in request.container_requests
            ]
        except RefusalError as error:
            await self._refuse(context, error)
        return device_plugin.PreferredAllocationResponse(
            container_responses=[
                {"deviceIDs": [core.id for core in cores]} for cores in self._preferred
            ]
        )

    async def _allocate(self, request: Any, context: Context) -> Any:
        self._inventory.refresh()
        preferred, self._preferred = self._preferred, []
        try:
            granted = [self._healthy_cores(c.devices_ids) for c in request.container_requests]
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
        response = device_plugin.AllocateResponse()
        for value in map(pinned_cpus, granted):
            log.info("allocated CPUs %s as %s", value, self._resource)
            self._count("granted")
            response.container_responses.add(envs=dict.fromkeys(names, value))
        return response

    def _healthy_cores(self, names: Iterable[str]) -> list[Core]:
        """Look up device ids, and refuse any that is unknown, unhealthy or repeated."""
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
