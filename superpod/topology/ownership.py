"""Tells whether a HyperNode is ours or somebody else's, and whether one of ours is vacant."""

from superpod.api.hypernode import HyperNode
from superpod.api.meta import ObjectMeta
from superpod.api.names import MANAGED_BY_LABEL, MANAGER, digest

_VOLCANO_SOURCE = "volcano.sh/network-topology-source"
# GitOps tools would restore what we change, without end.
_GITOPS_MARKS = (
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
)


def foreign_mark(meta: ObjectMeta) -> str | None:
    """Describe the label, owner or annotation that makes the object somebody else's, if any."""
    if _VOLCANO_SOURCE in meta.labels:
        return f"label {_VOLCANO_SOURCE}={meta.labels[_VOLCANO_SOURCE]}"
    if manager := meta.labels.get(MANAGED_BY_LABEL):
        return None if manager == MANAGER else f"label {MANAGED_BY_LABEL}={manager}"
    for owner in meta.owner_references:
        return f"owner {owner.get('kind')} {owner.get('name')}"
    return next((key for key in _GITOPS_MARKS if key in meta.labels | meta.annotations), None)


def is_ours(meta: ObjectMeta) -> bool:
    return meta.labels.get(MANAGED_BY_LABEL) == MANAGER and foreign_mark(meta) is None


def is_foreign_leaf(hypernode: HyperNode) -> bool:
    """Tell whether somebody else has made this HyperNode of tier 1, as for a rack without UB."""
    return bool(hypernode.spec and hypernode.spec.tier == 1) and not is_ours(hypernode.metadata)


def placeholder(hypernode: str) -> str:
    """Return a member name that is no Node's, which Volcano's scheduler ignores.

    Volcano refuses an empty HyperNode, and deleting one unties the jobs that run in it. This
    keeps it valid while all of its nodes have left and the new ones are still in another, and
    for as long as a parent names it.
    """
    return f"superpod-vacant-{digest(hypernode, 8)}"


def holds_nodes(hypernode: HyperNode) -> bool:
    return hypernode.node_names not in ([], [placeholder(hypernode.metadata.name)])
