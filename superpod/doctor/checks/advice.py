"""Advice that several checks give, and that each must leave out once it has been followed."""

import functools
from collections.abc import Iterable

from superpod.doctor.cluster import Cluster
from superpod.output.wording import listing
from superpod.scheduling.advice import Fits
from superpod.scheduling.capacity import Capacity
from superpod.scheduling.demand import Demand
from superpod.scheduling.fit import Domains, Offer, can_start
from superpod.scheduling.gang import Gang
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


def fits_when_empty(cluster: Cluster) -> Fits | None:
    """Return the test of a gang's size, unless the Nodes or the HyperNodes are unknown."""
    if not (cluster.nodes.found and cluster.hypernodes.found):
        return None
    domains = Domains(cluster.hypernode_tree)
    # A constraint is for good, so the nodes that are only out for now count too.
    passing = ("quarantine", "cordon", "not-ready")
    empty = functools.cache(lambda: Offer(Capacity(cluster.nodes.found, {}), passing))

    def fits(gang: Gang) -> bool:
        demand = Demand.of(gang.unbound(gang.bound), cluster.pod_defaults, gang.size)
        return can_start(domains, empty(), demand)

    return fits
