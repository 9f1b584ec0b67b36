"""The simulator's speed, with every agent and exporter and all the invariants."""

import statistics
import subprocess
import sys
import time

from simulator import virtual_time
from simulator.run.simulation import play
from simulator.scenario.loading import load


def played(folder, nodes, seed):
    """Whether it passed, its simulated seconds and its real ones."""
    shape = [f"--superpods={nodes // 8}", "--nodes=8", "--faults=5", f"--seed={seed}"]
    path = folder / "scenario.yaml"
    path.write_bytes(
        subprocess.check_output([sys.executable, "-m", "simulator", "generate", *shape])
    )
    scenario, started = load(str(path)), time.monotonic()
    result = virtual_time.run(play(scenario))
    return result.passed, result.simulated, time.monotonic() - started


def measure(figures, folder, nodes):
    figures.heading("The simulator")
    runs = [played(folder, 64, seed) for seed in range(1, 6)]
    assert all(passed for passed, _, _ in runs)
    speed = statistics.median(simulated / real for _, simulated, real in runs)
    figures.check("64 nodes: times real time", speed, ">=", 300)
    passed, simulated, real = played(folder, nodes, 1)
    figures.check(f"{nodes} nodes: converged, and every invariant held", passed, "==", True)
    figures.note(f"{nodes} nodes: simulated", simulated, "s")
    figures.note(f"{nodes} nodes: took", real, "s")
