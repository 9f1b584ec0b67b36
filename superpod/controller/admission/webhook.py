"""Serves admission on every replica of the controller, and logs and counts each verdict."""

import contextlib
import logging

import msgspec
from prometheus_client import Counter

from superpod.api.elastic import Obstacle
from superpod.api.resources import ASCEND_JOBS
from superpod.controller.admission.judge import Judge
from superpod.controller.admission.submission import KINDS
from superpod.controller.daemon import Controller
from superpod.controller.scheduler_config import SchedulerConfigCache
from superpod.controller.settings import ControllerSettings
from superpod.runtime.settings import Address
from superpod.webhook.review import AdmissionRequest, Verdict, metadata_of
from superpod.webhook.server import AdmissionServer
from superpod.webhook.tls import CertificateSource

log = logging.getLogger(__name__)


class Webhook:
    """Holds the port and the certificate, which outlive a controller that loses its Lease."""

    _judge: Judge

    def __init__(
        self, address: Address, certificate: CertificateSource, elastic_obstacle: Obstacle
    ) -> None:
        self._elastic_obstacle = elastic_obstacle
        paths = {"/mutate": self._repair, "/warn": self._warn}
        self._server = AdmissionServer(address, certificate, paths)
        self._admissions = Counter(
            "superpod_controller_admissions",
            "Verdicts on new PodGroups and Jobs: repaired, refused, unavailable, warned or passed.",
            ["kind", "result"],
            registry=None,
        )
        for kind in KINDS:
            for result in ("repaired", "refused", "unavailable", "warned", "passed"):
                self._admissions.labels(kind, result)
        for result in ("warned", "passed"):
            self._admissions.labels(ASCEND_JOBS.kind, result)

    def join(self, controller: Controller, settings: ControllerSettings) -> None:
        """Serve from this controller's caches for as long as it runs."""
        informers, caches = controller.informers, controller.caches
        key = settings.scheduler_config
        scheduler = SchedulerConfigCache(informers, key, lambda: caches.stores_tier_name)
        self._judge = Judge(informers, caches.hypernodes, scheduler, self._elastic_obstacle)
        controller.registry.register(self._admissions)
        controller.add_task(self._server.run)
        controller.add_readiness_check(self._server.why_not_ready)

    async def _repair(self, request: AdmissionRequest) -> Verdict:
        verdict = await self._judge.repair(request)
        if verdict.refusal is not None:
            self._record(
                request, "unavailable" if verdict.temporary else "refused", verdict.refusal
            )
        elif verdict.changes:
            self._record(request, "repaired", msgspec.json.encode(verdict.changes).decode())
        return verdict

    async def _warn(self, request: AdmissionRequest) -> Verdict:
        verdict = await self._judge.warn(request)
        result = "warned" if verdict.warnings else "passed"
        self._record(request, result, ". ".join(verdict.warnings) or "no warning")
        return verdict

    def _record(self, request: AdmissionRequest, result: str, detail: str) -> None:
        """Leave out a dry run, which creates nothing."""
        if request.dry_run or request.kind.kind not in (*KINDS, ASCEND_JOBS.kind):
            return
        self._admissions.labels(request.kind.kind, result).inc()
        subject = f"{request.kind.kind} {request.namespace}/"
        with contextlib.suppress(msgspec.ValidationError):
            metadata = metadata_of(request.object)
            subject += metadata.name or metadata.generate_name
        level = logging.DEBUG if result == "passed" else logging.INFO
        log.log(level, "admission of %s: %s: %s", subject, result, detail)
