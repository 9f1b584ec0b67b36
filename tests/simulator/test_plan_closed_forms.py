"""The figures of `plan` in cases whose answer can be worked out on paper."""

import math
from collections import Counter
from dataclasses import replace
from statistics import fmean

import pytest

from simulator.plan.draws import draw_arrivals, draw_faults
from simulator.plan.play import play
from simulator.plan.policies import POLICIES
from simulator.plan.spread import Difference, Spread
from simulator.plan.uses import apportion
from simulator.scenario.loading import parse
from simulator.scenario.planning_checks import check_for_plan

HOUR = 3600


def scenario_of(text, *, hours=10, racks="nodes: 4, npus: 8", broken=50, training=""):
    """By default a Job saves its work every 30m, and takes 5m to restart."""
    speeds = f"speedAcrossSuperPods: 80%, speedOnBrokenFabric: {broken}%"
    head = f"version: 1\nduration: {hours}h\nsuperPods: [{{superPodId: 0, {racks}}}]\n"
    whole = f"{head}{text}\ntraining: {{{speeds}, {training}}}"
    return parse(whole.encode(), "test", check_for_plan)


def played(policy, text, **options):
    return play(scenario_of(text, **options), POLICIES[policy])


def assert_hours(outcome, slack, **expected):
    """Every use that is not named must be 0. `slack` is for the seconds that reactions take."""
    hours = {use: seconds / HOUR for use, seconds in outcome.npu_seconds.items()}
    assert hours == pytest.approx(dict.fromkeys(hours, 0) | expected, abs=slack)


@pytest.mark.parametrize("policy", POLICIES)
def test_without_faults_all_work_is_useful(policy):
    stream = "jobStreams: [{name: a, replicas: 2, every: 2h, runTime: 90m, arrivals: regular}]"
    outcome = played(policy, stream)
    assert outcome.npu_seconds["useful"] == 5 * 16 * 5400
    assert sum(outcome.npu_seconds.values()) == 32 * 10 * HOUR
    assert_hours(outcome, 0.1, useful=120, idle=200)
    assert (outcome.jobs.submitted, outcome.jobs.finished, outcome.jobs.restarts) == (5, 5, 0)
    assert outcome.jobs.mean_delay == outcome.jobs.mean_wait < 3


BROKEN_NPU = """
jobs: [{name: a, replicas: 4}]
timeline: [{at: 1h15m, do: fail-npu, node: node1, for: 4h}]"""


@pytest.mark.parametrize("rescheduling", ["job", "pod"])
def test_a_job_without_a_spare_loses_its_unsaved_work_and_waits_for_the_repair(rescheduling):
    outcome = played("quarantine", BROKEN_NPU, training=f"rescheduling: {rescheduling}")
    useful = 32 * (10 - 0.25 - 4 - 5 / 60)
    assert_hours(outcome, 0.2, useful=useful, lostWork=8, restarts=32 / 12, waiting=31 * 4, down=4)
    assert outcome.jobs.mean_delay == pytest.approx((0.25 + 4 + 5 / 60) * HOUR, abs=5)
    periods = [
        (p.use, round(p.start / 60)) for p in outcome.history[0].periods if p.end > p.start + 30
    ]
    assert periods == [
        ("useful", 0),
        ("lostWork", 60),
        ("waiting", 75),
        ("restarts", 315),
        ("useful", 320),
    ]


@pytest.mark.parametrize("saves", [False, True])
def test_an_elastic_job_works_at_half_its_size_and_pays_for_two_restarts(saves):
    outcome = played("elastic", BROKEN_NPU, training=f"checkpointOnStop: {saves}")
    # It works shrunk from 1h20m to 5h20m less the 20s of the resize, which is 29m40s unsaved.
    unsaved = 0 if saves else 16 * 0.495
    assert_hours(
        outcome,
        0.3,
        useful=32 * 1 + 16 * 4 - unsaved + 32 * (4 + 35 / 60) - 0.2,
        lostWork=8 + unsaved,
        restarts=(16 + 32) / 12 + 0.2,
        down=4,
        shrunk=15 * 4 + 16 / 12,
    )
    assert (outcome.jobs.restarts, outcome.jobs.resizes) == (2, 2)


def test_a_job_that_finishes_shrunk_leaves_its_npus_idle():
    text = "jobStreams: [{name: a, replicas: 4, every: 1y, runTime: 2h, arrivals: regular}]\n"
    outcome = played("elastic", text + "timeline: [{at: 1h1m, do: fail-npu, node: node1}]")
    # The second hour of its work takes two, after a restart.
    left = 9 - 1 / 60
    shrunk = 15 * (2 + 1 / 12)
    idle = 31 * (left - 2 - 1 / 12)
    assert_hours(
        outcome, 0.3, useful=64, lostWork=0.5, restarts=1.4, shrunk=shrunk, down=left, idle=idle
    )


@pytest.mark.parametrize(("mode", "stuck"), [("grace", 900), ("force", 0)])
def test_a_job_on_a_dead_node_moves_once_its_pod_is_forced_out(mode, stuck):
    text = f"jobs: [{{name: a, replicas: 2, faultScheduling: {mode}}}]\n"
    text += "timeline: [{at: 1h10m, do: lose-node, node: node1}]"
    outcome = played("constraints", text, training="nodeOrder: name")
    assert outcome.jobs.mean_delay == pytest.approx(600 + stuck + 300, abs=25)
    assert outcome.npu_seconds["down"] == 8 * (10 * HOUR - 4200)


def test_a_master_with_npus_costs_what_a_worker_does():
    plain = played("elastic", BROKEN_NPU)
    led = played("elastic", BROKEN_NPU.replace("4}", "4, master: with-npus}"))
    assert led.npu_seconds == pytest.approx(plain.npu_seconds, abs=64)
    assert led.jobs.resizes == 2


DRAINED = """
jobStreams: [{name: a, replicas: 4, every: 1y, runTime: 1y, arrivals: regular}]
timeline: [{at: 1h15m, do: drain, node: node1, for: 4h}]"""


@pytest.mark.parametrize("rescheduling", ["job", "pod"])
def test_a_drain_stops_a_job_that_has_no_spare_unless_it_shrinks(rescheduling):
    training = f"rescheduling: {rescheduling}, checkpointOnStop: true"
    rigid, shrunk = (played(p, DRAINED, training=training) for p in ("quarantine", "elastic"))
    assert_hours(rigid, 0.2, useful=32 * (6 - 1 / 12), restarts=32 / 12, waiting=24 * 4, down=32)
    # It grows again 5m after the node has opened.
    useful = 32 * (6 - 2 / 12) + 16 * 4
    assert_hours(shrunk, 0.5, useful=useful, restarts=48 / 12, shrunk=8 * 4 + 16 / 12, down=32)


def test_constraints_trade_speed_for_fragmentation():
    text = "jobs: [{name: a, replicas: 3}, {name: b, replicas: 3}, {name: c, replicas: 2}]"
    options = {"racks": "count: 2, nodes: 4, npus: 8", "training": "nodeOrder: name"}
    assert_hours(played("none", text, **options), 0.1, useful=640 - 48, acrossSuperPods=48)
    confined = played("constraints", text, **options)
    assert_hours(confined, 0.1, useful=480, fragmentation=160)
    assert (confined.jobs.never_started, confined.streams["c"].mean_wait) == (1, 10 * HOUR)


def test_partitions_that_each_stay_in_a_superpod_run_at_full_speed():
    text = "jobs: [{name: a, replicas: 8, partitionSize: 4, oneSuperPod: false}]"
    assert_hours(played("constraints", text, racks="count: 2, nodes: 4, npus: 8"), 0.1, useful=640)


def after_a_cut(replicas):
    """The second Job arrives two hours into a cut of eight."""
    stream = f"name: a, replicas: {replicas}, every: 5h, runTime: 2h, arrivals: regular"
    return (
        f"jobStreams: [{{{stream}}}]\n"
        "timeline: [{at: 3h, do: cut-link, nodes: [node1, node2], for: 8h}]"
    )


def test_quarantine_keeps_a_new_job_off_a_cut_link():
    before, after = (
        played(policy, after_a_cut(2), training="nodeOrder: name")
        for policy in ("constraints", "quarantine")
    )
    assert_hours(before, 0.1, useful=64, brokenFabric=32, idle=224)
    assert_hours(after, 0.3, useful=64, quarantine=56, idle=200)


@pytest.mark.parametrize("step", ["cordon", "taint, key: repair"])
def test_quarantine_is_not_charged_for_a_node_that_an_operator_has_closed_too(step):
    text = "jobs: [{name: a, replicas: 1}]\ntimeline:\n" + "".join(
        f"  - {{at: 1h, do: fail-urma, node: node4, device: bonding_dev_{n}}}\n" for n in (1, 2)
    )
    text += f"  - {{at: 3h, do: {step}, node: node4}}"
    outcome = played("quarantine", text, training="nodeOrder: name")
    assert_hours(outcome, 0.3, useful=80, quarantine=16, down=56, idle=168)


def test_quarantine_holds_up_a_job_that_needs_every_node():
    before, after = (played(policy, after_a_cut(4)) for policy in ("constraints", "quarantine"))
    assert_hours(before, 0.1, useful=128, brokenFabric=64, idle=128)
    assert_hours(after, 0.3, useful=64, quarantine=56, waiting=120, idle=80)


@pytest.mark.parametrize(
    ("policy", "scaling", "useful"),
    [
        ("quarantine", "halve", 64 * (24 - 12 * 0.2)),
        ("elastic", "halve", 64 * 12 + 32 * 12),
        ("elastic", "fit", 64 * 12 + 56 * 12),
    ],
)
def test_halving_for_a_cut_link_costs_more_than_a_mild_slowdown(policy, scaling, useful):
    text = f"jobs: [{{name: a, replicas: 8, policy: {scaling}}}]\n"
    text += "timeline: [{at: 6h, do: cut-link, nodes: [node1, node2], for: 12h}]"
    outcome = played(policy, text, hours=24, racks="nodes: 8, npus: 8", broken=80)
    # Two restarts and their unsaved work cost a resized Job up to 20 NPU-hours more.
    assert useful - 20 < outcome.npu_seconds["useful"] / HOUR <= useful


def test_a_job_that_hangs_on_broken_fabric_makes_no_progress():
    text = "jobs: [{name: a, replicas: 2}]\ntimeline:\n" + "".join(
        f"  - {{at: 1h, do: fail-urma, node: node1, device: bonding_dev_{n}, for: {hours}h}}\n"
        for n, hours in ((1, 2), (2, 5))
    )
    outcome = played("none", text, racks="nodes: 2, npus: 8", broken=0)
    assert_hours(outcome, 0.1, useful=128, brokenFabric=32)


MTBF, REPAIR, INTERVAL, RESTART = 1200, 300, 600, 120
ONE_NPU = {"racks": "nodes: 1, npus: 1", "training": "checkpointInterval: 10m, restartCost: 2m"}
OFTEN_BROKEN = """
jobs: [{name: a, replicas: 1, npus: 1}]
faultRates: [{part: npu, mtbf: 20m, repair: {from: 2m, to: 8m}}]"""


def hours_on_paper(scenario):
    """Between two faults a Job restarts, keeps its whole intervals of work, and loses the rest."""
    faults, end, seconds = draw_faults(scenario), scenario.duration, Counter()
    starts, stops = [0, *(f.end for f in faults)], [*(f.start for f in faults), end]
    for start, stop in zip(starts, stops, strict=True):
        up = max(0, stop - start)
        restart = min(up, RESTART) if start else 0
        lost = (up - restart) % INTERVAL if stop < end else 0
        seconds.update(useful=up - restart - lost, restarts=restart, lostWork=lost)
    seconds["down"] = end - seconds.total()
    return {use: amount / HOUR for use, amount in seconds.items()}


def test_each_random_fault_costs_what_it_does_on_paper():
    scenario = scenario_of(OFTEN_BROKEN, hours=24, **ONE_NPU)
    outcome = play(scenario, POLICIES["none"])
    assert outcome.jobs.restarts > 40
    assert_hours(outcome, 0.03, **hours_on_paper(scenario))


def test_random_faults_give_the_availability_and_goodput_of_renewal_theory():
    scenario = scenario_of(OFTEN_BROKEN, hours=168, **ONE_NPU)
    weeks = [hours_on_paper(replace(scenario, seed=seed)) for seed in range(40)]
    # The checkpoints that a Job reaches between two faults have a geometric distribution.
    kept = math.exp(-RESTART / MTBF) * INTERVAL / math.expm1(INTERVAL / MTBF)
    restart = -MTBF * math.expm1(-RESTART / MTBF)
    cycle = {"useful": kept, "restarts": restart, "lostWork": MTBF - kept - restart, "down": REPAIR}
    assert {use: fmean(week[use] for week in weeks) for use in cycle} == pytest.approx(
        {use: 168 * seconds / (MTBF + REPAIR) for use, seconds in cycle.items()}, rel=0.02
    )


def test_random_arrivals_wait_as_the_pollaczek_khinchine_formula_says():
    stream = "jobStreams: [{name: a, replicas: 1, every: 8m, runTime: {from: 1m, to: 7m}}]"
    scenario = scenario_of(stream, hours=168, racks="nodes: 1, npus: 8")
    outcome, free_at = play(scenario, POLICIES["none"]), 0
    # One week is too short to pin the mean down, so each Job is held to its place in the queue too.
    for arrival, job in zip(draw_arrivals(scenario), outcome.history, strict=True):
        if job.finished:
            assert 0 <= round(job.started - max(free_at, arrival.at), 2) <= 1
            assert job.finished - job.started == pytest.approx(arrival.run_time, abs=0.002)
            free_at = job.finished
    assert outcome.jobs.finished > outcome.jobs.submitted - 10
    rate, mean, variance = 1 / 480, 240, 360**2 / 12
    wait = rate * (variance + mean**2) / (2 * (1 - rate * mean))
    assert outcome.jobs.submitted == pytest.approx(168 * HOUR * rate, rel=0.06)
    assert outcome.jobs.mean_wait == pytest.approx(wait, rel=0.2)


def test_rounded_shares_add_up():
    assert apportion({"a": 1, "b": 1, "c": 1, "d": 0}, 100) == {"a": 34, "b": 33, "c": 33, "d": 0}


@pytest.mark.parametrize(("seeds", "t"), [(2, 12.706), (6, 2.571), (12, 2.201), (30, 2.045)])
def test_a_difference_has_the_interval_of_a_paired_t_test(seeds, t):
    before = [100.0 * seed for seed in range(seeds)]
    after = [value + (9, 11)[seed % 2] for seed, value in enumerate(before)]
    difference = Difference.of(before, after)
    assert difference.mean == 10
    assert difference.margin == pytest.approx(t / math.sqrt(seeds - 1), rel=0.003)
    assert difference.sign == (seeds > 2)


def test_one_seed_claims_no_spread():
    assert Spread.of([3.0]) == Spread(3.0, None, 3.0, 3.0)
    assert (Difference.of([1.0], [9.0]).margin, Difference.of([1.0], [9.0]).sign) == (None, 0)
