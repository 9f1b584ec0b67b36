"""Runs the exporter as a daemon. It reads UBS Engine only when it is scraped."""

import asyncio
import contextlib
import logging

from superpod.api.resources import NODES
from superpod.exporter.members import Members
from superpod.exporter.page import Page, lender_of
from superpod.exporter.reader import Reader
from superpod.exporter.rendering import render
from superpod.exporter.settings import ExporterSettings
from superpod.kube.api import Api
from superpod.kube.informer import Informer, State
from superpod.kube.transport import Transport
from superpod.runtime.environment import Environment, monotonic
from superpod.runtime.logs import FailureLog
from superpod.topology.server import View, view_of
from superpod.ubse import UbseClient

log = logging.getLogger(__name__)

# The first scrape waits this long for the label, rather than start series under "unknown".
_LABEL_WAIT = 2.0


class Exporter:
    def __init__(
        self, transport: Transport, ubse: UbseClient, settings: ExporterSettings, env: Environment
    ) -> None:
        api = Api(transport)
        self._name = settings.node_name
        self._node = Informer(
            api, NODES, env.random, name=self._name, watch_timeout=settings.watch_timeout
        )
        self._reader = Reader(ubse, settings.numa_interval)
        self._members = Members(api, env.random)
        self._failure_log = FailureLog(log)
        self._view: View | None = None
        self._scrape: asyncio.Task[bytes] | None = None

    async def run(self) -> None:
        await self._node.run()

    async def metrics(self) -> bytes:
        """Render the metrics.

        Concurrent scrapes share one read, which goes on if one of them is abandoned.
        """
        if self._scrape is None or self._scrape.done():
            self._scrape = asyncio.create_task(self._render())
            self._scrape.add_done_callback(self._forget_page)
        return await asyncio.shield(self._scrape)

    def why_not_ready(self) -> str | None:
        """Stay ready without UBS Engine or the API server, when the metrics matter most."""
        return self._node.why_not_current() if self._node.state is State.STARTING else None

    def _forget_page(self, scrape: asyncio.Task[bytes]) -> None:
        if self._scrape is scrape:
            self._scrape = None

    async def _render(self) -> bytes:
        started = monotonic()
        reading = await self._reader.read()
        if self._node.state is State.STARTING:
            await self._wait_for_label(started + _LABEL_WAIT)
        labels = self._labels()
        reported = reading.local.super_pod_id if reading.local else None
        ids = list(
            filter(None, dict.fromkeys([*labels, "" if reported is None else str(reported)]))
        )
        lenders = set(map(lender_of, reading.borrows_in_use))
        # This uses the last scrape's view, so that the API server and UBS Engine are asked at once.
        reading_domain = self._reader.read_domain_wide(reading)
        if self._members.update(lenders, self._view) and ids:
            reading_members = self._members.read(lenders, self._view, ids)
            _, domain_reads = await asyncio.gather(reading_members, reading_domain)
        else:
            domain_reads = await reading_domain
        domain = domain_reads.domain.value
        self._view = view = view_of(domain.topology) if domain else None
        peers = [*view.online, *self._members.offline_peers(view)] if view else []
        label = next(filter(None, labels), "")
        page = Page(reading, domain_reads, self._name, label, self._members.lender_names, peers)
        return render(page.gauges())

    def _labels(self) -> tuple[str, ...]:
        """Return the Node's two SuperPod labels.

        The operator's comes first, since the controller's follows it with a delay.
        """
        activity = "reading the SuperPod label"
        if node := self._node.items.get(self._name):
            self._failure_log.clear(activity)
            return node.label, node.output_label
        if self._node.current:
            self._failure_log.report(
                activity, f"there is no Node named {self._name}; check --node-name"
            )
        return ()

    async def _wait_for_label(self, until: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(until):
                await self._node.wait_for_first_attempt()
