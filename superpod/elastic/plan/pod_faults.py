"""Which faults have hit a Job."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from superpod.api.pod import Pod
from superpod.elastic.health.mindcluster import chips
from superpod.elastic.jobs.policy import Policy
from superpod.elastic.plan.pool import Pool
from superpod.scheduling.capacity import amounts, requests_of


class Seat(NamedTuple):
    node: str
    chips: frozenset[str]
    """Empty where the device plugin has not said."""


class Seating:
    """Where one Job's pods are, or were last. Volcano may evict them before we look."""

    def __init__(self) -> None:
        self._seats: dict[str, Seat] = {}

    def note(self, pod: Pod) -> None:
        if node := pod.spec.node_name:
            real = pod.metadata.annotations.get("huawei.com/AscendReal", "")
            self._seats[pod.metadata.name] = Seat(node, chips(real))

    def keep_only(self, pods: Iterable[Pod]) -> None:
        names = {pod.metadata.name for pod in pods}
        self._seats = {name: seat for name, seat in self._seats.items() if name in names}

    def hits(
        self,
        policy: Policy,
        pool: Pool,
        gone: frozenset[str],
        pods_on: Mapping[str, Sequence[Pod]],
    ) -> dict[str, str]:
        """The fault that has hit each pod, by its name."""
        found, own = {}, Counter(seat.node for seat in self._seats.values())
        for name, (node, held) in self._seats.items():
            state = pool.states.get(node)
            if state is None:
                if node in gone:
                    found[name] = f"{node} is gone"
            elif state.fault:
                found[name] = f"{node}: {state.fault}"
            elif policy.resource and (
                failed := state.failed_chips(networked=policy.size.replicas > 1)
            ):
                if not held:
                    # Without its list, a pod is surely hit only if too few sound chips are left.
                    pods = (requests_of(pod.spec) for pod in pods_on.get(node, ()))
                    used = sum(requests[policy.resource] for requests in pods) // 1000
                    status = pool.nodes[node].status
                    total = amounts(status.allocatable | status.capacity)[policy.resource] // 1000
                    short = max(used, own[node] * policy.size.npus) > total - len(failed)
                    held = failed if short else held
                if lost := sorted(failed & held):
                    how = "failed" if state.broken & held else "lost the network"
                    found[name] = f"{node}: NPU {', '.join(lost[:16])} {how}"
        return found
