"""Works out the tiers that the Nodes' labels call for, above the SuperPods as they are stored."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Storage
from simulator.cluster.objects import (
    children_of,
    conditions_of,
    is_foreign,
    is_vacant,
    keeps_tier_name,
    members_of,
    our_hypernodes,
    parents_of,
    tier_offers,
)
from simulator.invariants.differences import differences
from simulator.invariants.history import History
from superpod.api.names import Pair


class ExpectedTree:
    """Takes from each status what depends on the past: a name, and a value that labels leave open.

    The invariant `parents-kept` judges how those came about.
    """

    def __init__(self, storage: Storage, history: History) -> None:
        self._storage = storage
        self._tiers = history.tiers
        self._linked = history.linkage and "hypernodes" in storage.collections
        self._superpods = dict(sorted(storage.objects("superpods").items()))
        self._stored, self._ours = storage.objects("hypernodes"), our_hypernodes(storage)
        others = (h for name, h in self._stored.items() if name not in self._ours)
        self._taken = {child for hypernode in others for child in children_of(hypernode)}
        """Somebody else's parent names each of these."""
        self._groups = {p["name"]: p for s in self._superpods.values() for p in parents_of(s)}
        self._children = defaultdict[str, set[str]](set)
        for name in self._superpods:
            for child, parent in pairwise(self._chain(name)):
                self._children[parent].add(child)

    def problems(self) -> Iterator[str]:
        for name, superpod in self._superpods.items():
            yield from self._status(name, superpod)
        yield from self._names()
        groups = self._groups if self._linked else {}
        for name, group in groups.items():
            if not self._clashes(name):
                yield from self._hypernode(name, group)
        for name in sorted(self._ours.keys() - groups.keys()):
            if not name.startswith("hn-t1-"):
                yield from self._leftover(name)

    def obstacles(self, superpod: str) -> set[str]:
        """Give the reasons for which the SuperPod's HyperNodes cannot be as its status says."""
        chain = self._chain(superpod)
        clash = {"NameClash" for name in chain if self._clashes(name)}
        return clash | {"ForeignParent" for name in chain[:-1] if name in self._taken}

    def _chain(self, superpod: str) -> list[str]:
        parents = parents_of(self._superpods.get(superpod))
        return [Pair.of_superpod(superpod).hypernode, *(parent["name"] for parent in parents)]

    def _clashes(self, name: str) -> bool:
        return name in self._stored and is_foreign(self._stored[name])

    def _status(self, name: str, superpod: Json) -> Iterator[str]:
        nodes = self._storage.objects("nodes")
        labels = [nodes[n]["metadata"]["labels"] for n in members_of(superpod) if n in nodes]
        shown = {parent["tier"]: parent["value"] for parent in parents_of(superpod)}
        wanted, reasons = [], set()
        for number, (tier, label) in enumerate(self._tiers, start=2):
            carried = [own.get(label) for own in labels]
            values, value = set(filter(None, carried)), shown.get(number)
            reasons |= {"LabelsDisagree"} if len(values) > 1 else set()
            reasons |= set() if all(carried) else {"LabelMissing"}
            if len(values) == 1:
                value = min(values)
            if value and (value in values or not values):
                wanted.append((number, tier, label, value))
        found = [(p["tier"], p["tierName"], p["label"], p["value"]) for p in parents_of(superpod)]
        yield from differences(name, parents=(found, wanted))
        allowed = [f"False {reason}" for reason in sorted(reasons)] or ["True Consistent"]
        condition = conditions_of(superpod).get("TiersConsistent")
        outcome = f"{condition['status']} {condition['reason']}" if condition else "absent"
        if outcome not in (allowed := allowed if self._tiers else ["absent"]):
            yield f"{name}: TiersConsistent is {outcome}, not {' or '.join(allowed)}"

    def _names(self) -> Iterator[str]:
        """Two SuperPods share a group just if they agree on its tier and on all above it."""
        named = {
            (parent["name"], " ".join(f"{p['tierName']}={p['value']}" for p in parents[index:]))
            for parents in map(parents_of, self._superpods.values())
            for index, parent in enumerate(parents)
        }
        if not len(named) == len(self._groups) == len({place for _, place in named}):
            yield f"the groups and their names do not pair up: {str(sorted(named))[:400]}"
        for name, group in self._groups.items():
            plain = group["value"] if re.fullmatch("[a-z0-9]{1,32}", group["value"]) else ""
            if not name.startswith(f"hn-t{group['tier']}-{plain}"):
                yield f"{name} is not named after {group['tierName']} {group['value']}"

    def _hypernode(self, name: str, group: Json) -> Iterator[str]:
        children = sorted(self._children[name].intersection(self._ours) - self._taken)
        if (stored := self._ours.get(name)) is None:
            yield from [f"{name} is missing"] if children else []
            return
        tier_name = group["tierName"] if keeps_tier_name(self._storage) else None
        yield from differences(
            name,
            children=(children_of(stored), children),
            members=([] if is_vacant(stored) else members_of(stored), children),
            tier=(stored["spec"]["tier"], group["tier"]),
            tierName=(stored["spec"].get("tierName"), tier_name),
        )

    def _leftover(self, name: str) -> Iterator[str]:
        """Without a group it may stay only for somebody else's parent, or as its tier's last."""
        others = {o for n, other in self._ours.items() if n != name for o in tier_offers(other)}
        alone = tier_offers(self._ours[name]) - others if self._linked else set()
        wanted = {*dict(self._tiers), *range(2, len(self._tiers) + 2)}
        if not (name in self._taken or alone & wanted):
            yield f"{name} should not exist"
        elif not is_vacant(self._ours[name]):
            yield f"{name} should be vacant"
