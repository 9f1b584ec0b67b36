"""The exporter's settings. Durations are seconds."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ExporterSettings:
    node_name: str
    ubse_timeout: float = 2.0
    """Four calls, two at a time, and one read of the SuperPod fit into Prometheus's 10 s."""
    watch_timeout: float = 300.0
