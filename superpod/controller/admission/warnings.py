"""Tells, by doctor's rules, why a new gang's constraint will not hold. It does no I/O."""

import dataclasses
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from superpod.api.meta import WorkloadMeta
from superpod.api.pod import Pod
from superpod.controller.admission.parts import Part, parts_of
from superpod.controller.admission.repairs import annotated
from superpod.output.text import one_line
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.constraint import Constraint, HyperNodeTree
from superpod.scheduling.gang import Gang
from superpod.scheduling.problems import Problem, bypassed, void_constraints, without_requests

# The API server drops a warning with a control character, and may cut those longer than this.
LONGEST = 256
# Of warnings that are longer than 4,096 characters together, it drops the rest.
_MOST = 8
_NO_HYPERNODES = "constraint-no-hypernodes"


def warnings_for(
    gang: Gang, tree: HyperNodeTree, defaults: PodDefaults | None, of_scheduler: Iterable[Problem]
) -> Iterator[str]:
    """Yield each problem with its fix. Without `defaults`, the pods' requests are not judged."""
    for problem in (*void_constraints(gang, tree), *_of_pods(gang, defaults)):
        yield _with_fix(problem)
    if gang.constraint.hard or any(part.constraint.hard for part in parts_of(gang)):
        yield from map(_with_fix, of_scheduler)
    if not gang.constraint.stated:
        try:
            meant = dataclasses.replace(gang, constraint=Constraint.of(annotated(gang)))
        except ValueError as error:
            yield str(error)
        else:
            # Moving the annotations to the spec would not be enough.
            yield from (
                _with_fix(p) for p in void_constraints(meant, tree) if p.code == _NO_HYPERNODES
            )
    for part in parts_of(gang):
        if not part.constraint.hard:
            continue
        alone = _as_gang(gang, part)
        for problem in void_constraints(alone, tree):
            # The other fixes are about the constraint of the whole gang.
            whole = problem.code == _NO_HYPERNODES
            yield _with_fix(problem) if whole else f"{part.name}: {problem.message}"
        if not gang.constraint.hard:
            yield from map(_with_fix, _of_pods(alone, defaults))


def printable(warnings: Iterable[str]) -> list[str]:
    """Make a few short lines of the warnings, with no line twice."""
    lines = (one_line(warning) for warning in warnings)
    short = [*dict.fromkeys(w if len(w) <= LONGEST else f"{w[: LONGEST - 3]}..." for w in lines)]
    if len(short) > _MOST:
        return [*short[: _MOST - 1], f"and {len(short) - _MOST + 1} more warnings"]
    return short


def _with_fix(problem: Problem) -> str:
    return f"{problem.message}; {problem.fix}"


def _of_pods(gang: Gang, defaults: PodDefaults | None) -> Iterator[Problem]:
    """Judge the pods that a Job will make. Those of a PodGroup are not known yet."""
    if defaults is not None:
        yield from without_requests(gang, defaults)
    pods = [
        Pod(WorkloadMeta(f"the pods of task {task.name}"), task.template.spec)
        for task in gang.queued_tasks
    ]
    yield from bypassed(dataclasses.replace(gang, pods=pods))


def _as_gang(gang: Gang, part: Part) -> Gang:
    job = gang.job
    if job and part.task:
        job = replace(job, spec=replace(job.spec, tasks=(part.task,)))
    return dataclasses.replace(gang, constraint=part.constraint, job=job)
