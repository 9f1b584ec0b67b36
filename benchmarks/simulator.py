"""The simulator's speed, with every agent and exporter and all the invariants."""

import statistics
import subprocess
import sys
import time

from benchmarks.usage import RUNS, usage_of
from simulator.fuzz.campaign import explore, run_quietly
from simulator.scenario.loading import load

SIMULATOR = [sys.executable, "-m", "simulator"]
SCHEDULES = 100
LARGE_SECONDS = 135


def generated(folder, nodes, seed):
    shape = [f"--superpods={nodes // 8}", "--nodes=8", "--faults=5", f"--seed={seed}"]
    path = folder / "scenario.yaml"
    path.write_bytes(subprocess.check_output([*SIMULATOR, "generate", *shape]))
    return str(path)


def speed(scenario):
    started = time.monotonic()
    result = run_quietly(scenario)
    assert result.passed
    return result.simulated / (time.monotonic() - started)


def measure(figures, folder, nodes):
    figures.heading("The simulator")
    speeds = [speed(load(generated(folder, 64, seed))) for seed in range(1, RUNS + 1)]
    figures.check("64 nodes: times real time", statistics.median(speeds), ">=", 1000)
    started = time.process_time()
    assert explore(range(SCHEDULES)).failed is None
    figures.note("CPU of a campaign's schedule", (time.process_time() - started) / SCHEDULES, "s")
    used = usage_of([*SIMULATOR, "run", generated(folder, nodes, 1)])
    figures.check(
        f"{nodes} nodes: converged, and every invariant held", not used.status, "==", True
    )
    figures.check(f"{nodes} nodes: CPU", used.cpu, "<=", LARGE_SECONDS, "s")
    figures.check(f"{nodes} nodes: peak memory", used.megabytes, "<", 600, "MB")
