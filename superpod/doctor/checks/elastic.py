"""Checks for Jobs that are marked elastic, and that no fault would get resized."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from superpod.api.elastic import CONTROLLER, announced_pool, announced_resources
from superpod.api.lease import NamespacedLease
from superpod.doctor.checks.daemons import is_held
from superpod.doctor.cluster import Cluster, Read, UnreadableError
from superpod.doctor.elastic_jobs import elastic_jobs
from superpod.doctor.findings import Finding, finding
from superpod.output.wording import listing, natural
from superpod.scheduling.requests import requests_of

_REFUSALS = ("NotResizable", "InvalidMinReplicas")


def resizable(cluster: Cluster, leases: Read[NamespacedLease]) -> Iterator[Finding]:
    resources = announced_resources(_announcement(leases))
    for subject, job, shrunk, event in elastic_jobs(cluster):
        # A shrunk Job is judged by its original, which only the controller reads.
        if shrunk:
            said = event.message if event and event.reason in _REFUSALS else ""
        else:
            said = notice.message if (notice := cluster.elastic_obstacle(job, resources)) else ""
        if said:
            message, _, fix = said.removesuffix(".").rpartition(". ")
            message, fix = (message, fix) if message else (fix, "remove that cause")
            yield finding("elastic-not-resizable", subject, _clause(message), _clause(fix))
    cluster.jobs.require()
    cluster.ascend_jobs.require()


def controller(cluster: Cluster, leases: Read[NamespacedLease]) -> Iterator[Finding]:
    jobs = sorted((found.subject for found in elastic_jobs(cluster)), key=natural)
    if not jobs:
        return
    if any(is_held(lease, cluster.now) for lease in leases.items.values()):
        return
    fix = "install the elastic chart, and start it without --dry-run or --no-leader-elect"
    if leases.found:
        fix = f"see why it does not run: kubectl logs -n {min(leases.found).partition('/')[0]}"
        fix += f" -l app.kubernetes.io/name={CONTROLLER}"
    message = f"no elastic controller holds its Lease, so nothing resizes {listing(jobs)}"
    yield finding(
        "elastic-controller-missing", f"Lease/{min(leases.found, default=CONTROLLER)}", message, fix
    )


def pool(cluster: Cluster, leases: Read[NamespacedLease]) -> Iterator[Finding]:
    jobs = {found.job.metadata.uid: found.subject for found in elastic_jobs(cluster)}
    if not jobs:
        return
    leases.require()
    try:
        selector = announced_pool(said := _announcement(leases))
    except ValueError as error:
        raise UnreadableError(leases.what, str(error)) from None
    nodes, resources = cluster.nodes.items, announced_resources(said)
    outside = {name for name, node in nodes.items() if not selector.matches(node.metadata.labels)}
    if outside == nodes.keys():
        names = listing(sorted(jobs.values(), key=natural))
        message = f"no node is in the pool, so nothing resizes {names}"
        fix = f"label the nodes that elastic Jobs may use, so that they match {selector}"
        yield finding("elastic-outside-pool", "Cluster", message, fix)
        return
    used = defaultdict[str, set[str]](set)
    for pod in cluster.pods.items.values():
        for uid in jobs.keys() & {owner.uid for owner in pod.metadata.owner_references}:
            if pod.spec.node_name in outside and requests_of(pod.spec).keys() & resources:
                used[jobs[uid]].add(pod.spec.node_name)
    for subject, found in used.items():
        names = listing(sorted(found, key=natural))
        message = f"it runs outside the pool, on {names}, where no fault is seen"
        fix = f"label those nodes so that they match {selector}"
        yield finding("elastic-outside-pool", subject, message, fix)


def latest_lease(leases: Iterable[NamespacedLease]) -> NamespacedLease | None:
    """Return the Lease of the latest leader, whose annotations state its settings."""
    return max(leases, key=lambda lease: lease.spec.renew_time or "", default=None)


def _announcement(leases: Read[NamespacedLease]) -> Mapping[str, str]:
    latest = latest_lease(leases.found.values())
    return latest.metadata.annotations if latest else {}


def _clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]
