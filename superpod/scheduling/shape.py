"""What one pod asks of a node, and which nodes the scheduler's predicates let it use."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Self

from superpod.api.node import FullNode, Taint
from superpod.api.pod import NodeTerms, PodSpec, Toleration
from superpod.scheduling.requests import HOST_PORT, ONE_POD, Amounts, host_ports, requests_of

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
OUTAGE_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Obstacle(NamedTuple):
    """Names one thing that keeps a pod off a node."""

    kind: Literal["quarantine", "cordon", "not-ready", "taint", "selector", "affinity"]
    key: str = ""
    value: str = ""
    effect: str = ""
    terms: NodeTerms | None = None


@dataclass(frozen=True)
class Shape:
    """Describes a pod by all that decides where it fits."""

    requests: Amounts
    tolerations: tuple[Toleration, ...] = ()
    node_selector: Mapping[str, str] = field(default_factory=dict)
    node_terms: NodeTerms | None = None
    one_per_node: bool = False
    ports: Amounts = field(default_factory=Amounts)

    @classmethod
    def of(cls, spec: PodSpec, labels: Mapping[str, str]) -> Self:
        """Describe a pod with these labels. Only its anti-affinity to its own kind is kept."""
        ports = host_ports(spec)
        apart = bool(ports) or any(
            term.topology_key == "kubernetes.io/hostname" and term.label_selector.matches(labels)
            for term in spec.affinity.pod_anti_affinity.required
            if term.label_selector
        )
        terms = spec.affinity.node_affinity.required
        return cls(requests_of(spec), spec.tolerations, spec.node_selector, terms, apart, ports)

    @cached_property
    def key(self) -> str:
        """A text that is the same for equal shapes."""
        return repr(self)

    def may_use(self, node: FullNode) -> bool:
        return not any(self.obstacles(node))

    def obstacles(self, node: FullNode) -> Iterator[Obstacle]:
        """Yield all that keeps such a pod off the node, however empty that is."""
        name, labels, ready = node.metadata.name, node.metadata.labels, node.ready
        if not ready:
            yield Obstacle("not-ready")
        for key, value in self.node_selector.items():
            if labels.get(key) != value:
                yield Obstacle("selector", key, value)
        terms = self.node_terms
        if terms and not any(term.matches(name, labels) for term in terms.node_selector_terms):
            yield Obstacle("affinity", terms=terms)
        for taint in (*node.spec.taints, _CORDON) if node.spec.unschedulable else node.spec.taints:
            if taint.effect == "PreferNoSchedule" or any(
                t.tolerates(taint) for t in self.tolerations
            ):
                continue
            if taint.is_ours:
                yield Obstacle("quarantine")
            elif taint.key == _CORDON.key and node.spec.unschedulable:
                yield Obstacle("cordon")
            elif ready or taint.key not in OUTAGE_TAINTS:
                yield Obstacle("taint", taint.key, taint.value, taint.effect)

    @cached_property
    def footprint(self) -> Amounts:
        return self.requests + self.ports + ONE_POD

    def times_within(self, free: Amounts) -> int:
        """Count how many such pods fit into what is free on one node."""
        count = min(
            free[name] // amount + name.startswith(HOST_PORT)
            for name, amount in self.footprint.items()
        )
        return max(0, min(count, 1) if self.one_per_node else count)
