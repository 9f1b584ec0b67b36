"""Generates the clusters and steps that test how elastic training reads MindCluster's reports."""

from dataclasses import replace
from random import Random
from typing import Any

from simulator.fuzz.generators import DelayedSteps, Generators, StepGenerator
from simulator.fuzz.job_generators import (
    JOB_GENERATORS,
    seldom_forever,
    with_jobs,
    with_shaped_jobs,
)
from simulator.scenario.model import Scenario
from simulator.scenario.steps.mindcluster import Clusterd, ReportHealth
from simulator.scenario.steps.training import FailNpu

_STRATEGIES: tuple[Any, ...] = (None, "ignore", "graceExit", "forceExit", "hotSwitch")
_REPORTS = (
    *(("npu", level) for level in ("SubHealthy", "PreSeparate")),
    *(("switch", level) for level in ("SubHealthy", "PreSeparate", "Separate")),
    *(("node", level) for level in ("PreSeparate", "Separate")),
    ("annotation", "Separate"),
)


def with_sensitive_jobs(scenario: Scenario, random: Random) -> Scenario:
    """Give the scenario Jobs that may mind sub-health, and whose pods may share nodes."""
    if random.random() < 0.25:
        scenario = with_shaped_jobs(scenario, random)
    else:
        scenario = with_jobs(scenario, random)
        plugin = random.random() < 0.5
        # Only plain Volcano can give a failed NPU to a pod that takes part of a node.
        share = 0.3 if plugin else 0.8
        halved = (
            replace(job, replicas=job.replicas * 2, npus=4) if random.random() < share else job
            for job in scenario.jobs
        )
        elastic = replace(scenario.elastic, ascend_plugin=plugin)
        scenario = replace(scenario, jobs=tuple(halved), elastic=elastic)
    jobs = (replace(job, sub_healthy_strategy=random.choice(_STRATEGIES)) for job in scenario.jobs)
    return replace(scenario, jobs=tuple(jobs))


def _report_of(generator: StepGenerator, part: Any, level: Any) -> ReportHealth:
    lasts = generator.pick(None, seldom_forever(generator, generator.pick(20.0, 200.0, 400.0)))
    npu = generator.pick(0, 5) if part == "npu" else 0
    return ReportHealth(node=generator.node(), part=part, level=level, npu=npu, for_=lasts)


def _report(generator: StepGenerator) -> DelayedSteps:
    """A fault may follow, because a pre-separation shows only at the next resize."""
    step = _report_of(generator, *generator.any_of(_REPORTS))
    fault = FailNpu(node=generator.node(), for_=200.0)
    return [(0.0, step), *generator.pick([], [(generator.pick(1.0, 30.0), fault)])]


def _report_to_clusterd(generator: StepGenerator) -> DelayedSteps:
    return [(0.0, Clusterd()), (1.0, _report_of(generator, "npu", "Separate"))]


def _end_clusterd(generator: StepGenerator) -> DelayedSteps:
    down = Clusterd(state="down", for_=generator.pick(5.0, 100.0))
    end = generator.pick(down, Clusterd(state="uninstalled"))
    return [(0.0, Clusterd()), (generator.pick(1.0, 40.0), end)]


def _lose_network(generator: StepGenerator) -> DelayedSteps:
    return [
        (0.0, FailNpu(node=generator.node(), fault="network", for_=generator.pick(None, 400.0)))
    ]


HEALTH_GENERATORS: Generators = JOB_GENERATORS | {
    _report: 16,
    _report_to_clusterd: 6,
    _end_clusterd: 4,
    _lose_network: 8,
}
