"""Finds the numbers in a Job's containers that state its size, and rewrites them for another."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from superpod.api.volcano import Job
from superpod.elastic.jobs.scripts import MPI, Script, replace_text, scripts_of
from superpod.elastic.jobs.sizes import Size
from superpod.elastic.jobs.tasks import trains
from superpod.elastic.kinds.base import Json

Meaning = Callable[[Size], int]

_MOST_NUMBERS = 1000


class StatedSize(NamedTuple):
    """Says where a number stands in a Job, and what it means."""

    task: str
    container: int
    """This counts the init containers after the others."""
    word: int
    start: int
    digits: str
    meaning: Meaning


def _pods(size: Size) -> int:
    return size.replicas


def _all_npus(size: Size) -> int:
    return size.replicas * size.npus


def _npus_of_a_pod(size: Size) -> int:
    return size.npus


class _Rule(NamedTuple):
    meanings: tuple[Meaning, ...]
    may_be_local: bool = False
    """Whether it may also count the processes of a single pod."""
    launcher: re.Pattern[str] | None = None
    """Other programs use the name for other things, so the container must name this one."""


_PROCESSES, _OF_A_POD = (_pods, _all_npus), _Rule((_npus_of_a_pod,))
# Case and leading hyphens do not matter, and any other hyphen is as good as an underscore.
_NAMES = {
    "nnodes nnode pet_nnodes num_nodes num_machines": _Rule((_pods,)),
    "world_size": _Rule(_PROCESSES),
    "rank_size ms_worker_num cm_worker_size": _Rule(_PROCESSES, may_be_local=True),
    "np": _Rule(_PROCESSES, may_be_local=True, launcher=MPI),
    "num_processes": _Rule(_PROCESSES, may_be_local=True, launcher=re.compile("accelerate")),
    "worker_num": _Rule(_PROCESSES, may_be_local=True, launcher=re.compile("msrun")),
    "local_world_size nproc_per_node pet_nproc_per_node npus_per_node gpus_per_node"
    " n_gpus_per_node ms_local_worker cm_local_worker local_worker_num": _OF_A_POD,
}
_RULES = {name: rule for names, rule in _NAMES.items() for name in names.split()}
# MPI also takes `-n` for `-np`, among its own options. Before Python 3.11.5, `*+` in place of the
# atomic group matches wrongly.
_MPI_COUNT = re.compile(
    r"mpi(?:run|exec)(?>(?:(?!mpi[re]|python|\.py|\.sh|-np?[\s\0])(?:\\\n|[^;&|\n]))*)-n[\s\0]"
)


class _Number(NamedTuple):
    """Holds a setting whose name suggests that it states the size."""

    name: str
    value: str
    form: str
    """This is `number`, `range`, `fallback` or `term`."""
    place: tuple[int, int]
    rule: _Rule
    local: bool
    """Whether it may count the processes of its own pod."""
    foreign: bool
    """Whether it may belong to some other program."""


def stated_sizes(
    job: Job, size: Size, first: Job, original: Size, resource: str
) -> list[StatedSize]:
    """Say what each number means that a resize must rewrite. Raises `ValueError` if in doubt.

    The Job as it was submitted `first` decides, because in a shrunk Job two meanings may coincide.
    """
    present, found = _numbers(job, resource), []
    submitted = present if first is job else _numbers(first, resource)
    for key, number in present.items():
        if original.replicas > 1 and number.rule.meanings == _OF_A_POD.meanings:
            continue
        before = submitted.get(key)
        meaning = before and _meaning(before, original)
        # An earlier release left the number as it was. Any other change is its owner's.
        if not (before and meaning and number.value in (before.value, str(meaning(size)))):
            meaning = _meaning(number, size)
        if meaning is None:
            raise ValueError(_doubt(number, size))
        if number.form != "term":
            found.append(StatedSize(*key[:2], *number.place, number.value, meaning))
    return found


def restate(tasks: Mapping[str, Json], numbers: Sequence[StatedSize], size: Size) -> None:
    """Rewrite those numbers in the manifests of the tasks."""
    # From the end, so that a change of length moves no number that is still to come.
    for task, index, word, start, digits, meaning in reversed(numbers):
        pod = tasks[task]["template"]["spec"]
        container = (*pod["containers"], *(pod.get("initContainers") or ()))[index]
        if meaning(size) != int(digits):
            replace_text(container, word, start, digits, str(meaning(size)))


def _meaning(number: _Number, size: Size) -> Meaning | None:
    """Say what the number means in a Job of that size, or return None if that is in doubt."""
    if number.form == "term":
        follows_npus = re.search(r"[A-Za-z]", number.value)
        return _all_npus if follows_npus and size.replicas == 1 else None
    value = int(number.value)
    if number.form == "range":
        return (lambda new: min(value, new.replicas)) if value <= size.replicas else None
    fitting = [meaning for meaning in number.rule.meanings if meaning(size) == value]
    ambiguous = number.foreign or (number.local and value == size.npus == size.replicas)
    if fitting and not ambiguous:
        return fitting[0]
    # One node or one process is there at every size, and a fallback is seldom used.
    if value <= 1 or number.form == "fallback" or (number.foreign and not fitting):
        return lambda _: value
    return None


def _doubt(number: _Number, size: Size) -> str:
    follows = number.value in (str(meaning(size)) for meaning in number.rule.meanings)
    doubt = "may or may not" if follows else "does not"
    return (
        f"its {number.name[:40]} is {number.value}, which {doubt} follow from {size}, so its value"
        f" at another size is unknown. Correct it, or derive it when the pod starts"
    )


def _numbers(job: Job, resource: str) -> dict[tuple[str, int, str, int], _Number]:
    """Find them in order, each by its task, its container, its name and its rank in that name."""
    found = {}
    for task in job.spec.tasks:
        has_npus = trains(task.template.spec, resource)
        for index, script in enumerate(scripts_of(task)):
            seen = Counter[str]()
            for number in _in_script(script, has_npus=has_npus):
                found[task.name, index, number.name, seen[number.name]] = number
                seen[number.name] += 1
                if len(found) > _MOST_NUMBERS:
                    raise ValueError(
                        f"it states its size more than {_MOST_NUMBERS} times. Use one variable"
                    )
    return found


def _in_script(script: Script, *, has_npus: bool) -> Iterator[_Number]:
    settings = list(script.settings())
    if not settings:
        return
    absent = {
        r.launcher for r in _NAMES.values() if r.launcher and not r.launcher.search(script.text)
    }
    counts = {match.end() - len("-n ") for match in _MPI_COUNT.finditer(script.text)}
    passed_on: dict[str, _Rule] = {}

    def rule_of(match: re.Match[str]) -> _Rule | None:
        name = "np" if match.start() in counts else match["name"] or match["unset"]
        return _named(name) or passed_on.get(name)

    # With `--nnodes $N`, the variable N means what the option does.
    for match in reversed(settings):
        if (variable := match["variable"]) and (rule := rule_of(match)):
            other = passed_on.get(variable, rule)
            common = tuple(meaning for meaning in rule.meanings if meaning in other.meanings)
            passed_on[variable] = rule._replace(meanings=common)
    for match in settings:
        if match["variable"] or not (rule := rule_of(match)):
            continue
        foreign = rule.launcher in absent
        if match["term"] and (foreign or not _is_fixed(match["term"], passed_on)):
            continue
        group = next(group for group in ("number", "fallback", "term") if match[group])
        form = "range" if match["range"] else group
        name, place = match["name"] or match["unset"], script.locate(match.start(group))
        local = rule.may_be_local and has_npus
        yield _Number(name, match[group], form, place, rule, local, foreign)


def _named(name: str) -> _Rule | None:
    return _RULES.get(name.lstrip("-").removeprefix("trainer.").lower().replace("-", "_"))


def _is_fixed(term: str, passed_on: Mapping[str, _Rule]) -> bool:
    """Tell whether arithmetic, such as `4*8`, has no variable that could follow the replicas."""
    names = re.findall(r"[A-Za-z_]\w*", term)
    return all((_named(name) or passed_on.get(name)) == _OF_A_POD for name in names)
