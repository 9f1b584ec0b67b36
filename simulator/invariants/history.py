"""What the controller's inputs have been, node by node."""

import math
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

from simulator.apiserver.storage import Change, Storage
from simulator.objects import label_of
from superpod.runtime.environment import monotonic

T = TypeVar("T")


class Timeline(Generic[T]):
    def __init__(self, first: T) -> None:
        self._changes = [(-math.inf, first)]

    @property
    def latest(self) -> T:
        return self._changes[-1][1]

    def set(self, value: T) -> None:
        if value != self.latest:
            self._changes.append((monotonic(), value))

    def spans(self) -> Iterator[tuple[float, float, T]]:
        ends = [*(at for at, _ in self._changes[1:]), math.inf]
        return ((at, end, value) for (at, value), end in zip(self._changes, ends, strict=True))

    def between(self, since: float, until: float = math.inf) -> list[T]:
        return [value for start, end, value in self.spans() if start <= until and end >= since]


class Said(NamedTuple):
    """What a node's report says of its id."""

    exists: bool = False
    has_topology: bool = False
    superpod_id: str | None = None


class History:
    def __init__(self, storage: Storage, *, linkage: bool) -> None:
        self.labels: dict[str, Timeline[str | None]] = {}
        """None while there is no Node, and empty while it has no label."""
        self.reports: dict[str, Timeline[Said]] = {}
        self.linkage = Timeline(linkage)
        storage.observers.append(self._changed)

    def set_linkage(self, enabled: bool) -> None:
        self.linkage.set(enabled)

    def _changed(self, change: Change) -> None:
        if change.plural == "nodes":
            self.labels.setdefault(change.name, Timeline(None)).set(
                label_of(change.new) if change.new else None
            )
            self.reports.setdefault(change.name, Timeline(Said()))
        elif change.plural == "matrixmetrics":
            topology = (change.new or {}).get("spec", {}).get("node_network_topology_info", {})
            said = Said(change.new is not None, bool(topology), topology.get("superPodId"))
            self.reports[change.name].set(said)
