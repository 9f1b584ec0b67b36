"""Memory, tasks and descriptors of real processes over ten minutes of real writes."""

import itertools
import re
import signal
import sys
import time
from pathlib import Path
from random import Random

from benchmarks import fleet
from benchmarks.control_plane import real_site, start_controller, written
from benchmarks.usage import descriptors, megabytes
from simulator.hardware.fabric import GI
from superpod.api.resources import MATRIXMETRICS, NODES
from testing.processes import wait_for

SECONDS, WARM_SECONDS, SAMPLE_EVERY, COUNT = 600, 120, 10, 500


def changes(random, second):
    """In one second: ten reports, a label that is new, a label put right, and a Node replaced."""
    for index in random.sample(range(8, COUNT), 10):
        spec = fleet.report(index, 8, COUNT, free=random.randrange(200) * GI)["spec"]
        yield "PATCH", MATRIXMETRICS.path(fleet.name_of(index)), {"spec": spec}
    moved, returned, replaced = (8 + (second - lag) % (COUNT - 8) for lag in (0, 20, 200))
    yield fleet.labelling(moved, f"new-{second}")
    yield fleet.labelling(returned, str(returned // 8))
    yield "DELETE", NODES.path(fleet.name_of(replaced)), None
    yield "POST", NODES.path(), fleet.node(replaced, 8)


def sample(daemon):
    seen = daemon.log.count(" tasks\n")
    daemon.popen.send_signal(signal.SIGUSR1)
    counts = wait_for(lambda: re.findall(r"(\d+) tasks\n", daemon.log)[seen:])
    return megabytes(daemon, "VmRSS"), int(counts[-1]), descriptors(daemon)


def measure(figures, folder, _nodes):
    random, names = Random(0), list(map(fleet.name_of, range(8)))
    with real_site(folder) as site:
        creations = (fleet.creation(index, 8, COUNT) for index in range(COUNT))
        fleet.send(site.cluster, itertools.chain.from_iterable(creations))
        site.hardware.add_domain(0, names)
        site.program = [sys.executable, "-P", Path(__file__).with_name("probed.py")]
        quick = ["--interval=1s", "--topology-interval=1s", "--watch-timeout=10s"]
        daemons = {
            "controller": start_controller(site, COUNT // 8, "--leader-elect", quick[-1]),
            "agent": site.start("agent", *quick, node=names[0]).wait_until_ready(),
            "exporter": site.start("exporter", quick[-1], node=names[0]).wait_until_ready(),
        }
        started, samples = time.monotonic(), {name: [] for name in daemons}
        for second in range(SECONDS):
            fleet.send(site.cluster, changes(random, second), parallel=1)
            site.hardware.fabric.set_used(names[0], random.randrange(200) * GI)
            site.hardware.switch(names[0], running=second % 30 > 2)
            daemons["exporter"].get("/metrics")
            time.sleep(max(0, started + second + 1 - time.monotonic()))
            if second >= WARM_SECONDS and second % SAMPLE_EVERY == 0:
                for name, daemon in daemons.items():
                    samples[name].append(sample(daemon))
        figures.heading(f"Ten minutes of churn at {COUNT} nodes")
        figures.note("the controller's writes", written(daemons["controller"]))
        for name in daemons:
            figures.flat([f"{name}: {x}" for x in ("MB", "tasks", "descriptors")], samples[name])
