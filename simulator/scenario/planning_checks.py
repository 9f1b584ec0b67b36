"""Finds the mistakes in a scenario's fault rates and streams, and what a command cannot play."""

import re

from simulator.scenario.errors import ScenarioError, quoted
from simulator.scenario.job_spec import JobSpec
from simulator.scenario.model import Scenario
from simulator.scenario.planning import FaultRate, JobStream, Range, mean
from simulator.scenario.steps import DEFAULT_ACTION, STEPS

MOST_PLANNED_NODES = 1024
MOST_RATES = 20
MOST_FAULTS = 5000
MOST_ARRIVALS = 5000
MOST_LOAD = 3
_LONGEST_STREAM_NAME = 57
_TIER_1 = ("1", "superpod")
_PLANNED_STEPS = (
    *(DEFAULT_ACTION, "cut-link", "restore-link", "isolate", "lose-node", "restore-node"),
    *("reboot", "rolling-reboot", "fail-urma", "repair-urma", "fail-npu", "repair-npu"),
    *("cordon", "drain", "taint", "untaint", "exempt"),
)
_TRAINING = "training: {speedAcrossSuperPods: 80%, speedOnBrokenFabric: 50%}"


def check_for_timeline(scenario: Scenario) -> None:
    """Refuse what the commands that play only the timeline would leave out."""
    for record in (*scenario.fault_rates, *scenario.job_streams):
        raise ScenarioError("only `superpod-sim plan` plays faultRates and jobStreams", record)


def check_for_plan(scenario: Scenario) -> None:
    if not scenario.has_jobs:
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
        _check_shape(job)
        _check_tiers(scenario, job)
        _check_room(scenario, job)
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
    _check_room(scenario, stream)


def _check_shape(job: JobSpec) -> None:
    if job.kind != "Job":
        cause = "plan plays no AscendJob; leave out kind and framework to play a like Volcano Job"
        raise ScenarioError(cause, job)
    if job.master == "without-npus":
        raise ScenarioError("plan plays no pod without NPUs; leave out master", job)
    if job.sp_block:
        instead = f"partitionSize: {job.sp_block // job.npus}"
        raise ScenarioError(f"plan plays no spBlock; `{instead}` asks for the same places", job)


def _check_tiers(scenario: Scenario, job: JobSpec) -> None:
    """The scheduler would ignore such a constraint, and the policies would seem to be alike."""
    names = ["superpod", *(tier.name for tier in scenario.controller.tier_labels or ())]
    known = [*map(str, range(1, len(names) + 1)), *names]
    for tier in (job.tier, job.partition_size and job.partition_tier):
        if tier and tier not in known:
            cause = f"there is no tier {quoted(tier)}; list it in the controller's tierLabels"
            raise ScenarioError(cause, job)


def _check_room(scenario: Scenario, job: JobSpec) -> None:
    """Refuse a Job that could not start even in an empty and healthy cluster."""
    rooms = [spec.npus // job.npus * len(nodes) for _, spec, nodes in scenario.domains()]
    if job.replicas > sum(rooms):
        cause = f"the cluster has room for {sum(rooms)} of its {job.replicas} replicas"
        raise ScenarioError(cause, job)
    if job.hard_tier in _TIER_1 and job.replicas > max(rooms):
        raise ScenarioError(
            f"no SuperPod has room for its {job.replicas} replicas; set `oneSuperPod: false`,"
            " and perhaps a partitionSize",
            job,
        )
    if (size := job.partition_size) and job.partition_tier in _TIER_1:
        fitting, wanted = sum(room // size for room in rooms), job.replicas // size
        if fitting < wanted:
            cause = f"the SuperPods have room for {fitting} of its {wanted} partitions"
            raise ScenarioError(cause, job)
