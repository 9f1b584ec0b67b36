"""Keeps the groups of every tier up to date, one SuperPod at a time, and names them."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from superpod.api.config import TierLabel
from superpod.api.names import Pair, digest, group_name
from superpod.api.superpod import Parent, SuperPod
from superpod.topology.index import MultiMap
from superpod.topology.status.verdict import Verdict
from superpod.topology.tiers.labels import Values, read_labels

Path = tuple[tuple[int, str], ...]
"""A path identifies a group by the number and the value of its tier, and of each tier above."""
Labels = Mapping[str, Mapping[str, str]]
"""These are the labels of each member of a SuperPod. A SuperPod that is gone has no members."""


class Grouping:
    """Tracks which groups each SuperPod belongs to.

    Volcano ties a running gang to a HyperNode's name. So a group keeps its name, also when it
    moves to another parent, and when the group that had its value first is gone.
    """

    def __init__(self, stored: Iterable[SuperPod] = ()) -> None:
        self.tiers: Sequence[TierLabel] = ()
        self._values: dict[Pair, Values] = {}
        self._verdicts: dict[Pair, Verdict] = {}
        self._paths: dict[Pair, Path] = {}
        self._members = MultiMap[Path, Pair]()
        self._names: dict[Path, str] = {}
        self._named: dict[str, Path] = {}
        for superpod in sorted(stored, key=lambda s: s.metadata.name):
            if parents := superpod.status.parents:
                self._recall(Pair.of_superpod(superpod.metadata.name), parents)

    def pairs(self) -> set[Pair]:
        """Name every SuperPod that is known, or that an earlier controller had grouped."""
        return set(self._values)

    def parents(self, pair: Pair) -> tuple[Parent, ...]:
        return tuple(map(self._parent, _upwards(self._paths.get(pair, ()))))

    def verdict(self, pair: Pair) -> Verdict | None:
        """Return the condition `TiersConsistent`, which is absent while there are no tiers."""
        return self._verdicts.get(pair)

    def group(self, name: str) -> Parent | None:
        return self._parent(self._named[name]) if name in self._named else None

    def superpods_in(self, name: str) -> set[Pair]:
        return set(self._members.get(self._named.get(name, ())))

    def children(self, name: str) -> list[str]:
        """Name the HyperNodes that this group is to have as its members."""
        depth = len(self._named.get(name, ()))
        paths = ((pair, self._paths[pair]) for pair in self.superpods_in(name))
        return sorted(
            {
                self._names[path[-depth - 1 :]] if len(path) > depth else pair.hypernode
                for pair, path in paths
            }
        )

    def parent_of(self, hypernode: str) -> str | None:
        if hypernode in self._named:
            return self._names.get(self._named[hypernode][1:])
        return self._names.get(self._paths.get(Pair.of_hypernode(hypernode), ()))

    def keeper(self, number: int) -> str:
        """Name the vacant HyperNode that keeps this tier in force while no other does."""
        return group_name(number, self.tiers[number - 2].name, "vacant")

    def empty_tiers(self) -> set[int]:
        """Give the numbers of the tiers that have no group."""
        return set(range(2, len(self.tiers) + 2)) - {path[0][0] for path in self._names}

    def update(self, tiers: Sequence[TierLabel], labels: Mapping[Pair, Labels]) -> set[Pair]:
        """Read these SuperPods afresh, which must be all of them if the tiers are new.

        Return the SuperPods and the groups that need to be planned again because of that.
        """
        self.tiers = tiers
        before = {pair: self._paths.get(pair, ()) for pair in labels}
        for pair, members in labels.items():
            self._move(pair, self._read(pair, members))
        return self._rename({p: was for p, was in before.items() if was != self._paths.get(p, ())})

    def _recall(self, pair: Pair, parents: Sequence[Parent]) -> None:
        """Take over what an earlier controller stored, which may have stopped halfway."""
        self._values[pair] = {parent.tier_name: parent.value for parent in parents}
        self._move(pair, tuple((parent.tier, parent.value) for parent in parents))
        for path, parent in zip(_upwards(self._paths[pair]), parents, strict=True):
            if path not in self._names:
                taken = parent.name in self._named
                self._name(path, self._free_name(path) if taken else parent.name)

    def _read(self, pair: Pair, members: Labels) -> Path:
        before = self._values.pop(pair, {})
        self._verdicts.pop(pair, None)
        if not (members and self.tiers):
            return ()
        values, self._verdicts[pair] = read_labels(self.tiers, members, before)
        self._values[pair] = values
        numbered = enumerate(self.tiers, start=2)
        return tuple((number, values[t.name]) for number, t in numbered if t.name in values)

    def _move(self, pair: Pair, path: Path) -> None:
        for old in _upwards(self._paths.pop(pair, ())):
            self._members.discard(old, pair)
        for new in _upwards(path):
            self._members.add(new, pair)
        if path:
            self._paths[pair] = path

    def _rename(self, moved: Mapping[Pair, Path]) -> set[Pair]:
        """Hand the names of ended groups on, and name the new ones. `moved` has the old paths."""
        left = {path for old in moved.values() for path in _upwards(old)}
        concerned = {self._names[path] for path in left}
        ended = {path: self._unname(path) for path in left if path not in self._members}
        joined = {path for pair in moved for path in _upwards(self._paths.get(pair, ()))}
        pairs = set(moved)
        for pair, old in sorted(moved.items()):
            successors = {path[0]: path for path in _upwards(self._paths.get(pair, ()))}
            for path in _upwards(old):
                name, heir = ended.get(path), successors.get(path[0])
                if name is None or heir is None or name in self._named:
                    continue
                # Two groups have become one again, as at the end of a relabel of the tier above.
                if heir in self._names and name == group_name(*heir[0]):
                    concerned.add(self._unname(heir))
                    pairs.update(self._members.get(heir))
                if heir not in self._names:
                    self._name(heir, name)
        # A group whose place is fully known has the first claim to a name.
        for path in sorted(joined - self._names.keys(), key=lambda path: (-len(path), path)):
            self._name(path, self._free_name(path))
        concerned.update(self._names[path] for path in joined)
        return pairs | set(map(Pair.of_hypernode, concerned))

    def _free_name(self, path: Path) -> str:
        suffixes = (digest(f"{path}{number}", 6) for number in itertools.count())
        names = (group_name(*path[0], suffix) for suffix in itertools.chain([""], suffixes))
        return next(name for name in names if name not in self._named)

    def _name(self, path: Path, name: str) -> None:
        self._names[path], self._named[name] = name, path

    def _unname(self, path: Path) -> str:
        name = self._names.pop(path)
        del self._named[name]
        return name

    def _parent(self, path: Path) -> Parent:
        number, value = path[0]
        tier = self.tiers[number - 2]
        return Parent(self._names[path], number, tier.name, tier.label, value)


def _upwards(path: Path) -> Iterator[Path]:
    """Yield the path, and then that of each group above it."""
    return (path[start:] for start in range(len(path)))
