"""What the API server's default admission plugins add to a pod that is made from a template."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from superpod.api.pod import Container, PodSpec, Resources
from superpod.api.pod_defaults import LimitRange, RuntimeClass
from superpod.api.quantity import Quantities
from superpod.scheduling.requests import pod_level_requests


@dataclass(frozen=True)
class PodDefaults:
    """Holds the cluster's RuntimeClasses by name, and its LimitRanges by key."""

    runtime_classes: Mapping[str, RuntimeClass] = field(default_factory=dict)
    limit_ranges: Mapping[str, LimitRange] = field(default_factory=dict)

    def admit(self, spec: PodSpec, namespace: str) -> PodSpec:
        """Return the spec that a pod of this template will have in that namespace."""
        if (default := self._default_resources(namespace)).requests:
            spec = replace(
                spec,
                # The API server derives these before admission gives the containers requests.
                resources=Resources(pod_level_requests(spec)),
                containers=_with_defaults(spec.containers, default),
                init_containers=_with_defaults(spec.init_containers, default),
            )
        if runtime := self.runtime_classes.get(spec.runtime_class_name):
            spec = replace(
                spec,
                overhead=runtime.overhead.pod_fixed,
                node_selector=runtime.scheduling.node_selector | spec.node_selector,
                tolerations=(*spec.tolerations, *runtime.scheduling.tolerations),
            )
        return spec

    def _default_resources(self, namespace: str) -> Resources:
        requests: Quantities = {}
        limits: Quantities = {}
        for limit_range in self.limit_ranges.values():
            if limit_range.metadata.namespace == namespace:
                requests = limit_range.default_requests | requests
                limits = limit_range.default_limits | limits
        return Resources(requests, limits)


def _with_defaults(containers: tuple[Container, ...], default: Resources) -> tuple[Container, ...]:
    return tuple(
        replace(
            c,
            resources=Resources(
                default.requests | c.resources.effective, default.limits | c.resources.limits
            ),
        )
        for c in containers
    )
