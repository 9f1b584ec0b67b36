"""The kinds of job that can be resized. The rest of elastic training sees each as a Volcano Job."""

from superpod.elastic.kinds.ascend_job import AscendJobKind
from superpod.elastic.kinds.base import JobKind
from superpod.elastic.kinds.volcano_job import VolcanoJobKind

VOLCANO_JOB, ASCEND_JOB = VolcanoJobKind(), AscendJobKind()
KINDS: dict[str, JobKind] = {kind.resource.kind: kind for kind in (VOLCANO_JOB, ASCEND_JOB)}


def split_key(key: str) -> tuple[JobKind, str, str]:
    """Return the kind, the namespace and the name of the job with that key."""
    namespace, name, *kind = key.split("/")
    return KINDS[kind[0]] if kind else VOLCANO_JOB, namespace, name


def kind_of(key: str) -> JobKind:
    return split_key(key)[0]
