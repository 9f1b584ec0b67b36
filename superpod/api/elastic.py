"""What elastic training shows on Jobs and on its Lease, for those who may not read its records."""

from collections.abc import Callable, Mapping, Sequence

import msgspec

from superpod.api.ascend import AscendJob
from superpod.api.event import Notice
from superpod.api.meta import Model, Time, WorkloadMeta
from superpod.api.mindcluster import NPU_RESOURCES
from superpod.api.selector import TypedSelector, parse_selector
from superpod.api.volcano import Job

ELASTIC_LABEL = "elastic-scheduling"
SHRUNK_ANNOTATION = "matrix.openfuyao.cn/elastic-shrunk"
CONTROLLER = "superpod-elastic"
"""The name of the controller's Lease, and the source of its Events."""

STOP_REASON = "ElasticResize"
"""The reason in the state of a Job that is stopped for a resize."""
HELD_QUEUE = "stopped-for-resize."
"""Before the name of its own queue, this gives the PodGroup of a stopped AscendJob none."""

POOL_ANNOTATION = "matrix.openfuyao.cn/pool-selector"
RESOURCES_ANNOTATION = "matrix.openfuyao.cn/npu-resources"
USUAL_POOL = parse_selector("nodeDEnable=on")

Obstacle = Callable[[Job | AscendJob, Sequence[str]], Notice | None]
"""Says why an elastic Job cannot be resized, given the NPU resources. Elastic training has it."""


class Size(Model, frozen=True, order=True):
    replicas: int
    """The number of pods in the Job's training tasks."""
    npus: int
    """The number of NPUs of each pod."""

    def __str__(self) -> str:
        return f"{self.replicas} x {self.npus} NPUs" if self.npus else f"{self.replicas} pods"


class Shrunk(Model, frozen=True):
    """Holds the annotation of a Job that is below its original size."""

    size: Size
    original_size: Size
    since: Time
    """When it last fell below its original size."""
    cause: str = ""
    """Why it last shrank. This is empty if an earlier release shrank it."""


def no_obstacle(_job: Job | AscendJob, _resources: Sequence[str]) -> None:
    """Stand in for an `Obstacle` where nobody asks for its answer."""


def announced_pool(lease_annotations: Mapping[str, str]) -> TypedSelector:
    """Return the selector of the controller that holds the Lease. Raises `ValueError`."""
    return parse_selector(lease_annotations.get(POOL_ANNOTATION, str(USUAL_POOL)))


def announced_resources(lease_annotations: Mapping[str, str]) -> tuple[str, ...]:
    said = lease_annotations.get(RESOURCES_ANNOTATION)
    return tuple(said.split(",")) if said else NPU_RESOURCES


def is_marked_elastic(meta: WorkloadMeta) -> bool:
    """Tell whether the Job's owner has asked for elasticity, even with a misspelt value."""
    return meta.labels.get(ELASTIC_LABEL, "off") not in ("off", "false", "")


def read_shrunk(annotations: dict[str, str]) -> Shrunk | None:
    """Read the annotation. The Job's owner can write anything there, which then counts as none."""
    try:
        return msgspec.json.decode(annotations.get(SHRUNK_ANNOTATION, ""), type=Shrunk)
    except (ValueError, RecursionError):
        return None
