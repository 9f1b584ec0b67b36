"""This module is the daemon of the webhook. It serves admission, and cleans up launcher pods."""

import asyncio
import logging

from prometheus_client import Counter, generate_latest

from superpod.cpupin.admission import decision
from superpod.cpupin.admission.guests import GuestRules
from superpod.cpupin.admission.launcher_cleanup import LauncherCleanup
from superpod.runtime.metrics import new_registry
from superpod.runtime.settings import Address
from superpod.webhook.review import AdmissionRequest, Verdict
from superpod.webhook.server import AdmissionServer
from superpod.webhook.tls import CertificateSource

log = logging.getLogger(__name__)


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
        self._admissions = Counter(
            "superpod_cpupin_admissions",
            "Objects that the webhook has judged, by result.",
            ["kind", "result"],
            registry=self._registry,
        )
        self._server = AdmissionServer(address, certificate, {"/mutate": self._judge})

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._server.run())
            if self._pods:
                tasks.create_task(self._pods.run())

    def why_not_ready(self) -> str | None:
        return self._server.why_not_ready()

    async def metrics(self) -> bytes:
        return generate_latest(self._registry)

    async def _judge(self, request: AdmissionRequest) -> Verdict:
        verdict = decision.judge(request, self._rules, self._pods.guests if self._pods else set)
        kind = request.kind.kind if request.kind.kind in decision.KINDS else "other"
        subject = f"{kind} {request.namespace}/{verdict.name}"
        if verdict.refusal is None:
            log.info("admitted %s", subject)
        else:
            log.warning("refused %s: %s", subject, verdict.refusal)
        self._admissions.labels(kind, "admitted" if verdict.refusal is None else "refused").inc()
        return verdict
