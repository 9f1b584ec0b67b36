"""How many more pods of a kind each node can take, by the rules of the scheduler's predicates."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from superpod.api.node import FullNode
from superpod.api.pod import NodeTerms, Pod, PodSpec, Toleration
from superpod.api.quantity import Quantities, thousandths

Amounts = Counter[str]
"""Thousandths, by resource name."""

_ONE_POD = Counter({"pods": 1000})


def amounts(quantities: Quantities) -> Amounts:
    """What is no quantity counts as none. An API server admits such a value only in a template."""
    found = Amounts()
    for name, quantity in quantities.items():
        try:
            found[name] = thousandths(quantity)
        except ValueError:
            continue
    return +found


def requests_of(spec: PodSpec) -> Amounts:
    """Sidecars add to the containers. Any other init container runs beside those before it."""
    sidecars, peak = Amounts(), Amounts()
    for container in spec.init_containers:
        own = amounts(container.resources.effective)
        peak |= sidecars + own
        if container.restart_policy == "Always":
            sidecars += own
    total = sum((amounts(c.resources.effective) for c in spec.containers), sidecars) | peak
    for name, amount in amounts(spec.resources.requests).items():
        total[name] = amount
    return total + amounts(spec.overhead)


@dataclass(frozen=True)
class Shape:
    """What a pod asks of a node."""

    requests: Amounts
    tolerations: tuple[Toleration, ...] = ()
    node_selector: Mapping[str, str] = field(default_factory=dict)
    node_terms: NodeTerms | None = None
    one_per_node: bool = False

    @classmethod
    def of(cls, spec: PodSpec, labels: Mapping[str, str]) -> Self:
        """Of anti-affinity, it keeps only that between pods with these same labels."""
        apart = any(
            term.topology_key == "kubernetes.io/hostname" and term.label_selector.matches(labels)
            for term in spec.affinity.pod_anti_affinity.required
            if term.label_selector
        )
        terms = spec.affinity.node_affinity.required
        return cls(requests_of(spec), spec.tolerations, spec.node_selector, terms, apart)

    def may_use(self, node: FullNode) -> bool:
        name, labels = node.metadata.name, node.metadata.labels
        taints = (taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule")
        terms = self.node_terms.node_selector_terms if self.node_terms else None
        return (
            node.usable
            and self.node_selector.items() <= labels.items()
            and (terms is None or any(term.matches(name, labels) for term in terms))
            and all(any(t.tolerates(taint) for t in self.tolerations) for taint in taints)
        )

    @property
    def footprint(self) -> Amounts:
        return self.requests + _ONE_POD

    def times_within(self, free: Amounts) -> int:
        count = min(free[name] // amount for name, amount in self.footprint.items())
        return max(0, min(count, 1) if self.one_per_node else count)


def footprint_of(pod: Pod) -> Amounts:
    return requests_of(pod.spec) + _ONE_POD


class Capacity:
    """What is left of each node. A pod that is being deleted still holds its share."""

    def __init__(self, nodes: Mapping[str, FullNode], pods: Iterable[Pod]) -> None:
        self.nodes = nodes
        self.free = {name: amounts(node.status.allocatable) for name, node in nodes.items()}
        for pod in pods:
            if not pod.ended and pod.spec.node_name in self.free:
                self.free[pod.spec.node_name].subtract(footprint_of(pod))

    def slots(self, shape: Shape, names: Iterable[str]) -> int:
        """On these nodes together."""
        return sum(
            shape.times_within(self.free[name])
            for name in names
            if name in self.nodes and shape.may_use(self.nodes[name])
        )
