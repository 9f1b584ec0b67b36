"""What a waiting gang asks the scheduler to place."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from superpod.api.pod import Pod
from superpod.scheduling.admission import PodDefaults
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.gang import MOST_REPLICAS, Gang
from superpod.scheduling.requests import Amounts
from superpod.scheduling.shape import Shape

TASK = "volcano.sh/task-spec"


class Kind(NamedTuple):
    """Counts the waiting pods of one shape."""

    shape: Shape
    pods: int
    task: str = ""


@dataclass(frozen=True)
class Demand:
    """Describes the pods of a gang, or of one of its sub-groups, that have no node."""

    constraint: Constraint
    needed: int
    """How many of them must find a node at once."""
    kinds: Sequence[Kind]
    """The pods that are in no sub-group."""
    parts: Sequence["Demand"] = ()
    bound: Sequence[Pod] = ()
    """The pods that have a node, and tie the others to its HyperNode."""
    spare: Sequence[Kind] = ()
    """Further pods, which do not count towards `needed`."""

    @classmethod
    def of(cls, gang: Gang, defaults: PodDefaults, needed: int) -> Self:
        parts, kinds, in_parts = list[Demand](), list[Kind](), set[str]()
        for part in gang.sub_groups if gang.live else ():
            in_parts.update(pod.metadata.name for pod in part.pods)
            if own := _kinds(part.live):
                least = min(max(1, part.missing), len(part.live) - len(part.bound))
                parts.append(cls(part.constraint, least, own, (), part.bound))
        for task in gang.queued_tasks:
            shape, count = gang.shape_of(task, defaults), min(task.replicas, MOST_REPLICAS)
            if (policy := task.sub_group_policy) and (size := policy.sub_group_size) > 0:
                constraint = Constraint.of(policy.network_topology)
                parts += [cls(constraint, size, [Kind(shape, size, task.name)])] * (count // size)
            elif count > 0:
                kinds.append(Kind(shape, count, task.name))
        kinds += _kinds(pod for pod in gang.live if pod.metadata.name not in in_parts)
        demand = cls(gang.constraint, needed, kinds, parts, gang.bound)
        return replace(demand, needed=min(needed, demand.pods))

    @cached_property
    def key(self) -> Hashable:
        """A value that is the same for gangs that ask for the same."""
        kinds, spare = ([(k.shape.key, k.pods) for k in some] for some in (self.kinds, self.spare))
        parts, bound = (p.key for p in self.parts), (pod.metadata.key for pod in self.bound)
        return self.constraint, self.needed, *map(tuple, (kinds, spare, parts, bound))

    @property
    def all_kinds(self) -> list[Kind]:
        """Its pods by shape, with those of its sub-groups."""
        kinds = (*self.kinds, *(kind for part in self.parts for kind in part.kinds))
        return _merged(Kind(kind.shape, kind.pods) for kind in kinds)

    @property
    def pods(self) -> int:
        return sum(kind.pods for kind in self.kinds) + sum(part.pods for part in self.parts)

    @property
    def requests(self) -> Amounts:
        """The least that the needed pods take together. They count as the resource `pods` too."""
        total, kinds = Amounts(), self.all_kinds
        for name in {name for kind in kinds for name in kind.shape.requests}:
            left = self.needed
            for kind in sorted(kinds, key=lambda kind: kind.shape.requests[name]):
                total[name] += min(left, kind.pods) * kind.shape.requests[name]
                left -= min(left, kind.pods)
        return total + Amounts(pods=1000 * self.needed)

    def in_full(self) -> Self:
        """Return the demand for every one of its pods."""
        whole = replace(self, kinds=[*self.kinds, *self.spare], spare=())
        return replace(whole, needed=whole.pods)

    def up_to(self, sizes: Mapping[str, int]) -> Self:
        """Leave out the pods that a task has beyond its size: they cannot stand in for others."""
        left, kinds, spare = Counter(sizes), [], []
        left.subtract(map(task_of, self.bound))
        for kind in self.kinds:
            count = min(kind.pods, left[kind.task]) if kind.task in sizes else kind.pods
            if count > 0:
                kinds.append(kind._replace(pods=count))
                left[kind.task] -= count
            if count < kind.pods:
                spare.append(kind._replace(pods=kind.pods - max(0, count)))
        fewer = replace(self, kinds=kinds, spare=spare)
        return replace(fewer, needed=min(self.needed, fewer.pods)) if fewer.pods else self


def task_of(pod: Pod) -> str:
    return pod.metadata.annotations.get(TASK) or pod.metadata.labels.get(TASK, "")


def _kinds(pods: Iterable[Pod]) -> list[Kind]:
    waiting = (pod for pod in pods if not pod.spec.node_name)
    return _merged(Kind(Shape.of(p.spec, p.metadata.labels), 1, task_of(p)) for p in waiting)


def _merged(kinds: Iterable[Kind]) -> list[Kind]:
    merged: dict[tuple[str, str], Kind] = {}
    for kind in kinds:
        same = merged.get(key := (kind.shape.key, kind.task))
        merged[key] = kind._replace(pods=kind.pods + same.pods) if same else kind
    return list(merged.values())
