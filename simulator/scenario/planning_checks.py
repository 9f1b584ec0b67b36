"""Finds the mistakes in a scenario's fault rates and streams, and what a command cannot play."""

import re

from simulator.scenario.errors import ScenarioError, quoted
from simulator.scenario.model import Scenario
from simulator.scenario.planning import FaultRate, JobStream, Range, mean
from simulator.scenario.steps import DEFAULT_ACTION, STEPS

MOST_PLANNED_NODES = 1024
MOST_RATES = 20
MOST_FAULTS = 5000
MOST_ARRIVALS = 5000
MOST_LOAD = 3
_LONGEST_STREAM_NAME = 57
_PLANNED_STEPS = (
    *(DEFAULT_ACTION, "cut-link", "restore-link", "isolate", "lose-node", "restore-node"),
    *("reboot", "rolling-reboot", "fail-urma", "repair-urma", "fail-npu", "repair-npu"),
    *("cordon", "taint", "untaint", "exempt"),
)
_TRAINING = "training: {speedAcrossSuperPods: 80%, speedOnBrokenFabric: 50%}"


def check_for_timeline(scenario: Scenario) -> None:
    """Refuse what the commands that play only the timeline would leave out."""
    for record in (*scenario.fault_rates, *scenario.job_streams):
        raise ScenarioError("only `superpod-sim plan` plays faultRates and jobStreams", record)


def check_for_plan(scenario: Scenario) -> None:
    if not (scenario.jobs or scenario.job_streams):
        cause = "there are no jobs or jobStreams; `superpod-sim generate --plan` writes some"
        raise ScenarioError(cause, scenario)
    if scenario.training is None:
        cause = f"plan needs the speeds of your Jobs; add a line such as `{_TRAINING}`"
        raise ScenarioError(cause, scenario)
    _check_size(scenario)
    if scenario.crds != Scenario.crds:
        raise ScenarioError("plan needs every CRD; leave out crds", scenario.crds)
    if not scenario.elastic.ascend_plugin:
        raise ScenarioError("plan models only a scheduler with Ascend's plugin", scenario.elastic)
    for job in (*scenario.jobs, *scenario.job_streams):
        if job.kind != "Job" or job.sp_block or job.manifest()["spec"]["tasks"][1:]:
            cause = "plan plays Volcano Jobs of workers alone; leave out kind, master and spBlock"
            raise ScenarioError(cause, job)
    for step in scenario.timeline:
        if type(step) not in (STEPS[action] for action in _PLANNED_STEPS):
            cause = f"plan cannot play this step; it plays {', '.join(_PLANNED_STEPS)}"
            raise ScenarioError(cause, step)


def check_rates_and_streams(scenario: Scenario) -> None:
    if not (records := (*scenario.fault_rates, *scenario.job_streams)):
        return
    if scenario.duration is None:
        raise ScenarioError("this needs a duration, such as `duration: 168h`", records[0])
    _check_size(scenario)
    if scenario.fault_rates[MOST_RATES:]:
        cause = f"this brings the faultRates past the limit of {MOST_RATES}"
        raise ScenarioError(cause, scenario.fault_rates[MOST_RATES])
    faults = arrivals = load = 0.0
    for rate in scenario.fault_rates:
        faults += _parts(scenario, rate) * scenario.duration / (rate.mtbf + mean(rate.repair))
        if faults > MOST_FAULTS:
            cause = f"this brings the faults to about {faults:.0f}; the limit is {MOST_FAULTS}"
            raise ScenarioError(f"{cause}, and mtbf is that of one part", rate)
    npus = sum(spec.npus * len(nodes) for _, spec, nodes in scenario.domains())
    for stream in scenario.job_streams:
        _check_stream(scenario, stream)
        arrivals += scenario.duration / stream.every
        load += stream.replicas * stream.npus * mean(stream.run_time) / stream.every / npus
        if arrivals > MOST_ARRIVALS:
            cause = f"this brings the Jobs to about {arrivals:.0f}; the limit is {MOST_ARRIVALS}"
            raise ScenarioError(cause, stream)
        if load > MOST_LOAD:
            cause = f"this brings the load to {load:.0%} of the NPUs; the limit is {MOST_LOAD:.0%}"
            raise ScenarioError(cause, stream)


def _check_size(scenario: Scenario) -> None:
    if scenario.duration is not None and scenario.duration < 1:
        raise ScenarioError("plan needs a duration of at least 1s", scenario)
    if (nodes := scenario.most_nodes) > MOST_PLANNED_NODES:
        cause = f"there are {nodes} nodes; the limit for plan is {MOST_PLANNED_NODES}"
        raise ScenarioError(cause, scenario.super_pods[-1])
    if not any(spec.npus and nodes for _, spec, nodes in scenario.domains()):
        raise ScenarioError("no node has NPUs; set npus on a SuperPod", scenario.super_pods[0])


def _check_range(time: float | Range) -> None:
    if isinstance(time, Range) and time.from_ > time.to:
        raise ScenarioError("`from` is longer than `to`", time)


def _parts(scenario: Scenario, rate: FaultRate) -> int:
    _check_range(rate.repair)
    if rate.level and not rate.part.startswith("npu"):
        raise ScenarioError("only the parts npu and npu-port have a level", rate)
    if not (count := sum(1 for _ in rate.parts(scenario))):
        raise ScenarioError(f"the cluster has no part of the kind {rate.part!r}", rate)
    return count


def _check_stream(scenario: Scenario, stream: JobStream) -> None:
    _check_range(stream.run_time)
    if len(stream.name) > _LONGEST_STREAM_NAME:
        raise ScenarioError(f"a stream's name has up to {_LONGEST_STREAM_NAME} characters", stream)
    for job in scenario.jobs:
        if re.fullmatch(f"{re.escape(stream.name)}-[0-9]+", job.name):
            raise ScenarioError(f"one of its Jobs would be named {quoted(job.name)} too", stream)
    rooms = [spec.npus // stream.npus * len(nodes) for _, spec, nodes in scenario.domains()]
    if stream.replicas > sum(rooms):
        cause = f"the cluster has room for {sum(rooms)} of its {stream.replicas} replicas"
        raise ScenarioError(cause, stream)
    confined = stream.tier in ("1", "superpod") if stream.tier else stream.one_super_pod
    if confined and stream.replicas > max(rooms):
        raise ScenarioError(
            f"no SuperPod has room for its {stream.replicas} replicas; set `oneSuperPod: false`,"
            " and perhaps a partitionSize",
            stream,
        )
