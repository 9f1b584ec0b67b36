"""Loading rank tables of up to 65,536 ranks, and asking them for links."""

import json
import re
import subprocess
import sys
import time
import timeit
from pathlib import Path

from superpod.rankgraph import load
from testing.rank_tables import meshes, table_v1

SMALL, LARGE = 8192, 65_536
FORMATS = {"1.2": lambda ranks: [table_v1([[8] * 32] * (ranks // 256))], "2.0": meshes}


def peak():
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def probe(paths):
    """CPU seconds and further megabytes of one load, and the microseconds of a query."""
    before, started = peak(), time.process_time()
    graph = load(*paths)
    took, grown = time.process_time() - started, peak() - before
    query = graph.layers()[-1], 0, len(graph.ranks) - 1
    assert graph.links(*query)
    timer = timeit.Timer(lambda: graph.links(*query), timer=time.process_time)
    return took, grown, min(timer.repeat(7, 2000)) / 2000 * 1e6


def probed(folder, documents):
    """The best of three, each in a process of its own."""
    paths = [folder / f"{number}.json" for number in range(len(documents))]
    for path, document in zip(paths, documents, strict=True):
        path.write_text(json.dumps(document))
    command = [sys.executable, "-m", "benchmarks.rankgraph", *paths]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(3)]
    return paths[0].stat().st_size / 1e6, *map(min, zip(*runs, strict=True))


def measure(figures, folder, _nodes):
    for version, files in FORMATS.items():
        figures.heading(f"A rank table {version} of {LARGE} ranks, beside one of {SMALL}")
        small, large = (probed(folder, files(ranks)) for ranks in (SMALL, LARGE))
        units = {"file": "MB", "load: CPU": "s", "load: memory": "MB", "link query": "us"}
        for (name, unit), value in zip(units.items(), large, strict=True):
            figures.note(name, value, unit)
        _, cpu, memory, query = (big / little for big, little in zip(large, small, strict=True))
        # Quadratic growth would give 64.
        figures.check("8 times the ranks: times the CPU", cpu, "<=", 12)
        figures.check("8 times the ranks: times the memory", memory, "<=", 10)
        figures.check("8 times the ranks: times the link query", query, "<=", 1.5)


if __name__ == "__main__":
    print(json.dumps(probe(sys.argv[1:])))
