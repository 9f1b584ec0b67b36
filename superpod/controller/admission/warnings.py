"""Tells, by doctor's rules, why a new gang's constraint will not hold. It does no I/O."""

from collections.abc import Iterable, Iterator

from superpod.output.text import one_line
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.constraint import Constraint, HyperNodeTree
from superpod.scheduling.gang import Gang
from superpod.scheduling.problems import Problem, bypassed, void_constraints, without_requests
from superpod.scheduling.topology_annotations import annotated

# The API server drops a warning with a control character, and may cut those longer than this.
LONGEST = 256
# Of warnings that are longer than 4,096 characters together, it drops the rest.
_MOST = 8
_NO_HYPERNODES = "constraint-no-hypernodes"


def warnings_for(
    gang: Gang, tree: HyperNodeTree, defaults: PodDefaults | None, of_scheduler: Iterable[Problem]
) -> Iterator[str]:
    """Yield each problem with its fix. Without `defaults`, the pods' requests are not judged."""
    found = [*void_constraints(gang, tree), *bypassed(gang)]
    found += without_requests(gang, defaults) if defaults else ()
    found += of_scheduler if gang.has_hard_constraint else ()
    yield from map(_with_fix, found)
    if not gang.constraint.stated:
        try:
            meant = gang.under(Constraint.of(annotated(gang)))
        except ValueError as error:
            yield str(error)
        else:
            # Moving the annotations to the spec would not be enough.
            yield from (
                _with_fix(p) for p in void_constraints(meant, tree) if p.code == _NO_HYPERNODES
            )


def printable(warnings: Iterable[str]) -> list[str]:
    """Make a few short lines of the warnings, with no line twice."""
    lines = (one_line(warning) for warning in warnings)
    short = [*dict.fromkeys(w if len(w) <= LONGEST else f"{w[: LONGEST - 3]}..." for w in lines)]
    if len(short) > _MOST:
        return [*short[: _MOST - 1], f"and {len(short) - _MOST + 1} more warnings"]
    return short


def _with_fix(problem: Problem) -> str:
    return f"{problem.message}; {problem.fix}"
