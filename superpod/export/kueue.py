"""Writes a Topology for Kueue, and the ResourceFlavor through which a queue uses it."""

from collections.abc import Mapping, Sequence

from superpod.api.kueue import (
    HOSTNAME_LABEL,
    FlavorSpec,
    Kueue,
    Level,
    ResourceFlavor,
    Topology,
    TopologySpec,
)
from superpod.api.meta import ObjectMeta
from superpod.api.names import FAULT_TAINT, OUTPUT_LABEL, digest, is_object_name
from superpod.api.pod import Toleration
from superpod.export.result import Export, ExportError, as_yaml
from superpod.export.source import Source
from superpod.runtime.errors import UsageError
from superpod.scheduling.kueue import counts, missed, selects, tolerates_quarantine

# Kueue wants at least one label of a flavor that has a Topology, and every kubelet sets this.
_ANY_NODE = {"kubernetes.io/os": "linux"}
_MOST_ENTRIES = 8


def export_kueue(
    source: Source,
    installed: Kueue,
    name: str | None = None,
    node_labels: Mapping[str, str] | None = None,
    tolerations: Sequence[Toleration] = (),
) -> Export:
    name, levels = name or _name(source), _levels(source)
    topology = Topology(ObjectMeta(name), TopologySpec(tuple(map(Level, levels))))
    flavor = ResourceFlavor(ObjectMeta(name), _flavor(name, node_labels or _ANY_NODE, tolerations))
    _refuse_changes(installed, topology, flavor)
    nodes = [node for node in source.all_members if selects(flavor.spec, node)]
    if not nodes:
        wanted = ",".join(map("=".join, flavor.spec.node_labels.items()))
        raise ExportError(f"no member of a SuperPod has the labels {wanted}; see --node-selector")
    gaps = list(missed(levels, nodes).values())
    if not any(counts(levels, node) for node in nodes):
        raise ExportError(f"Kueue would have no node to use: it {'; it '.join(gaps)}")
    objects = installed.topology_kind.to_dict(topology), installed.flavor_kind.to_dict(flavor)
    return Export(as_yaml(objects), [*source.doubts(), *(f"Kueue {gap}" for gap in gaps)])


def _name(source: Source) -> str:
    """Levels can never be changed, so other tiers give another name."""
    name = "-".join(["superpod", *(tier.name for tier in source.tree.tiers)])
    return name if is_object_name(name) else f"superpod-{digest(name, 8)}"


def _levels(source: Source) -> list[str]:
    """Kueue sees taints only if the host name comes last."""
    levels = [*(tier.label for tier in reversed(source.tree.tiers)), OUTPUT_LABEL, HOSTNAME_LABEL]
    if twice := [level for level in levels if levels.count(level) > 1]:
        raise ExportError(f"the label {twice[0]} would be two levels, which Kueue refuses")
    return levels


def _flavor(name: str, labels: Mapping[str, str], tolerations: Sequence[Toleration]) -> FlavorSpec:
    if max(len(labels), len(tolerations)) > _MOST_ENTRIES:
        raise UsageError(f"a flavor has at most {_MOST_ENTRIES} labels, and as many tolerations")
    spec = FlavorSpec(name, dict(labels), tuple(tolerations))
    if tolerates_quarantine(spec):
        raise UsageError(f"a flavor that tolerates {FAULT_TAINT} would use nodes in quarantine")
    return spec


def _refuse_changes(installed: Kueue, topology: Topology, flavor: ResourceFlavor) -> None:
    """Refuse at once what the API server would refuse after it has stored the other object."""
    if installed.failure:
        raise ExportError(f"cannot read Kueue's objects: {installed.failure}")
    name, way = topology.metadata.name, "give a new name with --topology-name"
    if (old := installed.topologies.get(name)) and old.spec != topology.spec:
        levels = ", ".join(old.spec.labels)
        raise ExportError(
            f"the Topology {name} has other levels, which cannot change: {levels}; {way}"
        )
    if (used := installed.flavors.get(name)) and used.spec != flavor.spec:
        raise ExportError(
            f"the ResourceFlavor {name} has other labels, tolerations or another Topology; "
            f"repeat the --node-selector and --tolerate that it was made with, or {way}"
        )
