"""The CPU time that `plan` takes for the built-in week of 64 nodes, under each policy."""

import statistics
import time
from dataclasses import replace

from simulator.plan.play import play
from simulator.plan.policies import POLICIES
from simulator.scenario.loading import load
from simulator.scenario.planning_checks import check_for_plan


def cpu_seconds(scenario, policy):
    started = time.process_time()
    play(scenario, policy)
    return time.process_time() - started


def measure(figures, folder, nodes):
    figures.heading("plan")
    week, total = load("week", check_for_plan), 0
    for name, policy in POLICIES.items():
        times = [cpu_seconds(replace(week, seed=seed), policy) for seed in range(5)]
        figures.check(f"a week of 64 nodes, {name}: CPU", statistics.median(times), "<=", 300, "s")
        total += sum(times)
    figures.note("five seeds under all four policies: CPU", total, "s")
