"""How many of a gang's waiting pods each group of nodes can take."""

import functools
import itertools
import operator
from collections.abc import Mapping, Sequence

from superpod.scheduling.capacity import Capacity
from superpod.scheduling.requests import ONE_POD, Amounts
from superpod.scheduling.shape import Shape


class GangFit:
    """Answers for many gangs against one capacity, and counts each shape only once."""

    def __init__(self, capacity: Capacity, groups: Mapping[str, Sequence[str]]) -> None:
        self._capacity = capacity
        self._groups = groups
        self._slots: dict[tuple[str, str], int] = {}

    def by_group(self, shapes: list[Shape]) -> dict[str, int]:
        """Count the pods that each group can take. If they differ, it is an upper bound."""
        kinds = {key: list(same) for key, same in itertools.groupby(sorted(shapes, key=repr), repr)}
        total = sum((shape.requests + ONE_POD for shape in shapes), Amounts())
        samples, fits = [same[0] for same in kinds.values()], {}
        for name, nodes in self._groups.items():
            for key, same in kinds.items():
                if (key, name) not in self._slots:
                    self._slots[key, name] = self._capacity.slots(same[0], nodes)
            fits[name] = sum(min(len(same), self._slots[key, name]) for key, same in kinds.items())
            if len(kinds) > 1:
                fits[name] = min(fits[name], self._mixed_bound(samples, total, len(shapes), nodes))
        return fits

    def _mixed_bound(
        self, kinds: list[Shape], total: Amounts, count: int, names: Sequence[str]
    ) -> int:
        """Return an upper bound on how many pods of several shapes these nodes take together.

        They share the nodes, and each needs at least what they all have in common.
        """
        nodes = self._capacity.nodes
        usable = [n for n in names if n in nodes and any(k.may_use(nodes[n]) for k in kinds)]
        frees = [self._capacity.free[name] for name in usable]
        common = Shape(functools.reduce(operator.and_, (kind.requests for kind in kinds)))
        enough = total <= sum(frees, Amounts())
        return min(sum(map(common.times_within, frees)), count if enough else count - 1)
