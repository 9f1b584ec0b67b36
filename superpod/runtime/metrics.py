"""Creates the Prometheus registry for a daemon's own metrics."""

from prometheus_client import CollectorRegistry, ProcessCollector


def new_registry() -> CollectorRegistry:
    """Create a registry for one daemon alone, since a simulation runs many in one process."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry
