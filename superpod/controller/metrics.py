"""The controller's own metrics."""

from prometheus_client import Counter

from superpod.runtime.metrics import new_registry


class ControllerMetrics:
    def __init__(self) -> None:
        self.registry = new_registry()
        self.reconciles = Counter(
            "superpod_controller_reconciles",
            "Times that a SuperPod and its HyperNode were compared with what they should be.",
            registry=self.registry,
        )
        self.writes = Counter(
            "superpod_controller_writes",
            "Write requests, by result: ok, conflict or error.",
            ["kind", "verb", "result"],
            registry=self.registry,
        )
