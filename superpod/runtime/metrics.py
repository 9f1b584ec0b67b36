"""What all daemons' own metrics share."""

from prometheus_client import CollectorRegistry, ProcessCollector


def new_registry() -> CollectorRegistry:
    """A registry of its own for each daemon, since a simulation runs many in one process."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry
