"""A cache of one kind of object, which only a list can move back in time."""

from collections.abc import Callable
from typing import Generic

from superpod.api.meta import version_number
from superpod.api.resources import T


class Store(Generic[T]):
    """Follows a list and watch, and can run ahead of them with the results of our own requests.

    Without that, a lagging watch would hide our last write from the next decision.
    """

    def __init__(self, on_change: Callable[[T | None, T | None], None]) -> None:
        self.items: dict[str, T] = {}
        self.version = ""
        """The resourceVersion that the watch has reached."""
        self._on_change = on_change
        self._ahead: dict[str, int] = {}
        """For each object that we know better than the watch, the lowest version that is news."""

    def begin_list(self) -> None:
        """Forget what our own requests taught us, since a list that starts now includes it."""
        self._ahead.clear()
        self.version = ""

    def finish_list(self, listed: dict[str, T], version: str) -> None:
        for name in [name for name in self.items if name not in listed]:
            self._follow(name, None, version)
        for name, obj in listed.items():
            self._follow(name, obj, obj.metadata.resource_version)
        self.version = version

    def event(self, obj: T, *, deleted: bool) -> None:
        self.version = obj.metadata.resource_version
        self._follow(obj.metadata.key, None if deleted else obj, self.version)

    def assume(self, obj: T) -> None:
        """Take in an object that a request returned, unless we already know better."""
        name, number = obj.metadata.key, version_number(obj.metadata.resource_version)
        if number > version_number(self.version) and number >= self._ahead.get(name, 0):
            self._ahead[name] = number
            self._put(name, obj)

    def assume_gone(self, obj: T) -> None:
        """Drop an object that a request found to be gone, unless a successor has taken its name."""
        name = obj.metadata.key
        cached = self.items.get(name)
        if cached and cached.metadata.uid == obj.metadata.uid:
            self._ahead[name] = version_number(cached.metadata.resource_version) + 1
            self._put(name, None)

    def _follow(self, name: str, obj: T | None, version: str) -> None:
        if name not in self._ahead or not 0 < version_number(version) < self._ahead[name]:
            self._ahead.pop(name, None)
            self._put(name, obj)

    def _put(self, name: str, obj: T | None) -> None:
        old = self.items.get(name)
        if obj is None:
            self.items.pop(name, None)
        else:
            self.items[name] = obj
        if obj != old:
            self._on_change(old, obj)
