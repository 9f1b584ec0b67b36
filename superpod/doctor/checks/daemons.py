"""Checks that our CRDs are installed, and that a controller is at work."""

from collections.abc import Iterator
from datetime import datetime

from superpod.api.crd_schema import our_definition
from superpod.api.lease import NamespacedLease
from superpod.api.names import SUPERPOD_LABEL, Pair
from superpod.api.resources import CONFIGS, MATRIXMETRICS, SUPERPODS
from superpod.api.superpod import HYPERNODE_READY
from superpod.doctor.cluster import Cluster
from superpod.doctor.findings import Finding, finding
from superpod.doctor.installation import Installation, before_upgrade
from superpod.output.wording import listing, moves
from superpod.topology.ownership import holds_nodes, is_ours

# Several times the Lease's duration, since this clock is not the controller's.
_LEASE_AGE = 60.0
_APPLY = "superpod crds | kubectl apply --server-side --force-conflicts -f -"
LOGS = "kubectl logs -n kube-system -l app=kube-matrix-controller"


def crds(cluster: Cluster, installation: Installation) -> Iterator[Finding]:
    present = []
    for kind, read in ((MATRIXMETRICS, cluster.reports), (SUPERPODS, cluster.superpods)):
        subject = f"CustomResourceDefinition/{kind.full_name}"
        if read.absent:
            yield finding("crd-missing", subject, "the CRD is not installed", _APPLY)
        else:
            present.append((kind, subject))
    if cluster.superpods.found and not before_upgrade(cluster, installation):
        subject = f"CustomResourceDefinition/{CONFIGS.full_name}"
        if not installation.crds[CONFIGS.plural].items:
            message = "the CRD is not installed, so the controller cannot store its settings"
            yield finding("crd-missing", subject, message, _APPLY, "warning")
    for kind, subject in present:
        for crd in installation.crds[kind.plural].items.values():
            ours = our_definition(kind.plural)
            if crd.precedes(ours):
                message = "it is an earlier release's, with which this release writes nothing"
                yield finding("crd-outdated", subject, message, f"when you upgrade: {_APPLY}")
            elif departures := list(crd.departures_from(ours)):
                message = f"it has another schema, so nothing is written: {listing(departures)}"
                yield finding("crd-foreign", subject, message, f"if nothing else uses it: {_APPLY}")


def controller(cluster: Cluster, installation: Installation) -> Iterator[Finding]:
    outdated = dict(_outdated(cluster))
    if before_upgrade(cluster, installation):
        yield from (_coming_change(cluster, *item) for item in outdated.items())
    elif is_led(cluster, installation):
        for name, difference in outdated.items():
            wait = f"if a label has just changed, wait for the debounce; else: {LOGS}"
            yield finding(
                "objects-outdated", name, f"the controller should have {difference}", wait
            )
    if cause := why_no_controller(cluster, installation):
        deployments = installation.controllers.found
        subject = "Deployment/" + next(iter(deployments), "kube-system/kube-matrix-controller")
        fix = f"see why it does not run: {LOGS}"
        if not deployments:
            fix = f"install the matrixcontroller chart, or {fix}"
        if installation.leases.found:
            fix += "; if your controller runs with --no-leader-elect, delete that Lease"
        yield finding("controller-missing", subject, f"no controller is at work: {cause}", fix)
    elif not is_led(cluster, installation):
        installation.leases.require()


def is_led(cluster: Cluster, installation: Installation) -> bool:
    return any(is_held(lease, cluster.now) for lease in installation.leases.found.values())


def why_no_controller(cluster: Cluster, installation: Installation) -> str | None:
    """Look for a Lease, then a Deployment, and failing both for objects that are out of date."""
    leases, deployments = installation.leases.found, installation.controllers.found
    if is_led(cluster, installation):
        return None
    if leases:
        return f"nobody has renewed the Lease {listing(sorted(leases), ' or ')} in the last minute"
    if deployments and not any(d.status.ready_replicas for d in deployments.values()):
        return "no replica is ready"
    if not before_upgrade(cluster, installation) and (outdated := dict(_outdated(cluster))):
        return f"these objects do not follow the nodes: {listing(list(outdated))}"
    # The last two raise, if a controller may only be hidden from us.
    if cluster.superpods.items or installation.leases.items or installation.controllers.items:
        return None
    return "there is no Lease, no Deployment and no SuperPod"


def _coming_change(cluster: Cluster, subject: str, difference: str) -> Finding:
    kind, _, name = subject.partition("/")
    pair = Pair.of_superpod(name) if kind == "SuperPod" else Pair.of_hypernode(name)
    stored = cluster.superpods.items.get(pair.superpod)
    if stored is None or stored.spec is None:
        message = f"the upgrade will create it, and will have {difference}"
        fix = f"nothing; or choose another id by giving its nodes the label {SUPERPOD_LABEL}"
    else:
        message, label = f"the upgrade will have {difference}", stored.spec.super_pod_id
        fix = f"to keep its members, label all of them first, with {SUPERPOD_LABEL}={label}"
    return finding("membership-will-change", subject, message, fix)


def is_held(lease: NamespacedLease, now: float) -> bool:
    if not (lease.spec.holder_identity and lease.spec.renew_time):
        return False
    return now - datetime.fromisoformat(lease.spec.renew_time).timestamp() < _LEASE_AGE


def _outdated(cluster: Cluster) -> Iterator[tuple[str, str]]:
    if cluster.superpods.absent:
        return
    superpods = cluster.superpods.items
    for pair in sorted(cluster.membership.pairs() | set(map(Pair.of_superpod, superpods))):
        wanted = [member.name for member in cluster.membership.members(pair)]
        stored, hypernode = (
            superpods.get(pair.superpod),
            cluster.hypernodes.found.get(pair.hypernode),
        )
        lists = {f"SuperPod/{pair.superpod}": stored.node_names if stored else []}
        linked = stored and stored.status.condition(HYPERNODE_READY)
        if hypernode and is_ours(hypernode.metadata):
            if holds_nodes(hypernode):
                lists[f"HyperNode/{pair.hypernode}"] = hypernode.node_names
            elif linked:
                lists[f"HyperNode/{pair.hypernode}"] = []
        elif linked and linked.status == "True" and not (hypernode or cluster.hypernodes.failure):
            lists[f"HyperNode/{pair.hypernode}"] = []
        for subject, names in lists.items():
            if changes := moves(names, wanted):
                yield subject, " and ".join(changes)
