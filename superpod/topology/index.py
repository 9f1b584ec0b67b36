"""Provides a multimap, whose lookups keep the cost of planning independent of cluster size."""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class Index(Generic[K]):
    """Maps each key to a set of names."""

    def __init__(self) -> None:
        self._names: dict[K, set[str]] = {}

    def add(self, key: K, name: str) -> None:
        self._names.setdefault(key, set()).add(name)

    def discard(self, key: K, name: str) -> None:
        names = self._names.get(key, set())
        names.discard(name)
        if not names:
            self._names.pop(key, None)

    def __getitem__(self, key: K) -> list[str]:
        return sorted(self._names.get(key, ()))

    def __contains__(self, key: K) -> bool:
        return key in self._names

    def __iter__(self) -> Iterator[K]:
        return iter(self._names)
