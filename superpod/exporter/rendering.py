"""Renders gauges as text. Those that have not changed since the last scrape reuse their text."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

Series = Mapping[tuple[str, ...], float]
"""This maps the label values of each series to its value, so no series can appear twice."""


@dataclass(frozen=True)
class Gauge:
    """Holds one gauge and its series, and serves as a collector for prometheus-client."""

    name: str
    description: str
    labels: tuple[str, ...]
    series: Series
    common: Mapping[str, str] = field(default_factory=dict)
    """All of the gauge's series share these labels."""

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(self.name, self.description, labels=[*self.common, *self.labels])
        for values, value in self.series.items():
            family.add_metric([*self.common.values(), *values], value)
        yield family


class Renderer:
    def __init__(self) -> None:
        self._last: dict[str, tuple[Gauge, bytes]] = {}

    def render(self, gauges: Iterable[Gauge]) -> bytes:
        last, self._last = self._last, {}
        for gauge in gauges:
            before, text = last.pop(gauge.name, (None, b""))
            self._last[gauge.name] = gauge, text if gauge == before else generate_latest(gauge)
        return b"".join(text for _, text in self._last.values())
