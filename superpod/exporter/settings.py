"""The exporter's settings. Durations are seconds."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ExporterSettings:
    node_name: str
    ubse_timeout: float = 1.5
    """Three of these and one read of the SuperPod fit well into Prometheus's default of 10 s."""
    watch_timeout: float = 300.0
