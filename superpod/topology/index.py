"""Provides a multimap, whose lookups keep the cost of planning independent of cluster size."""

from collections.abc import Collection, Hashable, Iterator
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)

# Most keys have only a few values, and a tuple of those takes a fifth of the memory of a set.
_FEW = 16


class MultiMap(Generic[K, V]):
    """Maps each key to a set of values. A key without values is absent."""

    def __init__(self) -> None:
        self._values: dict[K, tuple[V, ...] | set[V]] = {}

    def add(self, key: K, value: V) -> None:
        values = self._values.get(key, ())
        if isinstance(values, set):
            values.add(value)
        elif value not in values:
            self._values[key] = (*values, value) if len(values) < _FEW else {*values, value}

    def discard(self, key: K, value: V) -> None:
        values = self._values.get(key, ())
        if isinstance(values, set):
            values.discard(value)
        else:
            values = self._values[key] = tuple(other for other in values if other != value)
        if not values:
            del self._values[key]

    def get(self, key: K) -> Collection[V]:
        """Return the key's values in no particular order. Use them before the next change."""
        return self._values.get(key, ())

    def __contains__(self, key: K) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[K]:
        return iter(self._values)


class Index(MultiMap[K, str]):
    """Maps each key to a set of names, and gives them sorted."""

    def __getitem__(self, key: K) -> list[str]:
        return sorted(self.get(key))
