"""What one pass of the planner knows about a Job."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from superpod.api.event import Notice
from superpod.api.pod import Pod
from superpod.api.volcano import Job
from superpod.elastic.jobs.policy import Policy
from superpod.elastic.jobs.record import Record, Scheduled
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.plan.pool import Assumption
from superpod.elastic.plan.snapshot import Decision
from superpod.elastic.plan.stabilization import Stabilization
from superpod.scheduling.capacity import Slots
from superpod.scheduling.gang import Gang


@dataclass
class Candidate:
    """Holds what one pass has worked out about a Job that may be resized."""

    job: Job
    policy: Policy
    record: Record | None
    gang: Gang
    pods: list[Pod]
    """The pods that hold capacity in its name, also those that are ending or of a predecessor."""
    faults: dict[str, str]
    stabilization: Stabilization
    unseen: bool
    """Whether we do not know where some of its pods were, as after our own restart."""
    parted: dict[str, str]
    """The faults of the fabric, for which no scheduler evicts a pod."""
    launchers: list[Pod]
    """Its pods without NPUs that stay on a node."""
    reserved: Slots = field(default_factory=dict)
    """The room that this pass has set aside for its pods that have no node."""

    @property
    def placed(self) -> bool:
        return len(self.gang.bound) + self.gang.succeeded >= self.policy.size.replicas

    @property
    def scheduled(self) -> Scheduled | None:
        healthy = not self.faults and self.job.status.state.phase == "Running"
        return Scheduled(self.job.metadata.uid, healthy) if self.placed else None

    @property
    def submitted(self) -> str:
        first = self.record.submitted if self.record else ""
        return first or self.job.metadata.creation_timestamp

    @property
    def awaits_nodes(self) -> bool:
        """Whether we have made or restarted it, and its pods have not got their nodes yet."""
        return bool(self.record and self.record.unplaced and not self.placed)

    @property
    def interrupted(self) -> bool:
        """Whether it has run, and waits now. The cause may be a fault from before our start."""
        status = self.job.status
        phases = [status.state.phase, *(condition.status for condition in status.conditions)]
        has_run = "Running" in phases or status.retry_count > 0 or self.record is not None
        return has_run and self.gang.missing > 0 and not self.gang.succeeded

    @property
    def possible_losses(self) -> list[tuple[Assumption, str]]:
        """What may have taken its capacity unnoticed, each with the assumption that undoes it."""
        faults = (Assumption.ALL_REPAIRED, "faults have taken the capacity that it ran on")
        closed = (Assumption.ALL_OPEN, "cordons or taints have taken the capacity that it ran on")
        return [faults, closed] if self.unseen else [faults]

    def decide(
        self,
        notice: Notice | None = None,
        size: Size | None = None,
        cause: str = "",
        again_at: float = math.inf,
        avoid: Sequence[str] = (),
        hit_since: float | None = None,
        yielding_since: float | None = None,
    ) -> Decision:
        scheduled = self.scheduled
        rescued = self.faults or (size and size <= self.policy.size)
        stabilization = self.stabilization.restarted() if rescued else self.stabilization
        stabilization = replace(stabilization, hit_since=hit_since, yielding_since=yielding_since)
        if self.placed and not self.faults:
            stabilization = replace(stabilization, was_held=False)
        return Decision(
            self.job, stabilization, self.policy, notice, size, cause, scheduled, again_at, avoid
        )
