"""A scrape of the real exporter process, beside prometheus-client rendering the same series."""

import time
import urllib.request
from types import SimpleNamespace

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.control_plane import real_site
from benchmarks.usage import cpu, megabytes

BORROWS, SCRAPES = 2000, 60


def measure(figures, folder, _nodes):
    figures.heading(f"A scrape with {BORROWS} borrows")
    with real_site(folder) as site:
        names = [f"node{number}" for number in range(8)]
        site.add_domain(0, " ".join(names), label="0")
        for number in range(BORROWS):
            site.hardware.fabric.borrow(names[0], names[1 + number % 7], f"job-{number}", 1 << 27)
        exporter = site.start("exporter", node=names[0]).wait_until_ready()
        page = exporter.get("/metrics")[1]
        families = [f for f in text_string_to_metric_families(page) if f.samples]
        assert sum(len(family.samples) for family in families) > BORROWS
        url = f"http://{exporter.logs('listening on (.+)')[1]}/metrics"
        request = urllib.request.Request(url, headers={"Accept-Encoding": "gzip"})
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def collect():
            for family in families:
                labels = list(family.samples[0].labels)
                gauge = GaugeMetricFamily(family.name, family.documentation, labels=labels)
                for sample in family.samples:
                    gauge.add_metric(list(sample.labels.values()), sample.value)
                yield gauge

        before, alone = cpu(exporter), 0.0
        for _ in range(SCRAPES):
            site.hardware.fabric.servers[names[0]].borrows["job-0"].size += 1 << 20
            opener.open(request).read()
            started = time.thread_time()
            generate_latest(SimpleNamespace(collect=collect))
            alone += time.thread_time() - started
        ours = cpu(exporter) - before
        figures.note(
            "exporter: CPU, with the UBS Engine calls and gzip", ours / SCRAPES * 1e3, "ms"
        )
        figures.note("prometheus-client alone: CPU", alone / SCRAPES * 1e3, "ms")
        figures.check("ratio", ours / alone, "<=", 2)
        figures.check("exporter: peak memory", megabytes(exporter), "<=", 60, "MB")
