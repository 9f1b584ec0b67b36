"""This module is the daemon of the webhook. It serves admission, and cleans up launcher pods."""

import asyncio

from prometheus_client import Counter, generate_latest

from superpod.cpupin.admission import decision
from superpod.cpupin.admission.guests import GuestRules
from superpod.cpupin.admission.launcher_cleanup import LauncherCleanup
from superpod.runtime.metrics import new_registry
from superpod.runtime.settings import Address
from superpod.webhook.review import AdmissionRequest, Verdict
from superpod.webhook.server import AdmissionServer
from superpod.webhook.tls import CertificateSource


class Webhook:
    def __init__(
        self,
        address: Address,
        certificate: CertificateSource,
        rules: GuestRules,
        pods: LauncherCleanup | None,
    ) -> None:
        """`pods` is None without a cluster to talk to."""
        self._rules, self._pods = rules, pods
        self._registry = new_registry()
        admissions = Counter(
            "superpod_cpupin_admissions",
            "Objects that the webhook has judged, by result.",
            ["kind", "result"],
            registry=self._registry,
        )
        self._server = AdmissionServer(
            address, certificate, self._judge, decision.KINDS, admissions
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._server.run())
            if self._pods:
                tasks.create_task(self._pods.run())

    def why_not_ready(self) -> str | None:
        return self._server.why_not_ready()

    async def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def _judge(self, request: AdmissionRequest) -> Verdict:
        return decision.judge(request, self._rules, self._pods.guests if self._pods else set)
