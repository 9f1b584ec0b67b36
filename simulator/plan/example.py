"""Writes a scenario to plan with, like the built-in one, for a cluster of any shape."""

from dataclasses import replace

from simulator.hardware.fabric import LARGEST_MESH
from simulator.scenario.checks import check
from simulator.scenario.loading import built_in_text, parse
from simulator.scenario.model import Scenario
from simulator.scenario.planning import mean

_LOAD = 0.8


def example(superpods: int, nodes: int, seed: int) -> Scenario:
    """Raise `ScenarioError` if it is beyond the format's limits."""
    week = parse(built_in_text("week"), "week")
    spec = replace(week.super_pods[0], count=superpods, nodes=nodes, clos=nodes > LARGEST_MESH)
    has_links = 1 < nodes <= LARGEST_MESH
    rates = tuple(rate for rate in week.fault_rates if has_links or rate.part != "link")
    largest, streams = max(stream.replicas for stream in week.job_streams), []
    for stream in week.job_streams:
        replicas = max(1, stream.replicas * nodes // largest) if stream.replicas > 1 else 1
        streams.append(replace(stream, replicas=replicas, min_replicas=max(1, replicas // 2)))
    busy_nodes = sum(s.replicas * mean(s.run_time) / s.every for s in streams)
    stretch = busy_nodes / (_LOAD * superpods * nodes)
    scenario = replace(
        week,
        name=f"week-{superpods}x{nodes}",
        description="The rates and speeds are examples, and not measurements. Put in your own.",
        seed=seed,
        super_pods=(spec,),
        fault_rates=rates,
        job_streams=tuple(
            replace(s, every=60.0 * max(1, round(s.every * stretch / 60))) for s in streams
        ),
    )
    check(scenario)
    return scenario
