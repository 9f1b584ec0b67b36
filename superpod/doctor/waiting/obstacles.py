"""Says what keeps a gang off some nodes, and how to lift that."""

from collections.abc import Collection, Iterator

from superpod.api.pod import NodeTerms
from superpod.doctor.cluster import Cluster
from superpod.doctor.quarantine import LEFT_BEHIND, quarantine
from superpod.doctor.record import timestamp
from superpod.doctor.waiting.causes import Step, compact, kubectl
from superpod.output.wording import listing
from superpod.scheduling.shape import Obstacle

PASSING = ("quarantine", "cordon", "not-ready")
"""The kinds of obstacle that come and go. The others are somebody's choice."""
ALL = (*PASSING, "taint", "selector", "affinity")
_AGAIN = "create its pods again"


def describe(
    cluster: Cluster, obstacle: Obstacle, nodes: list[str], used: Collection[str]
) -> tuple[str, str, Step]:
    """Return the code of the cause, its name in a message, and the step that lifts it.

    The gang would run on the nodes `used`, and the obstacle keeps it off `nodes` among them.
    """
    kind, key, value, effect, terms = obstacle
    if kind == "quarantine":
        return "quarantine", "quarantine", _await_release(cluster, nodes)
    if kind == "cordon":
        step = Step(f"uncordon {listing(nodes)}", kubectl("uncordon", *nodes))
        return "node-cordoned", "a cordon", step
    if kind == "not-ready":
        return "node-not-ready", "the state NotReady", Step(f"make {listing(nodes)} Ready again")
    if terms:
        step = Step(f"{_AGAIN} with a node affinity that also allows {listing(nodes)}")
        return "node-affinity", f"its node affinity ({' or '.join(_terms(terms))})", step
    if kind == "selector":
        name, words = f"its nodeSelector {key}={value}", f"{_AGAIN} without the nodeSelector {key}"
        values = {node: cluster.nodes.items[node].metadata.labels.get(key) for node in used}
        # A label that has another value tells a fact about the node, and is not to be overwritten.
        if any(values[node] is not None for node in nodes):
            shared = len(set(values.values())) == 1
            words += f", or with the value {values[nodes[0]]}" * shared
            return "node-selector", name, Step(words)
        label = kubectl("label", "node", *nodes, f"{key}={value}")
        return (
            "node-selector",
            name,
            Step(f"{words}, or label the nodes if that is true of them", label),
        )
    name = f"the taint {key}{'=' * bool(value)}{value}:{effect}"
    if key.startswith("node.kubernetes.io/"):
        return (
            "node-taint",
            name,
            Step(f"repair {listing(nodes)}, and Kubernetes removes the taint"),
        )
    toleration = compact({"key": key, "operator": "Exists", "effect": effect})
    remove = kubectl("taint", "node", *nodes, f"{key}:{effect}-")
    words = f"{_AGAIN} with the toleration {toleration}, or remove the taint"
    return "node-taint", name, Step(words, remove)


def _terms(terms: NodeTerms) -> Iterator[str]:
    for term in terms.node_selector_terms:
        rules = (*term.match_expressions, *term.match_fields)
        yield " and ".join(f"{r.key} {r.operator} {listing(r.values, ',')}".strip() for r in rules)


def _await_release(cluster: Cluster, nodes: list[str]) -> Step:
    if cluster.superpods.failure:
        return Step("repair the fault that `kubectl describe node` shows, and wait for the release")
    entries = [entry for name, entry in quarantine(cluster).items() if name in nodes]
    if left := [entry.node for entry in entries if entry.state == LEFT_BEHIND]:
        return Step(f"remove the taint that is left behind on {listing(left)}")
    if faults := [entry.message for entry in entries if not entry.release_at]:
        return Step(
            f"make it smaller, or repair this: {listing(list(dict.fromkeys(faults)), '; ')}"
        )
    last = max(entry.release_at for entry in entries if entry.release_at)
    return Step(f"wait for the release at {timestamp(last)}")
