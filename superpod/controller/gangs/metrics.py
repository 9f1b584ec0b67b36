"""Metrics about the gangs that have a problem."""

from collections.abc import Iterator
from itertools import islice

from prometheus_client.core import GaugeMetricFamily

from superpod.controller.gangs.findings import REASONS
from superpod.controller.gangs.watch import GangWatch
from superpod.kube.informer import State

MOST_NAMED = 100
"""For each reason, this many gangs have series of their own. The count has all of them."""


def gang_metrics(watch: GangWatch) -> Iterator[GaugeMetricFamily]:
    about = "1 if the controller can watch this kind of object for gangs, or has no need to."
    up = GaugeMetricFamily("superpod_gang_watch_up", about, labels=["kind"])
    for informer in watch.caches.sources:
        up.add_metric([informer.resource.kind], informer.state in (State.CURRENT, State.NO_CRD))
    yield up
    if not watch.caches.trusted:
        return
    causes: dict[str, dict[tuple[str, str, str], set[str]]] = {reason: {} for reason in REASONS}
    for finding in watch.reported():
        gang = finding.about.namespace, finding.about.kind, finding.about.name
        causes[finding.reason].setdefault(gang, set()).add(finding.cause)
    counts = GaugeMetricFamily(
        "superpod_gangs_with_problem", "Gangs that have this problem.", labels=["reason"]
    )
    named = GaugeMetricFamily(
        "superpod_gang_problem",
        f"1 for each problem of a gang, for at most {MOST_NAMED} gangs with each reason.",
        labels=["gang_namespace", "gang_kind", "gang_name", "reason", "cause"],
    )
    for reason, gangs in causes.items():
        counts.add_metric([reason], len(gangs))
        for gang in islice(gangs, MOST_NAMED):
            for cause in sorted(gangs[gang]):
                named.add_metric([*gang, reason, cause], 1)
    yield from (counts, named)
