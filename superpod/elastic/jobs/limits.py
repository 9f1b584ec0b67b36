"""The limits on a Job's manifest, which keep one tenant's Job from slowing down the controller."""

from superpod.api.volcano import Job
from superpod.elastic.jobs.scripts import texts_of

MOST_TASKS = 100
MOST_NODE_TERMS = 1000
LARGEST_MANIFEST = 500_000
TOO_LARGE = "its manifest is larger than 500 kB. Shorten it"


def exceeded_limit(job: Job) -> str | None:
    """Name a limit that the Job exceeds, as far as the fields that we read show it."""
    specs = [task.template.spec for task in job.spec.tasks]
    if len(specs) > MOST_TASKS:
        return f"it has {len(specs)} tasks. Give it at most {MOST_TASKS}"
    affinities = filter(None, (spec.affinity.node_affinity.required for spec in specs))
    if (terms := sum(len(found.node_selector_terms) for found in affinities)) > MOST_NODE_TERMS:
        return f"its node affinity has {terms} terms. Give it at most {MOST_NODE_TERMS}"
    return TOO_LARGE if sum(map(len, texts_of(job))) > LARGEST_MANIFEST else None
