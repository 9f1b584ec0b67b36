"""Are our CRDs there, and is a controller at work?"""

from collections.abc import Iterator
from datetime import datetime

from superpod.api.definition import our_definition
from superpod.api.lease import NamespacedLease
from superpod.api.names import SUPERPOD_LABEL, Pair
from superpod.api.resources import CONFIGS, MATRIXMETRICS, SUPERPODS
from superpod.api.superpod import HYPERNODE_READY
from superpod.doctor.findings import Finding, finding
from superpod.doctor.survey import Installation, Survey, before_upgrade
from superpod.output.wording import listing, moves
from superpod.topology.ownership import is_ours
from superpod.topology.plan.hypernodes import holds_nodes

# Several times the Lease's duration, since this clock is not the controller's.
_LEASE_AGE = 60.0
_APPLY = "superpod crds | kubectl apply --server-side --force-conflicts -f -"
_LOGS = "kubectl logs -n kube-system -l app=kube-matrix-controller"


def crds(survey: Survey, installation: Installation) -> Iterator[Finding]:
    present = []
    for kind, read in ((MATRIXMETRICS, survey.reports), (SUPERPODS, survey.superpods)):
        subject = f"CustomResourceDefinition/{kind.full_name}"
        if read.absent:
            yield finding("crd-missing", subject, "the CRD is not installed", _APPLY)
        else:
            present.append((kind, subject))
    if survey.superpods.found and not before_upgrade(survey, installation):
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


def controller(survey: Survey, installation: Installation) -> Iterator[Finding]:
    """A controller outside a pod and without a Lease shows only in its work."""
    outdated = {} if survey.superpods.absent else dict(_outdated(survey))
    if before_upgrade(survey, installation):
        yield from (_coming_change(survey, *item) for item in outdated.items())
        outdated = {}
    leases, deployments = installation.leases.found, installation.controllers.found
    subject = "Deployment/" + next(iter(deployments), "kube-system/kube-matrix-controller")
    fix = f"install the matrixcontroller chart, or see why it does not run: {_LOGS}"
    if any(_is_held(lease, survey.now) for lease in leases.values()):
        for name, difference in outdated.items():
            wait = f"if a label has just changed, wait for the debounce; else: {_LOGS}"
            yield finding(
                "objects-outdated", name, f"the controller should have {difference}", wait
            )
        return
    if leases:
        cause = f"nobody has renewed the Lease {listing(sorted(leases), ' or ')} in the last minute"
        fix += "; if your controller runs with --no-leader-elect, delete that Lease"
    elif deployments and not any(d.status.ready_replicas for d in deployments.values()):
        cause = "no replica is ready"
    elif outdated:
        cause = f"these objects do not follow the nodes: {listing(list(outdated))}"
    elif not survey.superpods.items:
        # Either raises, if a controller may only be hidden from us.
        if installation.leases.items or installation.controllers.items:
            return
        cause = "there is no Lease, no Deployment and no SuperPod"
    else:
        _ = installation.leases.items
        return
    yield finding("controller-missing", subject, f"no controller is at work: {cause}", fix)


def _coming_change(survey: Survey, subject: str, difference: str) -> Finding:
    kind, _, name = subject.partition("/")
    pair = Pair.of_superpod(name) if kind == "SuperPod" else Pair.of_hypernode(name)
    stored = survey.superpods.items.get(pair.superpod)
    if stored is None or stored.spec is None:
        message = f"the upgrade will create it, and will have {difference}"
        fix = f"nothing; or choose another id by giving its nodes the label {SUPERPOD_LABEL}"
    else:
        message, label = f"the upgrade will have {difference}", stored.spec.super_pod_id
        fix = f"to keep its members, label all of them first, with {SUPERPOD_LABEL}={label}"
    return finding("membership-will-change", subject, message, fix)


def _is_held(lease: NamespacedLease, now: float) -> bool:
    if not (lease.spec.holder_identity and lease.spec.renew_time):
        return False
    return now - datetime.fromisoformat(lease.spec.renew_time).timestamp() < _LEASE_AGE


def _outdated(survey: Survey) -> Iterator[tuple[str, str]]:
    superpods = survey.superpods.items
    for pair in sorted(survey.membership.pairs() | set(map(Pair.of_superpod, superpods))):
        wanted = [member.name for member in survey.membership.members(pair)]
        stored, hypernode = (
            superpods.get(pair.superpod),
            survey.hypernodes.found.get(pair.hypernode),
        )
        lists = {f"SuperPod/{pair.superpod}": stored.node_names if stored else []}
        linked = stored and stored.status.condition(HYPERNODE_READY)
        if hypernode and is_ours(hypernode.metadata):
            if holds_nodes(hypernode):
                lists[f"HyperNode/{pair.hypernode}"] = hypernode.node_names
            elif linked:
                lists[f"HyperNode/{pair.hypernode}"] = []
        elif linked and linked.status == "True" and not (hypernode or survey.hypernodes.failure):
            lists[f"HyperNode/{pair.hypernode}"] = []
        for subject, names in lists.items():
            if changes := moves(names, wanted):
                yield subject, " and ".join(changes)
