"""The controller's own metrics."""

from prometheus_client import CollectorRegistry, Counter


class ControllerMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.reconciles = Counter(
            "superpod_controller_reconciles",
            "Times that a SuperPod and its HyperNode were compared with what they should be.",
            registry=registry,
        )
        self.errors = Counter(
            "superpod_controller_reconcile_errors",
            "Times that an object could not be put right, and was left for a later attempt.",
            registry=registry,
        )
        self.writes = Counter(
            "superpod_controller_writes",
            "Write requests, by result: ok, conflict or error.",
            ["kind", "verb", "result"],
            registry=registry,
        )
