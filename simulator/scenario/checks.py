"""Finds the mistakes of a scenario as a whole, by a dry run of its timeline on bare hardware."""

import re

from simulator.scenario.errors import ScenarioError, quoted, suggestion
from simulator.scenario.event_queue import EventQueue
from simulator.scenario.expectation import Expectation
from simulator.scenario.job_spec import JobSpec
from simulator.scenario.model import MOST_JOBS, MOST_STEPS, Scenario
from simulator.scenario.planning_checks import check_rates_and_streams
from simulator.scenario.setup import MOST_NODES, SuperPodSpec
from simulator.scenario.steps.fabric import AddNode
from simulator.scenario.steps.operator import SetLabel
from simulator.scenario.steps.quarantine import SubmitGang
from simulator.scenario.steps.tiers import SetTiers
from simulator.scenario.target import Target
from simulator.scenario.values import LONGEST_TIME, show_duration


def check(scenario: Scenario) -> None:
    """Raise `ScenarioError` for the first mistake."""
    _check_limits(scenario)
    _check_settings(scenario)
    _check_jobs(scenario)
    target = Target(scenario)
    target.build()
    check_rates_and_streams(scenario)
    added = {step.node for step in scenario.timeline if isinstance(step, AddNode)}
    nodes = dict.fromkeys([*target.fabric.servers, *sorted(added)])
    gangs = [step.name for step in scenario.timeline if isinstance(step, SubmitGang)]
    flags = [step.tier_labels for step in scenario.timeline if isinstance(step, SetTiers)]
    tiers = [tier.name for flag in (scenario.controller.tier_labels, *flags) for tier in flag or ()]
    ids, queue = _possible_ids(scenario), EventQueue(target)
    for at, step in scenario.timed_steps():
        if scenario.duration is not None and at > scenario.duration:
            cause = f"this step comes after the duration of {show_duration(scenario.duration)}"
            raise ScenarioError(cause, step)
        if at + step.length(len(nodes)) > LONGEST_TIME:
            raise ScenarioError("this step ends after the limit of 168h", step)
        if step.expect:
            _check_expectation(step.expect, nodes, ids)
            _check_tier_names(step.expect, tiers)
            for name in step.expect.jobs or ():
                target.check_job(name, step.expect)
            for name in step.expect.gangs or ():
                if name not in gangs:
                    hint = suggestion(name, gangs) if gangs else "submit it with submit-gang"
                    raise ScenarioError(
                        f"there is no gang {quoted(name)}; {hint}", step.expect, name
                    )
        queue.add(at, step)
    queue.advance(scenario.end)


def _check_limits(scenario: Scenario) -> None:
    if not scenario.super_pods:
        raise ScenarioError("superPods is empty; list at least one", scenario)
    if len(scenario.timeline) > MOST_STEPS:
        cause = f"the timeline has {len(scenario.timeline)} steps; the limit is {MOST_STEPS}"
        raise ScenarioError(cause, scenario.timeline[MOST_STEPS])
    total = sum(isinstance(step, AddNode) for step in scenario.timeline)
    for spec in scenario.super_pods:
        total += spec.count * (spec.nodes if isinstance(spec.nodes, int) else len(spec.nodes))
        if total > MOST_NODES:
            raise ScenarioError(f"this brings the nodes past the limit of {MOST_NODES}", spec)
        if spec.count > 1:
            _check_count(spec)


def _check_count(spec: SuperPodSpec) -> None:
    if not (isinstance(spec.nodes, int) and spec.nodes):
        raise ScenarioError("with count, give nodes as a number above 0", spec)
    if max(spec.super_pod_id or 0, spec.mind_cluster_id or 0) + spec.count - 1 > 65535:
        raise ScenarioError("count brings the ids past the limit of 65535", spec)
    if len(f"{spec.name}-{spec.count - 1}") > 63:
        raise ScenarioError("with its number, the name is longer than 63 characters", spec)


def _check_settings(scenario: Scenario) -> None:
    controller, agent = scenario.controller, scenario.agent
    if controller.replicas > 1 and not controller.leader_elect:
        raise ScenarioError("several replicas need leaderElect", controller)
    # A heartbeat waits for the next sample, and the controller for its debounce.
    least = agent.heartbeat + 2 * agent.interval + controller.debounce + 2
    if controller.stale_after < least:
        raise ScenarioError(
            f"healthy reports would go stale: raise staleAfter to {show_duration(least)}, or"
            " shorten the agent's heartbeat and interval",
            agent if controller is Scenario.controller else controller,
        )


def _check_jobs(scenario: Scenario) -> None:
    if scenario.elastic.replicas > 1 and not scenario.elastic.leader_elect:
        raise ScenarioError("several replicas need leaderElect", scenario.elastic)
    for listed in (scenario.jobs, scenario.job_streams):
        if listed[MOST_JOBS:]:
            raise ScenarioError(
                f"this brings the jobs past the limit of {MOST_JOBS}", listed[MOST_JOBS]
            )
    most = max(spec.npus for spec in scenario.super_pods)
    jobs = (*scenario.jobs, *scenario.job_streams)
    for index, job in enumerate(jobs):
        if job.name in (other.name for other in jobs[:index]):
            raise ScenarioError(f"there is already a job named {quoted(job.name)}", job)
        if job.min_replicas > job.replicas:
            raise ScenarioError(f"minReplicas is more than its {job.replicas} replicas", job)
        if job.replicas % (job.partition_size or 1):
            raise ScenarioError(f"partitionSize does not divide its {job.replicas} replicas", job)
        if cause := _wrong_shape(job):
            raise ScenarioError(cause, job)
        if job.npus > most:
            raise ScenarioError(f"no node has {job.npus} NPUs; set npus on a SuperPod", job)


def _wrong_shape(job: JobSpec) -> str | None:
    is_ascend_job, trains = job.kind == "AscendJob", job.actual_master == "with-npus"
    block, rack = job.sp_block or 0, job.ra_block or 0
    mistakes = {
        "framework needs kind: AscendJob": job.framework and not is_ascend_job,
        "an AscendJob has no partitions; use spBlock": is_ascend_job and job.partition_size,
        "an AscendJob can give its tier only as a number from 1": is_ascend_job
        and not re.fullmatch("[1-9][0-9]{0,8}", job.tier or "1"),
        "with a master that has NPUs, give at least 2 replicas": trains and job.replicas < 2,
        "a master with NPUs cannot share partitions": trains and job.partition_size,
        "give either spBlock or partitionSize": block and job.partition_size,
        f"spBlock must be a multiple of {job.npus} that divides {job.replicas * job.npus}": block
        and (block % job.npus or job.replicas * job.npus % block),
        "raBlock needs spBlock, and pods of 8 NPUs": rack and not (block and job.npus == 8),
        "raBlock must be 8, 16, 32 or 64, and divide spBlock": rack
        and (rack not in (8, 16, 32, 64) or block % rack),
    }
    return next((cause for cause, made in mistakes.items() if made), None)


def _possible_ids(scenario: Scenario) -> list[str]:
    ids: list[str | None] = []
    for name, spec, nodes in scenario.domains():
        ids += [name, str(spec.super_pod_id or 0), *(node.label for node in nodes)]
        ids += [] if spec.mind_cluster_id is None else [str(spec.mind_cluster_id)]
        ids += [f"ub-{node.host_name or node.name}" for node in nodes]
    ids += [step.value for step in scenario.timeline if isinstance(step, SetLabel)]
    ids += [step.label for step in scenario.timeline if isinstance(step, AddNode)]
    return list(filter(None, dict.fromkeys([*ids, "0"])))


def _check_tier_names(expect: Expectation, tiers: list[str]) -> None:
    for name in (name for values in (expect.parents or {}).values() for name in values):
        if name not in tiers:
            hint = suggestion(name, tiers) if tiers else "list it in the controller's tierLabels"
            raise ScenarioError(f"there is no tier {quoted(name)}; {hint}", expect, name)


def _check_expectation(expect: Expectation, nodes: dict[str, None], ids: list[str]) -> None:
    """Refuse unknown ids and nodes, so that a typo cannot give an expectation that always holds."""
    for by_id in (
        expect.super_pods,
        expect.hyper_nodes,
        expect.parents,
        expect.conditions,
        expect.faults,
    ):
        for key in by_id or ():
            if key not in ids:
                plain = key.removeprefix("superpod-").removeprefix("hn-t1-")
                cause = f"no node ever has the id {quoted(key)}; {suggestion(plain, ids)}"
                raise ScenarioError(cause, expect)
    named = [metric.node for metric in expect.metrics] + list(expect.quarantine or ())
    groups = (expect.super_pods, expect.hyper_nodes, expect.gangs)
    for members in (*(m for group in groups for m in (group or {}).values()), expect.tainted or ()):
        named += () if isinstance(members, int) else members
    for name in named:
        if name not in nodes:
            cause = f"there is no node {quoted(name)}; {suggestion(name, nodes)}"
            raise ScenarioError(cause, expect, name)
    conditions = any((expect.conditions or {}).values()) or expect.faults or expect.parents
    quarantine = expect.quarantine or expect.tainted is not None
    if not (any(groups) or conditions or quarantine or expect.metrics or expect.jobs):
        cause = (
            "this expects nothing; add superPods, hyperNodes, parents, conditions, faults, metrics,"
            " jobs, gangs, tainted or quarantine"
        )
        raise ScenarioError(cause, expect)
