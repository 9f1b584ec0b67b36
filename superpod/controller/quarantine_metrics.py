"""Metrics about quarantine: what the SuperPods' records call for, and what the Nodes have."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily

from superpod.api.superpod import SuperPod
from superpod.controller.caches import Caches
from superpod.output.text import one_line


def quarantine_metrics(
    caches: Caches, superpods: Mapping[str, SuperPod]
) -> Iterator[GaugeMetricFamily]:
    """`superpods` has each SuperPod under its label `superpod_name`."""
    mode = GaugeMetricFamily(
        "superpod_quarantine_mode", "1 for the mode of quarantine in force.", labels=["mode"]
    )
    mode.add_metric([caches.choices.quarantine or "unset"], 1)
    about = "The most Ready nodes that may be tainted."
    limit = GaugeMetricFamily("superpod_quarantine_limit_nodes", about, value=caches.quota.limit)
    states = GaugeMetricFamily(
        "superpod_quarantine_start_time_seconds",
        "When each node that a fault calls for taking out entered its present state.",
        labels=["superpod_name", "node", "reason", "state", "dry_run"],
    )
    for name, superpod in superpods.items():
        for node, record in {one_line(r.node): r for r in superpod.status.quarantine}.items():
            if record.state != "Released":
                labels = one_line(record.reason), record.state, str(record.dry_run).lower()
                states.add_metric([name, node, *labels], record.since.timestamp())
    tainted = GaugeMetricFamily(
        "superpod_quarantine_tainted",
        "1 for each Node that has the taint of quarantine.",
        labels=["superpod_name", "node", "reason"],
    )
    taints = {name: t for name, node in caches.nodes.items.items() if (t := node.fault_taint)}
    homes = {n: name for name, s in superpods.items() for n in s.node_names if n in taints}
    for node, taint in taints.items():
        tainted.add_metric([homes.get(node, ""), node, taint.value], 1)
    yield from (mode, limit, states, tainted)
