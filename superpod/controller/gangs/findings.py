"""Judges one gang by the rules that doctor uses, and words the results as Events. It is pure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from superpod.api.event import Notice, ObjectReference
from superpod.api.names import Pair
from superpod.api.resources import JOBS, PODGROUPS
from superpod.api.superpod import FaultStatus
from superpod.scheduling import problems, splits
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.advice import all_pods
from superpod.scheduling.constraint import HyperNodeTree
from superpod.scheduling.gang import Gang
from superpod.topology.fabric.meshes import faults_touching

REASONS = "ConstraintVoid", "GangSplit", "GangSpread", "FabricFault"
CONSTRAINT_VOID, GANG_SPLIT, GANG_SPREAD, FABRIC_FAULT = REASONS

# The rule's own advice is to turn HyperNodes on, and gangs are only watched where they are on.
_FIXES = {"constraint-no-hypernodes": "`superpod doctor` says why there are none"}


@dataclass(frozen=True, slots=True)
class Finding:
    """Says what is wrong with a gang. It stays the same finding when only its wording changes."""

    about: ObjectReference
    reason: str
    cause: str
    """This is one of doctor's codes, or the reason of a fault."""
    message: str = field(compare=False)
    instance: object = None
    """This tells one fault from another."""

    @property
    def notice(self) -> Notice:
        return Notice("Warning", self.reason, self.message)


@dataclass(frozen=True)
class Surroundings:
    """Holds what the rules need to know beside the gang."""

    tree: HyperNodeTree
    defaults: PodDefaults | None
    """None means that they cannot be read."""
    scheduler_problems: Callable[[], Iterable[problems.Problem]]
    superpod_of: splits.PlaceOf
    open_faults: Callable[[str], Iterable[FaultStatus]]
    """Gives those of the SuperPod with this name."""
    has_foreign_leaves: bool

    def groups(self, tier: int) -> splits.PlaceOf:
        """Name each node's largest HyperNode up to the tier. Only our leaves are known."""

        def group_of(node: str) -> str | None:
            if superpod := self.superpod_of(node):
                return self.tree.top_of(Pair.of_superpod(superpod).hypernode, tier)
            return None if self.has_foreign_leaves else superpod

        return group_of


def judge(gang: Gang, around: Surroundings) -> Iterator[Finding]:
    about = _made_by_user(gang)
    void = [*problems.void_constraints(gang, around.tree), *problems.bypassed(gang)]
    # A template that requests nothing may still get requests from a LimitRange.
    if around.defaults or not gang.queued_tasks:
        void += problems.without_requests(gang, around.defaults or PodDefaults())
    if gang.has_hard_constraint or gang.meant_for_one_superpod:
        void += around.scheduler_problems()
    yield from _one_for_each_code(about, CONSTRAINT_VOID, void)
    split = [*splits.split(gang, around.superpod_of, foreign_leaves=around.has_foreign_leaves)]
    split += splits.split_above(gang, around.tree, around.groups)
    yield from _one_for_each_code(about, GANG_SPLIT, split)
    spread = splits.spread(gang, around.superpod_of, around.tree)
    yield from _one_for_each_code(about, GANG_SPREAD, spread)
    for superpod in filter(None, splits.places(gang, around.superpod_of)):
        for fault in faults_touching(gang.nodes, around.open_faults(superpod)):
            message = (
                f"it runs on a fault that began at {fault.since:%Y-%m-%dT%H:%M:%SZ} in {superpod}:"
                f" {fault.message}. Fix: if it stalls or fails, restart"
                f" {all_pods(gang.sub_groups_on(fault.nodes))} on healthy nodes"
            )
            yield Finding(about, FABRIC_FAULT, fault.reason, message, (fault.nodes, fault.since))


def _one_for_each_code(
    about: ObjectReference, reason: str, found: Iterable[problems.Problem]
) -> Iterator[Finding]:
    by_code = defaultdict[str, list[problems.Problem]](list)
    for problem in found:
        by_code[problem.code].append(problem)
    for code, (first, *others) in by_code.items():
        more = f" (`superpod doctor` lists {len(others)} more)" if others else ""
        fix = _FIXES.get(code, first.fix)
        yield Finding(about, reason, code, f"{first.message}{more}. Fix: {fix}")


def _made_by_user(gang: Gang) -> ObjectReference:
    """Name the Job, if Volcano has made the PodGroup for one. A trimmed one has no other owner."""
    meta = gang.metadata
    for job in meta.owner_references:
        return ObjectReference(job.api_version, job.kind, job.name, job.uid, meta.namespace)
    kind = JOBS if gang.kind == JOBS.kind else PODGROUPS
    return ObjectReference(kind.api_version, kind.kind, meta.name, meta.uid, meta.namespace)
