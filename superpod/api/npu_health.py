"""Combines all that MindCluster says about a node. Every feature gets NPU health from here."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from superpod.api.clusterd import DEVICE, NODE, SWITCH, ClusterdPod, Entry, Shards
from superpod.api.configmap import ConfigMap
from superpod.api.meta import version_number
from superpod.api.mindcluster import (
    Reading,
    read_device_entry,
    read_device_info,
    read_node_entry,
    read_node_info,
    read_switch,
)
from superpod.api.npu_node import (
    DEVICE_INFO_PREFIX,
    DEVICE_INFOS,
    NODE_INFO_PREFIX,
    NODE_INFOS,
    NpuNode,
)

_NOTHING = Reading()
_KINDS = NODE, DEVICE, SWITCH


class Health(NamedTuple):
    """Holds what is said about one node, and about its chips and its switch."""

    node: Reading = _NOTHING
    device: Reading = _NOTHING
    unknown: str = ""
    """Why some of the data cannot be believed, or the empty string."""
    has_node_info: bool = False

    @property
    def fault(self) -> str:
        return self.node.fault or self.device.fault

    @property
    def barred(self) -> bool:
        return self.node.barred or self.device.barred


@dataclass(frozen=True)
class HealthSources:
    """Holds the ConfigMaps of both namespaces, and ClusterD's pods, by their keys."""

    node_infos: Mapping[str, ConfigMap]
    device_infos: Mapping[str, ConfigMap]
    shards: Shards
    clusterd_pods: Mapping[str, ClusterdPod]

    @property
    def clusterd_runs(self) -> bool:
        return any(pod.ready for pod in self.clusterd_pods.values())

    def read(self, node: NpuNode, resources: Collection[str]) -> Health:
        """Prefer ClusterD's entries to the node's own ConfigMaps. Bad data hides no other data.

        ClusterD leaves its ConfigMaps behind when it ends, and they do not change while all is
        well. So unless its pod is Ready, an entry counts only until the node reports again.
        """
        name, problems = node.metadata.name, list[str]()
        own = (
            self.node_infos.get(f"{NODE_INFOS.namespace}/{NODE_INFO_PREFIX}{name}"),
            self.device_infos.get(f"{DEVICE_INFOS.namespace}/{DEVICE_INFO_PREFIX}{name}"),
        )
        unhealthy = node.metadata.annotations.health == "UnHealthy"
        if not (unhealthy or any(own) or any(self.shards.entry(k, name) for k in _KINDS)):
            return Health()
        node_info, device_info = (configmap.data if configmap else {} for configmap in own)
        reported = 0 if self.clusterd_runs else _last_version(own)

        def attempt(read: Callable[[], Reading]) -> Reading | None:
            try:
                return read()
            except ValueError as error:
                problems.append(str(error))
                return None

        def choose(kind: str, ours: Reading, read: Callable[[bytes, str], Reading]) -> Reading:
            entry = self.shards.entry(kind, name)
            if entry is None or (entry.version < reported and not self.clusterd_pods):
                return ours
            if (theirs := attempt(partial(_read_entry, entry, read))) is None:
                return ours
            if entry.version >= reported:
                return replace(theirs, heartbeat=ours.heartbeat)
            # The scheduler goes on believing it, and ClusterD may say the same when it is back.
            if theirs not in (_NOTHING, replace(ours, heartbeat=None)):
                problems.append(f"ClusterD is not ready, and {entry.shard} still has a fault")
            return ours

        switch_info = device_info.get("SwitchInfoCfg", "")
        noded = attempt(partial(read_node_info, node_info)) or _NOTHING
        chips = attempt(partial(read_device_info, device_info, resources)) or _NOTHING
        switch = attempt(partial(read_switch, switch_info, "SwitchInfoCfg")) or _NOTHING
        noded = choose(NODE, noded, read_node_entry)
        chips = choose(DEVICE, chips, partial(read_device_entry, resources=resources))
        switch = choose(SWITCH, switch, read_switch)
        if unhealthy and not noded.fault:
            noded = replace(noded, fault="its annotation NodeHealthyStatus is UnHealthy")
        return Health(noded, chips.with_switch(switch), "; ".join(problems), bool(node_info))


def _last_version(configmaps: Iterable[ConfigMap | None]) -> int:
    return max((version_number(c.metadata.resource_version) for c in configmaps if c), default=0)


def _read_entry(entry: Entry, read: Callable[[bytes, str], Reading]) -> Reading:
    if entry.problem:
        raise ValueError(entry.problem)
    return read(entry.text, f"its entry in {entry.shard}")
