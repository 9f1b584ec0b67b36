"""Runs the agent as a daemon, which samples UBS Engine and writes the changes that matter."""

import asyncio
import logging

from msgspec.structs import replace
from prometheus_client import Counter, generate_latest

from superpod.agent.changes import why_write
from superpod.agent.sampler import Sampler
from superpod.agent.settings import AgentSettings
from superpod.api.matrixmetric import MatrixMetric, Report, ReportMeta
from superpod.api.resources import MATRIXMETRICS, NODES
from superpod.kube.api import Api
from superpod.kube.informer import Informers, State
from superpod.kube.metrics import CacheMetrics
from superpod.kube.schema_guard import SchemaGuard
from superpod.kube.transport import ApiError, Transport
from superpod.runtime.backoff import Backoff
from superpod.runtime.environment import Environment, monotonic
from superpod.runtime.logs import FailureLog
from superpod.runtime.metrics import new_registry
from superpod.ubse import UbseClient

log = logging.getLogger(__name__)

_LONGEST_RETRY = 30.0


class Agent:
    def __init__(
        self, transport: Transport, ubse: UbseClient, settings: AgentSettings, env: Environment
    ) -> None:
        self._api = Api(transport)
        self._settings = settings
        self._name = name = settings.node_name
        self._informers = Informers(self._api, env.random, settings.watch_timeout)
        self._node = self._informers.watch(NODES, name=name)
        self._stored = self._informers.watch(MATRIXMETRICS, name=name)
        self._schema = SchemaGuard(self._informers, MATRIXMETRICS)
        self._registry = new_registry()
        self._registry.register(CacheMetrics("superpod_agent", lambda: [self._node, self._stored]))
        reads = Counter(
            "superpod_agent_ubse_reads",
            "UBS Engine calls, by result: ok or error.",
            ["call", "result"],
            registry=self._registry,
        )
        self._writes = Counter(
            "superpod_agent_writes",
            "Writes of the MatrixMetric, by result: ok or error.",
            ["result"],
            registry=self._registry,
        )
        self._sampler = Sampler(ubse, settings, env, reads)
        self._backoff = Backoff(env.random, _LONGEST_RETRY)
        self._failure_log = FailureLog(log)
        self._unpublished: str | None = "the first report has not been written"

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._informers.run())
            tasks.create_task(self._report())

    async def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def why_not_ready(self) -> str | None:
        unsynced = self._stored.why_not_current() or self._node.why_not_current()
        return self._schema.mismatch or unsynced or self._unpublished

    async def _report(self) -> None:
        # Start from the stored report, so that failed reads keep their values across a restart.
        await self._stored.wait_for(State.CURRENT)
        await self._schema.informer.wait_for_first_attempt()
        stored = self._stored.items.get(self._name)
        report = stored.spec if stored else Report()
        next_sample = monotonic()
        while True:
            await self._stored.wait_for(State.CURRENT)
            await self._node.wait_for(State.CURRENT)
            if monotonic() >= next_sample - 0.001:
                next_sample = max(next_sample, monotonic() - self._settings.interval / 2)
                next_sample += self._settings.interval
                report = await self._sampler.sample(report)
            if (recheck_at := self._sampler.recheck_at) is not None:
                # If it were written now, the old report would seem newer than its peers' faults.
                next_sample = min(next_sample, recheck_at)
                await asyncio.sleep(next_sample - monotonic())
                continue
            retry = await self._publish(report)
            await asyncio.sleep(next_sample - monotonic() if retry is None else retry)

    async def _publish(self, report: Report) -> float | None:
        """Write the report if needed. If that fails, return the delay before the next attempt."""
        activity = f"writing MatrixMetric {self._name}"
        try:
            await self._write_if_changed(report)
        except ApiError as error:
            self._unpublished = f"{activity}: {error}"
            self._failure_log.report(activity, error)
            return self._backoff.next(error.retry_after)
        self._unpublished = None
        self._failure_log.clear(activity)
        self._backoff.reset()
        return None

    async def _write_if_changed(self, report: Report) -> None:
        if cause := self._schema.why_not_writable():
            raise ApiError(cause)
        node = self._node.items.get(self._name)
        if node is None:
            raise ApiError(f"there is no Node named {self._name}; check --node-name")
        owner = {"apiVersion": "v1", "kind": "Node", "name": self._name, "uid": node.metadata.uid}
        stored = self._stored.items.get(self._name)
        if stored is None:
            reason: str | None = "first report"
        elif stored.metadata.owner_references != (owner,) or self._stored.problems:
            reason = "repair"
        else:
            reason = why_write(stored.spec, report, self._settings)
        if reason is None:
            return
        meta = stored.metadata if stored else ReportMeta(self._name)
        metric = MatrixMetric(replace(meta, owner_references=(owner,), managed_fields=()), report)
        write = self._api.update if stored else self._api.create
        try:
            self._stored.store.assume(await write(MATRIXMETRICS, metric))
        except ApiError as error:
            self._writes.labels("error").inc()
            if error.outdated:
                self._stored.relist()
            raise
        self._writes.labels("ok").inc()
        routine = reason in ("memory", "heartbeat")
        level = logging.DEBUG if routine else logging.INFO
        log.log(level, "wrote MatrixMetric %s: %s", self._name, reason)
