"""One gang with the objects around it, and what Volcano has said about it."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from superpod.api import waiting
from superpod.api.elastic import HELD_QUEUE
from superpod.api.pod import Pod
from superpod.doctor.cluster import Cluster
from superpod.scheduling.demand import Demand
from superpod.scheduling.gang import Gang

_LONGEST_QUOTE = 600
# The Job controller prints the API server's refusal as a Go value.
_GO_MESSAGE = re.compile(r'Message:"((?:[^"\\]|\\.)+)"')
_JOB_FAILURES = ("FailedCreate", "PVCError", "PodGroupError", "PluginError", "JobStatusError")


@dataclass(frozen=True)
class Case:
    cluster: Cluster
    gang: Gang

    @cached_property
    def group(self) -> waiting.PodGroup | None:
        found = self.cluster.podgroups.found.get(self.gang.metadata.key)
        return found if self.gang.kind == waiting.PODGROUPS.kind else None

    @cached_property
    def job(self) -> waiting.Job | None:
        job = self.gang.job
        return self.cluster.jobs.found.get(job.metadata.key) if job else None

    @cached_property
    def unbound(self) -> list[Pod]:
        return [pod for pod in self.gang.live if not pod.spec.node_name]

    @property
    def queue(self) -> str:
        owner = self.group or self.job
        return (owner and owner.spec.queue) or waiting.DEFAULT_QUEUE

    @property
    def admitted(self) -> bool:
        """Whether its queue has let it in. Until then a Job gets no pods."""
        return self.group is not None and self.group.status.phase not in ("", "Pending")

    @property
    def missing(self) -> int:
        succeeded = self.group.status.succeeded if self.group and not self.job else 0
        return max(0, self.gang.missing - succeeded)

    @property
    def waits(self) -> bool:
        """Whether it cannot run until more pods get a node. Pods that have ended do not wait."""
        if self.group and self.group.queue.startswith(HELD_QUEUE):
            return False
        if self.unbound:
            return bool(self.missing) or not self.gang.bound
        if job := self.job:
            begun = self.gang.live or job.status.succeeded or job.status.failed
            return (
                self.missing > job.status.failed
                if begun
                else any(t.replicas for t in job.spec.tasks)
            )
        status = self.group.status if self.group else waiting.PodGroupStatus()
        return bool(self.missing) and not (self.gang.pods or status.succeeded or status.failed)

    @cached_property
    def age(self) -> float:
        """The seconds since it was created or restarted, or one of its pods was made or deleted."""
        times = [
            meta.creation_timestamp
            for meta in (self.gang.metadata, *(p.metadata for p in self.unbound))
        ]
        times += [pod.metadata.deletion_timestamp or "" for pod in self.gang.pods]
        times += [self.job.status.state.last_transition_time or ""] if self.job else []
        last = max(times)
        return (
            max(0.0, self.cluster.now - datetime.fromisoformat(last).timestamp()) if last else 0.0
        )

    @property
    def overdue(self) -> bool:
        return self.age >= self.cluster.pending_after

    @cached_property
    def demand(self) -> Demand:
        gang, spec = self.gang, self.group.spec if self.group else waiting.PodGroupSpec()
        needed = max(1, self.missing)
        for policy in spec.sub_group_policy:
            parts = replace(gang, sub_group_policies=[policy]).sub_groups if gang.live else ()
            short = policy.min_sub_groups - sum(not part.missing for part in parts)
            needed = max(needed, short * policy.sub_group_size - len(gang.bound))
        demand = Demand.of(gang, self.cluster.pod_defaults, needed)
        by_task = self.missing and gang.size == sum(spec.min_task_member.values())
        return demand.up_to(spec.min_task_member) if by_task else demand

    @cached_property
    def events(self) -> list[waiting.RecordedEvent]:
        """What the scheduler has recorded about its PodGroup, the latest first."""
        return self.cluster.events_about(self.group.metadata.uid) if self.group else []

    @property
    def refusal(self) -> str:
        """Why its queue has not let it in, in the scheduler's words."""
        said = (e.message for e in self.events if (e.type, e.reason) == ("Normal", "Unschedulable"))
        return "" if self.admitted else next(said, "")[:_LONGEST_QUOTE]

    @property
    def job_failure(self) -> str:
        """What the Job controller last failed to make for it."""
        events = self.cluster.events_about(self.job.metadata.uid) if self.job else []
        text = next((event.message for event in events if event.reason in _JOB_FAILURES), "")
        quoted = _GO_MESSAGE.search(text)
        return (quoted[1].replace('\\"', '"') if quoted else text)[:_LONGEST_QUOTE]

    @property
    def volcano_says(self) -> str:
        conditions = self.group.status.conditions if self.group else ()
        said = [c.message for c in conditions if (c.type, c.status) == ("Unschedulable", "True")]
        return self.refusal or "".join(said[-1:])[:_LONGEST_QUOTE]
