"""Defines the agent's settings. Durations are in seconds."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    node_name: str
    ubse_timeout: float = 5.0
    interval: float = 30.0
    topology_interval: float = 60.0
    recheck_delay: float = 15.0
    heartbeat: float = 300.0
    memory_threshold: float = 1.0
    """Used memory has to change by this percentage of the node's total to cause a write."""
    watch_timeout: float = 300.0
