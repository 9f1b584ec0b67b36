"""Stores the objects of one kind, with their recent history and the watches on them."""

import itertools
from collections import deque
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

from simulator.cluster.apiserver.errors import expired
from simulator.cluster.apiserver.selectors import Selection

Json = dict[str, Any]

_HISTORY = 1000


class Listener(Protocol):
    def send(self, line: bytes) -> None: ...
    def end(self) -> None: ...


def event_line(kind: str, body: bytes) -> bytes:
    return b'{"type":"%s","object":%s}\n' % (kind.encode(), body)


class _Commit(msgspec.Struct, frozen=True):
    """Holds one change of one object, which a watch that resumes may still need."""

    key: str
    kind: str
    old: Json | None
    new: Json

    @property
    def version(self) -> int:
        return int(self.new["metadata"]["resourceVersion"])

    def tell(self, listener: Listener, selection: Selection | None) -> None:
        """Send the change to a watch.

        An object that enters the watch's selection shows as added, and one that leaves it as
        deleted.
        """
        was = selection is None or selection.matches(self.old)
        stays = selection is None or selection.matches(self.new)
        if was or stays:
            kind = self.kind if was and stays else "ADDED" if stays else "DELETED"
            listener.send(event_line(kind, msgspec.json.encode(self.new)))


@dataclass
class Collection:
    """Holds the objects of one kind. They are never changed in place, so they can be shared."""

    api_version: str
    kind: str
    plural: str
    has_status: bool = False
    namespaced: bool = True
    schema: Json | None = None
    """A built-in kind has no schema."""
    oldest: int = 0
    """This is the lowest version that a watch can resume from."""
    objects: dict[str, Json] = field(default_factory=dict)
    pages: dict[str, tuple[int, list[Json]]] = field(default_factory=dict)
    """Each continue token maps to the version of its list, and the objects still to be sent."""
    _history: deque[_Commit] = field(default_factory=deque)
    _listeners: dict[str | None, dict[Listener, tuple[int, Selection | None]]] = field(
        default_factory=dict
    )

    def commit(self, kind: str, key: str, obj: Json) -> None:
        old = self.objects.get(key)
        if kind == "DELETED":
            del self.objects[key]
        else:
            self.objects[key] = obj
        commit = _Commit(key, kind, old, obj)
        self._history.append(commit)
        if len(self._history) > _HISTORY:
            self._expire_before(self._history.popleft().version)
        for group in (None, key):
            for listener, (since, selection) in list(self._listeners.get(group, {}).items()):
                # A watch from a version that is yet to come hears nothing until then.
                if commit.version > since:
                    commit.tell(listener, selection)

    def subscribe(
        self, listener: Listener, since: int, key: str | None, selection: Selection | None
    ) -> None:
        if since < self.oldest:
            raise expired(f"too old resource version: {since} ({self.oldest})")
        news = itertools.takewhile(lambda commit: commit.version > since, reversed(self._history))
        for commit in reversed(list(news)):
            if key in (None, commit.key):
                commit.tell(listener, selection)
        self._listeners.setdefault(key, {})[listener] = since, selection

    def unsubscribe(self, listener: Listener, key: str | None) -> None:
        self._listeners.get(key, {}).pop(listener, None)

    def compact(self, version: int) -> None:
        self._expire_before(version)
        self._history.clear()

    def _expire_before(self, version: int) -> None:
        self.oldest = version
        self.pages = {token: page for token, page in self.pages.items() if page[0] >= version}

    def end_watches(self) -> None:
        listeners, self._listeners = self._listeners, {}
        for group in listeners.values():
            for listener in group:
                listener.end()
