"""The fields of Kueue's Topology and ResourceFlavor that decide where it places pods."""

from dataclasses import dataclass, field

from superpod.api.meta import Model, ObjectMeta
from superpod.api.pod import Toleration
from superpod.api.resources import Resource

GROUP = "kueue.x-k8s.io"
VERSIONS = ("v1beta2", "v1beta1")
"""The newest comes first. These fields are the same in both."""
HOSTNAME_LABEL = "kubernetes.io/hostname"


class Level(Model, frozen=True):
    node_label: str


class TopologySpec(Model, frozen=True):
    levels: tuple[Level, ...] = ()

    @property
    def labels(self) -> list[str]:
        return [level.node_label for level in self.levels]


class Topology(Model, frozen=True):
    metadata: ObjectMeta
    spec: TopologySpec = TopologySpec()


class FlavorSpec(Model, frozen=True):
    topology_name: str = ""
    node_labels: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class ResourceFlavor(Model, frozen=True):
    metadata: ObjectMeta
    spec: FlavorSpec = FlavorSpec()


@dataclass(frozen=True)
class Kueue:
    """Holds a cluster's objects of both kinds, and the version in which it serves them."""

    version: str = VERSIONS[0]
    topologies: dict[str, Topology] = field(default_factory=dict)
    flavors: dict[str, ResourceFlavor] = field(default_factory=dict)
    failure: str | None = None

    @property
    def topology_kind(self) -> Resource[Topology]:
        return Resource(Topology, GROUP, self.version, "Topology", "topologies")

    @property
    def flavor_kind(self) -> Resource[ResourceFlavor]:
        return Resource(ResourceFlavor, GROUP, self.version, "ResourceFlavor", "resourceflavors")
