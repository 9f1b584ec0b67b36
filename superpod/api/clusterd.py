"""The ConfigMaps in which MindCluster's ClusterD gathers the health of all nodes, and its pod.

ClusterD splits each kind of entry over numbered ConfigMaps, its shards. Any write can move a node
to another shard, and a shard that an earlier ClusterD wrote may be left over.
"""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from superpod.api.configmap import ConfigMap
from superpod.api.meta import Model, NamespacedMeta, version_number
from superpod.api.mindcluster import decoded
from superpod.api.resources import Resource

SHARDS = {"labelSelector": "mx-consumer-volcano=true"}
CLUSTERD = {"labelSelector": "app=clusterd"}
DEVICE, SWITCH, NODE = "device", "switch", "node"
_SHARD_NAME = re.compile(rf"cluster-info-({DEVICE}|{SWITCH}|{NODE})-([0-9]+|cm)")
_ALL_NODES = "cluster-info-node-cm"
"""This has taken the place of the numbered shards of its kind, and has only nodes with faults."""
_MOVING_TIME = 15.0


class _Condition(Model, frozen=True):
    type: str = ""
    status: str = ""


class _PodStatus(Model, frozen=True):
    conditions: tuple[_Condition, ...] = ()


class ClusterdPod(Model, frozen=True):
    metadata: NamespacedMeta
    status: _PodStatus = _PodStatus()

    @property
    def ready(self) -> bool:
        return _Condition("Ready", "True") in self.status.conditions


CLUSTERD_PODS = Resource(ClusterdPod, "", "v1", "Pod", "pods", namespace="mindx-dl")


class Entry(NamedTuple):
    """Holds what one shard says about one node."""

    version: int
    shard: str
    text: bytes = b""
    problem: str = ""
    """Why the shard, which may have the node, cannot be read."""


class _Shard(NamedTuple):
    version: int
    texts: dict[str, bytes]
    problem: str = ""


class Shards:
    """Finds each node's entries. An entry is decoded only by whoever asks for it."""

    def __init__(self, configmaps: Iterable[ConfigMap] = ()) -> None:
        self._kinds: dict[str, dict[str, _Shard]] = {DEVICE: {}, SWITCH: {}, NODE: {}}
        self._moving: dict[tuple[str, str], tuple[Entry, float]] = {}
        """The entries that have left a shard, by kind and node, and until when each is kept."""
        for configmap in configmaps:
            self.update(configmap.metadata.name, configmap, 0.0)

    def entry(self, kind: str, node: str) -> Entry | None:
        """Return the entry that was written last."""
        shards = self._kinds[kind]
        if _ALL_NODES in shards:
            shards = {_ALL_NODES: shards[_ALL_NODES]}
        found = [Entry(s.version, n, s.texts[node]) for n, s in shards.items() if node in s.texts]
        if moving := self._moving.get((kind, node)):
            found.append(moving[0])
        unread = (Entry(s.version, n, problem=s.problem) for n, s in shards.items() if s.problem)
        return max(found or unread, default=None)

    def update(self, name: str, configmap: ConfigMap | None, now: float) -> set[str] | None:
        """Take in any ConfigMap, or its deletion, and name the nodes for which that is news.

        None means that it may be news for every node.
        """
        if not (match := _SHARD_NAME.fullmatch(name)):
            return set()
        kind, shards = match[1], self._kinds[match[1]]
        old, new = shards.get(name), _read(kind, configmap) if configmap else None
        if old is None or new is None or old.problem or new.problem:
            self._moving = {k: v for k, v in self._moving.items() if v[0].shard != name}
            shards.pop(name, None)
            shards.update({name: new} if new else {})
            return None
        before = {node: self.entry(kind, node) for node in new.texts}
        for node in old.texts.keys() - new.texts.keys() if name != _ALL_NODES else ():
            if (last := self.entry(kind, node)) and last.shard == name:
                self._moving[kind, node] = last, now + _MOVING_TIME
        for node in new.texts:
            self._moving.pop((kind, node), None)
        shards[name] = new
        changed = {node for node, was in before.items() if not was or was.text != new.texts[node]}
        return changed | (old.texts.keys() - new.texts.keys() if name == _ALL_NODES else set())

    def nodes_in(self, name: str) -> Iterable[str]:
        return next((kind[name].texts for kind in self._kinds.values() if name in kind), ())

    def next_expiry(self) -> float:
        return min((until for _, until in self._moving.values()), default=math.inf)

    def expire(self, now: float) -> set[str]:
        """Drop the entries that have reached no other shard in time, and name their nodes."""
        overdue = [key for key, (_, until) in self._moving.items() if until <= now]
        for key in overdue:
            del self._moving[key]
        return {node for _, node in overdue}


def has_shards(configmaps: Iterable[ConfigMap]) -> bool:
    return any(_SHARD_NAME.fullmatch(configmap.metadata.name) for configmap in configmaps)


def _read(kind: str, configmap: ConfigMap) -> _Shard:
    name, version = configmap.metadata.name, version_number(configmap.metadata.resource_version)
    prefix = f"mindx-dl-{kind}info-"
    try:
        found = decoded(configmap.data.get(name, "").strip() or "{}", name, dict[str, msgspec.Raw])
    except ValueError as error:
        return _Shard(version, {}, str(error))
    texts = {key.removeprefix(prefix): bytes(raw) for key, raw in (found or {}).items()}
    return _Shard(version, texts)
