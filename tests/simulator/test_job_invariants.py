"""The invariants on Jobs catch a lazy elastic controller, and excuse only its stated limits."""

import asyncio
import contextlib
from dataclasses import replace

import pytest

from simulator.fuzz import campaign
from simulator.invariants.recorder import MARKS
from simulator.scenario.loading import parse
from superpod.elastic.daemon import Elastic

DELAYS = "notReadyDelay: 5s, scaleOutDelay: 10s, graceOverTime: 20"
FOUR = "superPods: [{nodes: 4, npus: 8}]\njobs: [{name: a, replicas: 4}]"
NODE1_CUT_OFF = ", ".join(f"{{at: 1m, do: cut-link, nodes: [node1, node{n}]}}" for n in (2, 3, 4))


def play(timeline, cluster=FOUR, ascend_plugin=True):
    elastic = f"elastic: {{{DELAYS}, ascendPlugin: {ascend_plugin}}}"
    text = f"version: 1\n{elastic}\n{cluster}\ntimeline: [{timeline}]"
    return campaign.run_quietly(parse(text.encode(), "test"))


def ending(result):
    return [(job.phase, job.replicas, job.nodes) for job in result.jobs]


@pytest.fixture
def stop_elastic_at(monkeypatch):
    """From this time on the elastic controller does nothing, although its process lives."""

    def plant(seconds, run=Elastic.run):
        async def run_then_idle(self):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(run(self), seconds)
            await asyncio.Event().wait()

        monkeypatch.setattr(Elastic, "run", run_then_idle)

    return plant


@pytest.mark.parametrize(
    "timeline",
    [
        "{at: 1m, do: fail-npu, node: node1}",
        "{at: 1m, do: fail-npu, node: node1, for: 30m}",
        "{at: 1m, do: lose-node, node: node1}",
        "{at: 1m, do: remove-node, node: node1}",
        "{at: 1m, do: drain, node: node1}",
        NODE1_CUT_OFF,
        "{at: 1m, do: cut-link, nodes: [node1, node2]}",
        ", ".join(
            f"{{at: 1m, do: fail-urma, node: node1, device: bonding_dev_{n}}}" for n in (1, 2)
        ),
    ],
)
def test_a_job_that_has_room_must_be_rescued(timeline, stop_elastic_at):
    assert play(timeline).passed
    stop_elastic_at(30)
    violation = play(timeline).violations[0]
    assert violation.invariant == "job-rescued"
    assert violation.message.endswith("with room for 2 x 8")


def test_no_rescue_is_due_while_the_api_fails_the_elastic_controller():
    result = play(
        "{at: 1m, do: api, fault: 500, client: elastic, for: 30m}, {do: fail-npu, node: node1}"
    )
    assert result.passed
    assert ending(result) == [("Running", 2, ["node2", "node3"])]


def test_no_rescue_is_due_below_the_fewest_replicas():
    cluster = FOUR.replace("replicas: 4", "replicas: 4, minReplicas: 4")
    result = play("{at: 1m, do: fail-npu, node: node1}", cluster)
    assert (result.passed, result.jobs[0].phase) == (True, "Pending")


@pytest.mark.parametrize(
    ("fault", "waiting", "size"),
    [
        ("fail-npu, node: node1", 1, 2),
        ("fail-npu, node: node1", 2, 4),
        ("cut-link, nodes: [node1, node2]", 2, 1),
    ],
)
def test_a_waiting_job_is_an_excuse_only_if_it_leaves_too_little(
    fault, waiting, size, stop_elastic_at
):
    cluster = FOUR.replace("4}]", f"4}}, {{name: b, replicas: {waiting}, minReplicas: {waiting}}}]")
    result = play(timeline := f"{{at: 1m, do: {fault}}}", cluster)
    assert (result.passed, result.marks["resizes"] > 0) == (True, size < 4)
    if size < 4:
        stop_elastic_at(30)
        assert play(timeline, cluster).violations[0].message.endswith(f"with room for {size} x 8")


@pytest.mark.parametrize(
    "timeline", [NODE1_CUT_OFF, "{at: 1m, do: fail-npu, node: node1, fault: network}"]
)
def test_a_spare_node_is_no_excuse_where_nobody_evicts_the_pod(timeline, stop_elastic_at):
    cluster = FOUR.replace("replicas: 4", "replicas: 2")
    result = play(timeline, cluster, ascend_plugin=False)
    assert (result.passed, ending(result)) == (True, [("Running", 2, ["node2", "node3"])])
    stop_elastic_at(30)
    assert play(timeline, cluster, ascend_plugin=False).first_failure == "job-rescued"


def test_a_job_on_one_node_needs_no_links():
    result = play(NODE1_CUT_OFF, FOUR.replace("replicas: 4", "replicas: 1"))
    assert (result.passed, result.marks["resizes"]) == (True, 0)


def test_a_job_must_grow_even_if_only_part_of_the_way(stop_elastic_at):
    timeline = (
        "{at: 1m, do: fail-npu, node: node1}, {do: fail-npu, node: node2, for: 5m},"
        " {do: fail-npu, node: node3, for: 5m}"
    )
    assert [job.replicas for job in play(timeline).jobs] == [2]
    stop_elastic_at(240)
    (violation,) = play(timeline).violations
    assert violation.invariant == "job-restored"
    assert violation.message == "a is 1 x 8, with room for 2 x 8"


@pytest.mark.parametrize(
    "mark", ["resizes", "lostLeases", "taints", "releases", "heldBack", "gangsDuringFaults"]
)
def test_a_campaign_fails_if_it_misses_a_rare_path(mark):
    complete = campaign.Campaign(1, 1, 1.0, dict.fromkeys(MARKS, 1), None)
    lacking = replace(complete, marks=complete.marks | {mark: 0})
    assert (complete.passed, lacking.passed, lacking.never_met) == (True, False, [mark])
