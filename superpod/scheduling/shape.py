"""What one pod asks of a node, and which nodes the scheduler's predicates let it use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from superpod.api.node import FullNode, Taint
from superpod.api.pod import NodeTerms, PodSpec, Toleration
from superpod.scheduling.requests import HOST_PORT, ONE_POD, Amounts, host_ports, requests_of

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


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

    def may_use(self, node: FullNode) -> bool:
        name, labels = node.metadata.name, node.metadata.labels
        taints = [taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule"]
        taints += [_CORDON] if node.spec.unschedulable else []
        terms = self.node_terms.node_selector_terms if self.node_terms else None
        return (
            node.ready
            and self.node_selector.items() <= labels.items()
            and (terms is None or any(term.matches(name, labels) for term in terms))
            and all(any(t.tolerates(taint) for t in self.tolerations) for taint in taints)
        )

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
