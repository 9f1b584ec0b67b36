"""Tells admission and `doctor` why a Job cannot be resized, as the controller would."""

from collections.abc import Sequence

from superpod.api.ascend import AscendJob
from superpod.api.event import Notice
from superpod.api.volcano import Job
from superpod.elastic.jobs.marks import FINALIZER
from superpod.elastic.jobs.policy import policy_of
from superpod.elastic.kinds.ascend_job import as_job


def why_not_resizable(job: Job | AscendJob, resources: Sequence[str]) -> Notice | None:
    """Judge a Job at its original size. A new replacement passes, since its record is needed."""
    if FINALIZER in job.metadata.finalizers:
        return None
    policy = policy_of(job if isinstance(job, Job) else as_job(job), None, resources)
    return policy if isinstance(policy, Notice) else None
