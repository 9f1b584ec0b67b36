"""A fabric behind unix sockets, served from a thread."""

import contextlib
import tempfile
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from simulator.hardware import machines
from simulator.hardware.ubse.sockets import listening


class ServedHardware(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self._hardware = machines.Hardware()
        self.fabric, self.engines = self._hardware.fabric, self._hardware.engines
        # pytest's own folders can be too long for a socket.
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._sockets, self._serving = {}, {}
        self._portal = self.enter_context(start_blocking_portal())

    def socket(self, node):
        return self._sockets.get(node) or self._folder / node / "ubse.sock"

    def add_domain(self, super_pod_id, nodes, sockets=None, clos=False):
        """`sockets` has the paths of those nodes that must serve in a given place."""
        self._sockets |= sockets or {}
        domain = self.fabric.add_domain(
            f"domain-{len(self.fabric.domains)}", super_pod_id, clos=clos
        )
        for node in nodes:
            self._remove(node)
            self._hardware.add(node, domain.name)
            serving = listening(self.engines[node], self.socket(node))
            self._serving[node] = self.enter_context(contextlib.ExitStack())
            self._serving[node].enter_context(self._portal.wrap_async_context_manager(serving))
        return self.fabric.members(domain)

    def _remove(self, node):
        if node in self._serving:
            self._serving.pop(node).close()
            self._hardware.remove(node)

    def switch(self, node, running):
        self._portal.call(lambda: self.engines[node].switch(running=running))

    def set_power(self, node, *, on):
        self._portal.call(lambda: self._hardware.set_power(node, on=on))
