"""A fabric behind unix sockets, served from a thread."""

import contextlib
import tempfile
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from simulator.fabric import Fabric
from simulator.ubse.answers import FabricAnswers
from simulator.ubse.engine import Engine
from simulator.ubse.sockets import listening


class Hardware(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.fabric = Fabric()
        self.engines = {}
        # pytest's own folders can be too long for a socket.
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._portal = self.enter_context(start_blocking_portal())

    def socket(self, node):
        return self._folder / node / "ubse.sock"

    def add_domain(self, super_pod_id, nodes):
        domain = self.fabric.add_domain(f"domain-{len(self.fabric.domains)}", super_pod_id)
        for node in nodes:
            self.fabric.add_server(node, domain.name)
            self.engines[node] = Engine(FabricAnswers(self.fabric, node))
            serving = listening(self.engines[node], self.socket(node))
            self.enter_context(self._portal.wrap_async_context_manager(serving))
        return self.fabric.members(domain)

    def switch(self, node, running):
        self._portal.call(lambda: self.engines[node].switch(running=running))
