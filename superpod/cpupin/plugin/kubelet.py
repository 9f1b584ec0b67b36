"""This module talks to the kubelet, through the sockets and files in its folder."""

import json
import logging
from pathlib import Path

from superpod.cpupin.names import is_core_resource
from superpod.cpupin.rpc import transport
from superpod.cpupin.rpc.messages import device_plugin, pod_resources
from superpod.runtime.errors import CannotRunError, UsageError
from superpod.runtime.files import read_if_present

log = logging.getLogger(__name__)

OPTIONS = device_plugin.DevicePluginOptions(get_preferred_allocation_available=True)


class Kubelet:
    def __init__(self, folder: Path) -> None:
        self.plugins = folder / "device-plugins"
        self._socket = self.plugins / "kubelet.sock"
        self._state = folder / "cpu_manager_state"
        self._pod_resources = folder / "pod-resources/kubelet.sock"

    def start_id(self) -> tuple[int, int] | None:
        """Return a value that differs after each start of the kubelet, or None without its socket.

        The inode number alone would not do, because those are reused.
        """
        try:
            status = self._socket.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns

    def require_no_cpu_manager(self) -> None:
        if (content := read_if_present(self._state, 16 * 1024 * 1024)) is None:
            log.warning("there is no %s, so the CPU Manager is taken to be off", self._state)
            return
        # A pod mounts this one file, since the kubelet's folder also holds every pod's secrets.
        if self._state.stat().st_nlink == 0:
            raise CannotRunError(
                f"the kubelet has replaced {self._state}; only a new container can see whether "
                "the CPU Manager is on now"
            )
        try:
            policy = json.loads(content)["policyName"]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise UsageError(
                f"cannot tell whether the CPU Manager is on: {self._state} is not JSON with a "
                "policyName"
            ) from None
        if policy != "none":
            raise CannotRunError(
                f"the kubelet's CPU Manager has the policy {policy!r} ({self._state}), so both "
                "would hand out the same CPUs; set cpuManagerPolicy to none, or keep the plugin "
                "off this node"
            )

    async def register(self, resource: str, socket: Path) -> None:
        request = device_plugin.RegisterRequest(
            version="v1beta1", endpoint=socket.name, resource_name=resource, options=OPTIONS
        )
        await transport.call(self._socket, "v1beta1.Registration/Register", request, timeout=15)

    async def allocated(self) -> frozenset[tuple[str, str]]:
        """Return the resource and id of each core that a pod holds."""
        request = pod_resources.ListPodResourcesRequest()
        response = await transport.call(self._pod_resources, "v1.PodResourcesLister/List", request)
        return frozenset(
            (devices.resource_name, device_id)
            for pod in response.pod_resources
            for container in pod.containers
            for devices in container.devices
            if is_core_resource(devices.resource_name)
            for device_id in devices.device_ids
        )
