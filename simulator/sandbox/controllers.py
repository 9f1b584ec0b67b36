"""Runs the product's controller, with admission, and its elastic controller."""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from random import Random

from simulator.cluster.processes import Processes
from simulator.invariants.journal import Entry, Journal
from simulator.invariants.outages import Outages
from simulator.run.replicas import ControllerReplicas, ElasticReplicas
from simulator.sandbox.api_faults import ApiProxy
from simulator.sandbox.installation import WEBHOOK
from simulator.scenario.setup import Setup
from superpod.controller.admission.webhook import Webhook
from superpod.controller.daemon import Controller
from superpod.controller.settings import ControllerSettings
from superpod.elastic.obstacles import why_not_resizable
from superpod.kube.api import Api
from superpod.kube.lease import LeaseLostError
from superpod.runtime.daemon import Daemon
from superpod.runtime.logs import first_cause
from superpod.runtime.settings import Address
from superpod.webhook.managed_certificate import ManagedCertificate

log = logging.getLogger(__name__)


def _log_entry(entry: Entry) -> None:
    """Log it without the name of the daemon in whose task it happens."""
    contextvars.Context().run(log.info, "%s", entry.text)


class Controllers(Processes):
    api: ApiProxy

    def __init__(self, proxy: ApiProxy, admin: Api, setup: Setup, webhook: Address) -> None:
        super().__init__(proxy)
        journal, outages = Journal(_log_entry), Outages(setup)
        self.topology = ControllerReplicas(self, setup.controller, journal, outages)
        self.elastic = ElasticReplicas(self, setup, journal, outages)
        self._setup = setup
        self._namespace = home = self.topology.settings.namespace
        certificate = ManagedCertificate(admin, Random(), home, WEBHOOK, f"{WEBHOOK}-certificate")
        self._webhook = Webhook(webhook, certificate, why_not_resizable)
        self._admitting: str | None = None
        """Of all replicas, this one serves the webhook's single port."""
        self._crash: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.on_exit.append(self._exited)

    async def run(self) -> None:
        """Keep the replicas running until cancelled, or until one of them crashes."""
        self.topology.start(self._setup.controller.replicas)
        self.elastic.start(self._setup.elastic.replicas)
        try:
            await self._crash
        finally:
            self.topology.close()
            self.elastic.close()
            for name in list(self.processes):
                self.signal(name, kill=True)
            await self.stop()

    def are_ready(self) -> bool:
        return bool(self.processes) and not any(
            process.daemon.why_not_ready() for process in self.processes.values()
        )

    def start_controller(self, settings: ControllerSettings) -> str:
        name = super().start_controller(settings)
        daemon = self.processes[name].daemon
        if self._admitting not in self.processes and settings.namespace == self._namespace:
            assert isinstance(daemon, Controller)
            self._admitting = name
            self._webhook.join(daemon, settings)
        return name

    def observe_writes(self, observer: Callable[[str, str], None]) -> None:
        self.api.write_observers.append(observer)

    async def _run(self, name: str, daemon: Daemon) -> None:
        async with self.api.connected(name):
            await daemon.run()

    def _exited(self, name: str, error: BaseException) -> None:
        if not isinstance(first_cause(error), LeaseLostError) and not self._crash.done():
            self._crash.set_exception(error)
