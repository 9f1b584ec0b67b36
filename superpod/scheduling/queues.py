"""What Volcano's queues allow, by the rules of its plugins `proportion` and `capacity`."""

import contextlib
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass

from superpod.api.configmap import ConfigMap
from superpod.api.quantity import format_amount
from superpod.api.scheduler import parse_scheduler_config
from superpod.api.waiting import DEFAULT_QUEUE, PodGroup, Queue
from superpod.scheduling.requests import Amounts, amounts


@dataclass(frozen=True)
class QueueRules:
    """Holds the queues by name, and the names of the scheduler's plugins."""

    queues: Mapping[str, Queue]
    plugins: Set[str]

    def is_missing(self, name: str) -> bool:
        """The scheduler makes the default queue itself when it starts."""
        return name not in self.queues and name != DEFAULT_QUEUE

    def closed(self, name: str) -> list[Queue]:
        """List the queues to open for this one to admit gangs, from the top down.

        Volcano closes a queue again for as long as its parent is closed.
        """
        line = self._ancestry(name)
        closed = [queue for queue in line[::-1] if queue.status.state != "Open"]
        return closed if closed and closed[-1] is line[0] else []

    def limiting(self, name: str) -> list[Queue]:
        """List the queues whose capability limits the gangs of this one."""
        line = self._ancestry(name)
        return line if "capacity" in self.plugins else line[:1]

    def share(
        self, name: str, weight: int, resource: str, total: int, requested: Mapping[str, Amounts]
    ) -> int:
        """Divide the cluster by weight, and pass on what a queue does not want or may not have.

        `requested` has what the pods of each queue ask for, whether or not they have a node.
        """
        queues, left = self.queues, total
        kept = {n: amounts(q.spec.guarantee.resource)[resource] for n, q in queues.items()}
        weights = {n: max(1, queues[n].spec.weight) for n in requested} | {name: weight}
        wants = {
            n: min(
                requested.get(n, Amounts())[resource],
                capability_of(queues[n]).get(resource, left),
                max(0, left - sum(kept.values())) + kept[n],
            )
            for n in weights
        }
        for other in sorted(weights, key=lambda n: wants[n] / weights[n]):
            share = max(
                kept[other], min(wants[other], left * weights[other] // sum(weights.values()))
            )
            if other == name:
                break
            left -= share
            del weights[other]
        return share

    def _ancestry(self, name: str) -> list[Queue]:
        """List the queue and its ancestors, or nothing if no plugin heeds queues."""
        line: list[Queue] = []
        while (queue := self.queues.get(name)) and queue not in line:
            line.append(queue)
            name = queue.spec.parent
        return line if self.plugins & {"proportion", "capacity"} else []


def configured_plugins(config_maps: Iterable[ConfigMap]) -> set[str] | None:
    """Name the plugins of the first valid configuration of the scheduler, if there is one."""
    for config_map in config_maps:
        with contextlib.suppress(ValueError):
            return {plugin.name for plugin in parse_scheduler_config(config_map.data).plugins}
    return None


def capability_of(queue: Queue) -> dict[str, int]:
    """A capability of zero forbids a resource, except for cpu and memory, where it is no limit."""
    limits = amounts(queue.spec.capability)
    return {n: limits[n] for n in queue.spec.capability if limits[n] or n not in ("cpu", "memory")}


def promised_to(group: PodGroup) -> Amounts:
    """Return what its queue keeps for a gang that it has admitted, and that waits."""
    return amounts(group.spec.min_resources) if group.status.phase == "Inqueue" else Amounts()


def exceeded(needs: Amounts, taken: Amounts, limits: Mapping[str, int]) -> list[str]:
    """Name the resources of which too little is left."""
    return sorted(n for n in needs if n in limits and needs[n] + taken[n] > limits[n])


def shown(found: Mapping[str, int], names: Iterable[str]) -> str:
    return ",".join(f"{name}={format_amount(name, found[name])}" for name in names)
