"""The sizes at which Ascend's scheduler plugin accepts a Job, and the annotations that it needs."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from superpod.api.volcano import Job
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.kinds.base import JobKind, Json
from superpod.scheduling.gang import Gang

_SUPERPOD_BLOCK, _RACK_BLOCK = "sp-block", "ra-block"
_POLICY, _LEVELS = "huawei.com/schedule_policy", "huawei.com/affinity-config"
# A block is counted in nodes of eight NPUs wherever it may be less than a node.
_NODE = 8


@dataclass(frozen=True)
class Blocks:
    """Describes the blocks in which a Job is scheduled. The default is a Job without any."""

    annotations: Mapping[str, str] = field(default_factory=dict)
    """The annotations `sp-block` and `ra-block` at the original size, where the Job has them."""
    original: Size = field(default=Size(0, 0))
    superpod_pods: int = 1
    """The number of pods that must share a SuperPod."""
    step: int = 1
    """Unless the Job is smaller than one block, its replicas are a multiple of this."""
    level: int = 1
    """The Job's replicas are always a multiple of this."""

    def allows(self, replicas: int) -> bool:
        return replicas % self.level == 0 and all(
            replicas % pods == 0 or replicas < pods for pods in self._pods_in_blocks
        )

    @cached_property
    def _pods_in_blocks(self) -> set[int]:
        return {self.step, _rack_pods(self.annotations)} - {1}

    def pods_in_a_rack(self, size: Size) -> int:
        return min(_rack_pods(self.annotations_at(size)), size.replicas)

    def pods_together(self, size: Size) -> int:
        return min(self.superpod_pods, size.replicas)

    def annotations_at(self, size: Size) -> dict[str, str]:
        """Return the annotations for that size. A block shrinks only if less than one is left."""
        wanted = dict(self.annotations)
        if size == self.original:
            return wanted
        if _SUPERPOD_BLOCK in wanted and (size.replicas < self.step or size.replicas == 1):
            wanted[_SUPERPOD_BLOCK] = str(size.replicas * size.npus)
        if size.replicas % (nodes := _rack_pods(wanted)):
            wanted[_RACK_BLOCK] = str(math.gcd(nodes, size.replicas) * _NODE)
        return wanted


def _rack_pods(annotations: Mapping[str, str]) -> int:
    return math.ceil(int(annotations.get(_RACK_BLOCK, _NODE)) / _NODE)


def blocks_of(job: Job, size: Size, first: Job, original: Size) -> Blocks:
    """Read the blocks from the live Job and from the one that was submitted `first`.

    A block that differs from what we made it has been set by the Job's owner, and is kept. Raises
    `ValueError` for an annotation that the scheduler would refuse.
    """
    present, submitted = _own_blocks(job), _own_blocks(first)
    blocks = _read(job, submitted, first, original)
    made = blocks.annotations_at(size)
    kept = {key: submitted[key] for key in made if made[key] == present.get(key)}
    return _read(job, present | kept, first, original)


def set_blocks(kind: JobKind, manifest: Json, annotations: Mapping[str, str]) -> None:
    """Set the annotations wherever the manifest has them, or else on the Job itself."""
    own = manifest["metadata"].setdefault("annotations", {})
    templates = (task["template"].get("metadata") or {} for task in kind.tasks(manifest).values())
    places = [own, *(template.get("annotations") or {} for template in templates)]
    for key, value in annotations.items():
        for place in [p for p in places if key in p] or [own]:
            place[key] = value


def _annotations(job: Job) -> dict[str, str]:
    templates = (task.template.metadata.annotations for task in job.spec.tasks)
    return {k: v for place in (*templates, job.metadata.annotations) for k, v in place.items()}


def _own_blocks(job: Job) -> dict[str, str]:
    return {k: v for k, v in _annotations(job).items() if k in (_SUPERPOD_BLOCK, _RACK_BLOCK)}


def _read(job: Job, blocks: Mapping[str, str], first: Job, original: Size) -> Blocks:
    numbers = {key: _number(key, text) for key, text in blocks.items()}
    others, step, level = _annotations(job), 1, 1
    policy = others.get(_POLICY, "")
    if (npus := numbers.get(_SUPERPOD_BLOCK)) and original.npus and original.replicas > 1:
        step = max(1, npus // original.npus)
        if original.replicas % step or (npus % original.npus and npus >= _NODE):
            raise ValueError(
                f"its {_SUPERPOD_BLOCK} of {npus} does not divide {original}. Correct it"
            )
    if original.replicas > 1 and (step if npus else original.replicas) % _rack_pods(blocks):
        raise ValueError(
            f"its {_RACK_BLOCK} of {numbers[_RACK_BLOCK]} does not divide the NPUs that share a"
            " SuperPod. Correct it"
        )
    if policy == "multilevel" and _LEVELS in others:
        levels = (part.rpartition("=")[2] for part in others[_LEVELS].split(","))
        level = max(_number(_LEVELS, text) for text in levels)
    # Without the annotation, the whole gang is one block.
    whole = policy.endswith("-sp") and not npus
    return Blocks(blocks, original, Gang.of_job(first).size if whole else step, step, level)


def _number(key: str, text: str) -> int:
    if not re.fullmatch(r"\+?0*[1-9][0-9]{0,8}", text.strip()):
        raise ValueError(f"its {key} has {text[:40]!r}, which is no positive number. Correct it")
    return int(text)
