"""Counts the quarantined nodes of the whole cluster against `--quarantine-max`."""

from datetime import datetime

from superpod.api.node import Node
from superpod.api.superpod import SuperPod
from superpod.runtime.settings import Limit


class Quota:
    """Counts a node from the moment that its record is sent until its taint is gone."""

    def __init__(self, limit: Limit) -> None:
        self._limit = limit
        self._members = set[str]()
        self._not_ready = set[str]()
        self._tainted = set[str]()
        self._recorded: dict[str, set[str]] = {}
        self._under_way: dict[str, set[str]] = {}
        self._held_back_since: dict[str, datetime] = {}

    @property
    def limit(self) -> int:
        """The most Ready nodes that may be tainted. Only the leader knows the members."""
        return self._limit.of(len(self._members) - len(self._not_ready & self._members))

    def room(self) -> int:
        return self.limit - len(self._out() - self._not_ready)

    def overbooked(self) -> bool:
        """Tell whether there would be too many taints if every member were Ready."""
        return len(self._out()) > self._limit.of(len(self._members))

    def to_give_way(self) -> list[str]:
        """If it is overbooked, name the SuperPods that have a taint on a node that is not Ready."""
        names = sorted(name for name, out in self._recorded.items() if out & self._not_ready)
        return names if names and self.overbooked() else []

    def next_in_line(self) -> list[str]:
        """If there is room, name the SuperPods that wait for it, the longest waiting first."""
        waiting = self._held_back_since
        return (
            sorted(sorted(waiting), key=waiting.__getitem__) if waiting and self.room() > 0 else []
        )

    def set_member(self, name: str, *, member: bool) -> None:
        _include(self._members, name, member)

    def set_node(self, name: str, node: Node | None) -> None:
        _include(self._not_ready, name, node is not None and not node.ready)
        _include(self._tainted, name, bool(node and node.fault_taint))

    def set_stored(self, name: str, superpod: SuperPod | None) -> None:
        _note_out(self._recorded, name, superpod)
        self._held_back_since.pop(name, None)
        records = superpod.status.quarantine if superpod else ()
        if times := [record.since for record in records if record.state == "HeldBack"]:
            self._held_back_since[name] = min(times)

    def set_under_way(self, name: str, superpod: SuperPod | None) -> None:
        _note_out(self._under_way, name, superpod)

    def _out(self) -> set[str]:
        return self._tainted.union(*self._recorded.values(), *self._under_way.values())


def _include(names: set[str], name: str, included: bool) -> None:
    (names.add if included else names.discard)(name)


def _note_out(by_superpod: dict[str, set[str]], name: str, superpod: SuperPod | None) -> None:
    by_superpod.pop(name, None)
    if superpod and (out := {record.node for record in superpod.status.quarantine if record.out}):
        by_superpod[name] = out
