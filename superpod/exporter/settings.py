"""Defines the exporter's settings. Durations are in seconds."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ExporterSettings:
    node_name: str
    ubse_timeout: float = 1.5
    """A scrape waits for six of these at most, which fits Prometheus's default of 10 s."""
    numa_interval: float = 120.0
    watch_timeout: float = 300.0
