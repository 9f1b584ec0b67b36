"""How fresh a daemon's caches are, as metrics."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from superpod.kube.informer import Informer
from superpod.runtime.environment import monotonic


@dataclass(eq=False)
class CacheMetrics:
    """A prometheus-client collector, for informers of different kinds."""

    prefix: str
    informers: Callable[[], Iterable[Informer[Any]]]
    """Returns the informers to report, which may differ from one scrape to the next."""

    def collect(self) -> Iterator[Metric]:
        age = GaugeMetricFamily(
            f"{self.prefix}_cache_age_seconds",
            "Time since the API server last confirmed or changed this cache.",
            labels=["kind"],
        )
        errors = CounterMetricFamily(
            f"{self.prefix}_watch_errors", "Lists and watches that failed.", labels=["kind"]
        )
        for informer in self.informers():
            kind = [informer.resource.kind]
            age.add_metric(kind, round(monotonic() - informer.heard_at, 3))
            errors.add_metric(kind, informer.failures)
        yield age
        yield errors
