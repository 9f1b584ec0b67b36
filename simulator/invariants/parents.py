"""Checks `parents-kept`: a SuperPod changes its place in the tree only as its labels call for."""

import math
from itertools import pairwise

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.server import is_client
from simulator.cluster.apiserver.storage import Change, Storage
from simulator.cluster.objects import MANAGED, children_of, conditions_of, parents_of, subtree
from simulator.invariants.history import History, Timeline
from simulator.invariants.journal import Journal
from simulator.invariants.outages import Outages
from superpod.api.names import Pair
from superpod.runtime.environment import monotonic


def values_of(superpod: Json | None) -> dict[str, str]:
    return {parent["label"]: parent["value"] for parent in parents_of(superpod)}


class ParentsKept:
    """Judges a write only if every view that the controller may have had speaks against it."""

    def __init__(
        self, storage: Storage, history: History, outages: Outages, journal: Journal
    ) -> None:
        self._storage = storage
        self._history = history
        self._outages = outages
        self._violate = journal.violate
        self._edited = -math.inf
        """This is when somebody else last changed a SuperPod or a HyperNode."""
        self._places: dict[str, Timeline[list[Json]]] = {}
        storage.observers.append(self._changed)

    def _changed(self, change: Change) -> None:
        if change.plural not in MANAGED or change.actor == "volcano":
            return
        if not is_client(change.actor, "controller"):
            self._edited = monotonic()
        elif not any(self._history.tier_choices(0.0)):
            self._check_untouched(change)
        elif self._is_calm(since := self._outages.horizon(monotonic())):
            if change.plural == "hypernodes":
                self._check_links(change, since)
            elif change.old and change.new:
                self._check_status(change.old, change.new, since)
        if change.plural == "superpods":
            self._places.setdefault(change.name, Timeline([])).set(parents_of(change.new))

    def _is_calm(self, since: float) -> bool:
        return self._edited < since and len(self._history.tier_choices(since)) == 1

    def _check_untouched(self, change: Change) -> None:
        new = change.new
        if children_of(new) or parents_of(new) or "TiersConsistent" in conditions_of(new):
            self._violate("parents-kept", f"{change.name} shows tiers, which nobody has chosen")

    def _check_status(self, old: Json, new: Json, since: float) -> None:
        name, superpod_id = new["metadata"]["name"], new["spec"]["superPodId"]
        if parents_of(old) == parents_of(new):
            return
        if self._settled_parents(name, since):
            self._violate("parents-kept", f"{name} got other parents, with no recent reason")
        for _, label in self._history.tiers:
            had, has = values_of(old).get(label), values_of(new).get(label)
            steady = self._steady_values(superpod_id, label, since)
            if had == has:
                continue
            if has and (others := steady - {has}):
                cause = f"{name} took {label}={has}, although a member has {min(others)}"
                self._violate("parents-kept", cause)
            elif had in steady or (not has and self._seen(superpod_id, label, since) <= {had}):
                self._violate("parents-kept", f"{name} lost {label}={had} with no recent reason")

    def _check_links(self, change: Change, since: float) -> None:
        if self._history.was_unlinked(since):
            return
        hypernodes = self._storage.objects("hypernodes")
        for child in sorted(set(children_of(change.old)) - set(children_of(change.new))):
            for leaf in subtree(hypernodes, child):
                parents = self._settled_parents(Pair.of_hypernode(leaf).superpod, since)
                if (child, change.name) in pairwise([leaf, *(p["name"] for p in parents)]):
                    cause = f"{child} was taken out of {change.name} with no recent reason"
                    self._violate("parents-kept", cause)

    def _settled_parents(self, name: str, since: float) -> list[Json]:
        """Give the SuperPod's parents if they have not changed, and members' labels hold each."""
        superpod, labels = self._storage.objects("superpods").get(name), self._history.tiers
        places = self._places[name].between(since) if name in self._places else []
        if superpod is None or len(places) != 1 or self._has_namesake(places[0], since):
            return []
        superpod_id = superpod["spec"]["superPodId"]
        held = [
            p
            for p in places[0]
            if p["value"] in self._steady_values(superpod_id, p["label"], since)
        ]
        return held if tuple((p["tierName"], p["label"]) for p in held) == labels else []

    def _has_namesake(self, parents: list[Json], since: float) -> bool:
        """Tell whether another group of the same value may have merged with one of these.

        One of the two names then has to go, and it may be either.
        """
        names = {(p["tier"], p["value"]): p["name"] for p in parents}
        seen = (p for places in self._places.values() for own in places.between(since) for p in own)
        return any(names.get((p["tier"], p["value"]), p["name"]) != p["name"] for p in seen)

    def _steady_values(self, superpod_id: str, label: str, since: float) -> set[str]:
        """Collect the values that a Node has had throughout, along with the SuperPod's label."""
        members = (
            n for n, ids in self._history.labels.items() if ids.between(since) == [superpod_id]
        )
        seen = (self._values(node, label, since) for node in members)
        return {value for values in seen if len(values) == 1 for value in values if value}

    def _seen(self, superpod_id: str, label: str, since: float) -> set[str]:
        """Collect the values of all the Nodes that may have been members."""
        nodes = (
            n
            for n, ids in self._history.labels.items()
            if {superpod_id, ""} & set(ids.between(since))
        )
        return {value for node in nodes for value in self._values(node, label, since) if value}

    def _values(self, node: str, label: str, since: float) -> set[str | None]:
        return {labels.get(label) for labels in self._history.all_labels[node].between(since)}
