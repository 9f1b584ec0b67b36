"""Advice that several checks give, and that each must leave out once it has been followed."""

from collections.abc import Iterable

from superpod.doctor.cluster import Cluster
from superpod.output.wording import listing
from superpod.topology.fabric.model import Fault


def cordons(cluster: Cluster, faults: Iterable[Fault]) -> str:
    """Say which nodes to cordon, so that no new pod meets these faults. It may be none.

    Nothing is left to do if one of a fault's nodes is out, or if quarantine is about to taint it.
    """
    choices = [
        " or ".join(fault.nodes)
        for fault in faults
        if all(cluster.takes_pods(node) and node not in cluster.soon_out for node in fault.nodes)
    ]
    return f"cordon {listing(list(dict.fromkeys(choices)), ', and ')}" if choices else ""
