"""Finds the numbers in a Job's containers that state its size, and rewrites them for another."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from superpod.api.volcano import Job, TemplateContainer
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.kinds.base import Json

Meaning = Callable[[Size], int]


class StatedSize(NamedTuple):
    name: str
    """The variable or the option, as it is written."""
    value: int


def _pods(size: Size) -> int:
    return size.replicas


def _all_npus(size: Size) -> int:
    return size.replicas * size.npus


def _npus_of_a_pod(size: Size) -> int:
    return size.npus


# Variables are in capitals and options in lower case, where a hyphen is as good as an underscore.
_NAMES: dict[tuple[Meaning, ...], str] = {
    (_pods,): "NNODES PET_NNODES NUM_NODES NUM_MACHINES nnodes num_nodes num_machines",
    (_pods, _all_npus): "WORLD_SIZE RANK_SIZE MS_WORKER_NUM CM_WORKER_SIZE"
    " world_size num_processes worker_num np",
    (_npus_of_a_pod,): "LOCAL_WORLD_SIZE NPROC_PER_NODE PET_NPROC_PER_NODE NPUS_PER_NODE"
    " MS_LOCAL_WORKER CM_LOCAL_WORKER nproc_per_node local_worker_num",
}
_MEANINGS = {name: meanings for meanings, names in _NAMES.items() for name in names.split()}
# The arguments of a command are joined by a character that none of them can hold.
_JOINT = "\0"
# A range such as `--nnodes=1:4`, or a term such as `8*$N`, states no size.
_STATED = re.compile(
    r"(?<![\w$-])(?P<name>[A-Z_]+(?==)|--[a-z_-]+|-np)(?:=|[\s\0\\]+)[\"']?"
    r"(?P<value>[0-9]{1,9})(?=$|[\s\0\"';&|)])"
)


def stated_sizes(job: Job, size: Size, first: Job, original: Size) -> dict[StatedSize, Meaning]:
    """Say what each number means that a resize must rewrite. Raises `ValueError` if in doubt.

    The Job as it was submitted `first` decides, because in a shrunk Job two meanings may coincide.
    """
    submitted, found = set(_find(first)), {}
    for stated in _find(job):
        meanings = _meanings(stated.name)
        if _npus_of_a_pod in meanings and original.replicas > 1:
            continue
        as_submitted = (m for m in meanings if (stated.name, m(original)) in submitted)
        certain = [m for m in as_submitted if stated.value in (m(size), m(original))]
        certain += [m for m in meanings if stated.value == m(size)]
        if not certain:
            raise ValueError(
                f"its {stated.name} is {stated.value}, which does not follow from {size}, so its"
                " value at another size is unknown. Correct it, or derive it when the pod starts"
            )
        found[stated] = certain[0]
    return found


def restate(pod: Json, meanings: Mapping[StatedSize, Meaning], size: Size) -> None:
    """Rewrite those numbers in the spec of a pod template."""

    def rewritten(match: re.Match[str]) -> str:
        meaning = meanings.get(StatedSize(match["name"], int(match["value"])))
        return match[0].removesuffix(match["value"]) + str(meaning(size)) if meaning else match[0]

    for container in (*pod["containers"], *(pod.get("initContainers") or ())):
        for variable in container.get("env") or ():
            if variable.get("value"):
                text = _STATED.sub(rewritten, f"{variable['name']}={variable['value']}")
                variable["value"] = text.removeprefix(f"{variable['name']}=")
        lists = [container[key] for key in ("command", "args") if container.get(key)]
        text = _STATED.sub(rewritten, _JOINT.join(word for words in lists for word in words))
        new = iter(text.split(_JOINT))
        for words in lists:
            words[:] = [next(new) for _ in words]


def _meanings(name: str) -> tuple[Meaning, ...]:
    return _MEANINGS.get(name.lstrip("-").replace("-", "_"), ())


def _find(job: Job) -> Iterator[StatedSize]:
    for spec in (task.template.spec for task in job.spec.tasks):
        for container in (*spec.containers, *spec.init_containers):
            for match in (m for text in _texts(container) for m in _STATED.finditer(text)):
                if _meanings(match["name"]):
                    yield StatedSize(match["name"], int(match["value"]))


def _texts(container: TemplateContainer) -> Iterator[str]:
    yield from (f"{variable.name}={variable.value}" for variable in container.env)
    yield _JOINT.join((*container.command, *container.args))
