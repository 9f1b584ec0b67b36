"""Answers admission requests from the controller's caches."""

import asyncio
import contextlib
from collections.abc import Iterable

import msgspec

from superpod.api.elastic import Obstacle, is_marked_elastic, no_obstacle
from superpod.api.hypernode import HyperNode
from superpod.api.mindcluster import NPU_RESOURCES
from superpod.api.resources import LIMIT_RANGES, RUNTIME_CLASSES
from superpod.controller.admission.repairs import repair
from superpod.controller.admission.submission import submitted_ascend_job, submitted_gang
from superpod.controller.admission.warnings import printable, warnings_for
from superpod.controller.scheduler_config import SchedulerConfigCache
from superpod.kube.informer import Informer, Informers, State
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.constraint import HyperNodeTree
from superpod.scheduling.gang import Gang
from superpod.webhook.review import AdmissionRequest, Verdict

# How long a request may wait for the HyperNodes. Each is well within the registration's timeout.
_REPAIR_WAIT = 3.0
_WARNING_WAIT = 1.0


class Judge:
    def __init__(
        self,
        informers: Informers,
        hypernodes: Informer[HyperNode],
        scheduler: SchedulerConfigCache,
        elastic_obstacle: Obstacle = no_obstacle,
    ) -> None:
        self._elastic_obstacle = elastic_obstacle
        self._scheduler = scheduler
        self._hypernodes = hypernodes
        self._limit_ranges = informers.watch(LIMIT_RANGES, optional=True)
        self._runtime_classes = informers.watch(RUNTIME_CLASSES, optional=True)

    async def repair(self, request: AdmissionRequest) -> Verdict:
        """Change or refuse the object if it needs that, and if the cluster has HyperNodes."""
        try:
            if (gang := submitted_gang(request)) is None:
                return Verdict()
            verdict = repair(gang, has_spec="spec" in (request.object or {}))
        except msgspec.ValidationError as error:
            verdict = Verdict(refusal=f"its constraint cannot be repaired: {error}")
        if not verdict.changes and verdict.refusal is None:
            return verdict
        if (tree := await self._tree(_REPAIR_WAIT)) is None:
            return Verdict(refusal=f"{self._why_unknown()}; try again", temporary=True)
        verdict.warnings = printable(verdict.warnings)
        return Verdict() if tree.highest_tier is None else verdict

    async def warn(self, request: AdmissionRequest) -> Verdict:
        """Admit the object as it is, and say what is void in it."""
        try:
            gang = submitted_gang(request)
            job = gang.job if gang else submitted_ascend_job(request)
        except msgspec.ValidationError:
            # The API server is about to refuse it, in better words.
            return Verdict()
        warnings = []
        marked = job if job and is_marked_elastic(job.metadata) else None
        if marked and (notice := self._elastic_obstacle(marked, NPU_RESOURCES)):
            warnings.append(notice.message)
        if gang and (
            gang.constraint.stated or gang.topology_annotations or gang.sub_group_policies
        ):
            warnings += await self._about_constraint(gang)
        return Verdict(warnings=printable(warnings))

    async def _about_constraint(self, gang: Gang) -> Iterable[str]:
        if (tree := await self._tree(_WARNING_WAIT)) is None:
            return [f"the constraint was not checked, since {self._why_unknown()}"]
        return warnings_for(gang, tree, self._defaults(), self._scheduler.problems())

    async def _tree(self, wait: float) -> HyperNodeTree | None:
        """Return the HyperNodes, or None if we cannot tell whether there are any.

        Those that we last saw serve while the watch fails, since a needless repair does less
        harm than a refusal. An empty cache proves nothing unless it is current.
        """
        informer = self._hypernodes
        if not informer.items:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await informer.wait_for(State.CURRENT, State.NO_CRD)
        if informer.state is State.NO_CRD:
            return HyperNodeTree()
        return HyperNodeTree(informer.items) if informer.items or informer.current else None

    def _why_unknown(self) -> str:
        return f"the controller has not read the HyperNodes ({self._hypernodes.cause})"

    def _defaults(self) -> PodDefaults | None:
        if self._limit_ranges.current and self._runtime_classes.current:
            return PodDefaults(self._runtime_classes.items, self._limit_ranges.items)
        return None
