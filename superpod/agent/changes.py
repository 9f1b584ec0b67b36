"""Decides whether a sample differs enough from the stored report to be written."""

from superpod.agent.settings import AgentSettings
from superpod.api.matrixmetric import NumaMemory, Report


def why_write(stored: Report, sample: Report, settings: AgentSettings) -> str | None:
    """Give the reason for writing this sample, or None if there is none."""
    if stored.topology_facts != sample.topology_facts:
        return "topology"
    if stored.health_facts != sample.health_facts:
        return "health"
    if _memory_moved(stored.memory, sample.memory, settings.memory_threshold):
        return "memory"
    if stored.read_at and sample.read_at:
        # The age counts in either direction, since a clock can be set back.
        age = abs((sample.read_at - stored.read_at).total_seconds())
        if age >= settings.heartbeat:
            return "heartbeat"
    return None


def _memory_moved(old: NumaMemory | None, new: NumaMemory | None, percent: float) -> bool:
    if old is None or new is None:
        return old is not new
    if old.numa_nodes == new.numa_nodes:
        return False
    if old.used is None or new.used is None:
        return (old.total, old.used) != (new.total, new.used)
    moved = abs(new.used - old.used)
    return old.total != new.total or (moved > 0 and moved * 100 >= percent * new.total)
