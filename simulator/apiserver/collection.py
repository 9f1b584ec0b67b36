"""The objects of one kind, their recent history and the watches on them."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

from simulator.apiserver.errors import expired

Json = dict[str, Any]

_HISTORY = 1000


class Listener(Protocol):
    def send(self, line: bytes) -> None: ...
    def end(self) -> None: ...


def event_line(kind: str, body: bytes) -> bytes:
    return b'{"type":"%s","object":%s}\n' % (kind.encode(), body)


@dataclass
class Collection:
    """Stored objects are never changed in place, so they may be handed out."""

    api_version: str
    kind: str
    plural: str
    has_status: bool = False
    schema: Json | None = None
    """None for a built-in kind."""
    oldest: int = 0
    """The lowest version that a watch can resume from."""
    objects: dict[str, Json] = field(default_factory=dict)
    _history: deque[tuple[int, str, bytes]] = field(default_factory=deque)
    _listeners: dict[str | None, list[Listener]] = field(default_factory=dict)

    def commit(self, kind: str, key: str, obj: Json) -> None:
        if kind == "DELETED":
            del self.objects[key]
        else:
            self.objects[key] = obj
        line = event_line(kind, msgspec.json.encode(obj))
        self._history.append((int(obj["metadata"]["resourceVersion"]), key, line))
        if len(self._history) > _HISTORY:
            self.oldest = self._history.popleft()[0]
        for listener in (*self._listeners.get(None, ()), *self._listeners.get(key, ())):
            listener.send(line)

    def subscribe(self, listener: Listener, since: int, key: str | None) -> None:
        if since < self.oldest:
            raise expired(f"too old resource version: {since} ({self.oldest})")
        for version, changed, line in self._history:
            if version > since and key in (None, changed):
                listener.send(line)
        self._listeners.setdefault(key, []).append(listener)

    def unsubscribe(self, listener: Listener, key: str | None) -> None:
        if listener in self._listeners.get(key, ()):
            self._listeners[key].remove(listener)

    def compact(self, version: int) -> None:
        self.oldest = version
        self._history.clear()

    def end_watches(self) -> None:
        listeners, self._listeners = self._listeners, {}
        for group in listeners.values():
            for listener in group:
                listener.end()
