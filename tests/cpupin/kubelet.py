"""This module plays the kubelet's side of the device plugin protocol."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from testing.cpupin import wire
from testing.cpupin.objects import CORES
from testing.processes import wait_for

_PLUGIN = "/v1beta1.DevicePlugin"


class FakeKubelet:
    def __init__(self, folder):
        self.folder, self.plugins = folder, folder / "device-plugins"
        self.plugins.mkdir()
        (folder / "pod-resources").mkdir()
        self.set_cpu_manager("none")
        self.allocated, self.devices, self.registrations = {}, {}, []
        self._server, self._sockets, self._channels = None, {}, []

    def set_cpu_manager(self, policy):
        (self.folder / "cpu_manager_state").write_text(f'{{"policyName":"{policy}","checksum":1}}')

    def start(self):
        for socket in self.plugins.iterdir():
            socket.unlink()
        self._server = grpc.server(ThreadPoolExecutor(4))
        for service, name, handle in (
            ("v1beta1.Registration", "Register", self._register),
            ("v1.PodResourcesLister", "List", self._list),
        ):
            handlers = {name: grpc.unary_unary_rpc_method_handler(handle)}
            generic = grpc.method_handlers_generic_handler(service, handlers)
            self._server.add_generic_rpc_handlers([generic])
        self._server.add_insecure_port(f"unix:{self.folder}/pod-resources/kubelet.sock")
        self._server.add_insecure_port(f"unix:{self.plugins}/kubelet.sock")
        self._server.start()

    def stop(self):
        if self._server:
            self._server.stop(0).wait()
        self.hang_up()

    def hang_up(self):
        self.devices = {}
        while self._channels:
            self._channels.pop().close()

    def listed(self, resource=CORES):
        """Return the health and NUMA nodes of each device, by id."""
        return wait_for(lambda: self.devices.get(resource))

    def unhealthy(self, resource=CORES):
        return [name for name, (health, _) in self.listed(resource).items() if health != "Healthy"]

    def prefer(self, size, available, required=(), resource=CORES):
        request = wire.encode(*((1, n) for n in available), *((2, n) for n in required), (3, size))
        answer = wire.call(
            self._sockets[resource], f"{_PLUGIN}/GetPreferredAllocation", (1, request)
        )
        return [name.decode() for name in wire.decode(answer[1][0])[1]]

    def allocate(self, names, resource=CORES):
        request = wire.encode(*((1, name) for name in names))
        answer = wire.call(self._sockets[resource], f"{_PLUGIN}/Allocate", (1, request))
        pairs = map(wire.decode, wire.decode(answer[1][0])[1])
        return {pair[1][0].decode(): pair[2][0].decode() for pair in pairs}

    def _register(self, request, _context):
        fields = wire.decode(request)
        resource, socket = fields[3][0].decode(), self.plugins / fields[2][0].decode()
        assert fields[1] == [b"v1beta1"]
        assert wire.call(socket, f"{_PLUGIN}/GetDevicePluginOptions") == {2: [1]}
        self._sockets[resource] = socket
        self._channels.append(channel := wire.channel(socket))
        self.registrations.append(resource)
        stream = channel.unary_stream(f"{_PLUGIN}/ListAndWatch")(b"")
        threading.Thread(target=self._watch, args=(stream, resource, self.devices)).start()
        return b""

    def _watch(self, stream, resource, devices):
        def described(device):
            nodes = [node for info in device[3] for node in wire.decode(info)[1]]
            return device[2][0].decode(), [sum(wire.decode(node)[1]) for node in nodes]

        with contextlib.suppress(grpc.RpcError):
            for message in stream:
                listed = map(wire.decode, wire.decode(message)[1])
                devices[resource] = {device[1][0].decode(): described(device) for device in listed}

    def _list(self, _request, _context):
        held = [wire.encode((1, resource), (2, n)) for n, resource in list(self.allocated.items())]
        container = wire.encode((1, "compute"), *((2, devices) for devices in held))
        return wire.encode((1, wire.encode((1, "pod"), (2, "default"), (3, container))))
