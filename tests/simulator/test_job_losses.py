"""What `run` says about the Jobs that lost time, although the daemons did right."""

import re

import pytest

from simulator.fuzz.campaign import run_quietly
from simulator.report import page, summary, tables
from simulator.scenario.loading import parse

BROKEN_NPU = "{at: 1m, do: fail-npu, node: node1, for: 3m}"
RIGID = "{name: a, replicas: 2, minReplicas: 2}"


def played(jobs, step, elastic=""):
    text = f"""
version: 1
elastic: {{scaleOutDelay: 1m, {elastic}}}
superPods: [{{superPodId: 0, nodes: 2, npus: 8}}]
jobs: [{jobs}]
timeline: [{step}]"""
    scenario = parse(text.encode(), "test")
    return scenario, run_quietly(scenario)


def printed(result):
    with (console := tables.console()).capture() as capture:
        summary.show_result(console, result)
    return capture.get()


def test_the_verdict_tells_of_a_job_that_stood_still_and_one_that_never_started():
    scenario, result = played(f"{RIGID}, {{name: b, replicas: 4}}", BROKEN_NPU)
    but = ", but 1 Job lost time and 1 Job never started"
    assert printed(result).endswith(f"\nPASSED{but}\n")
    assert f"Passed{but}" in page.render(scenario, result)
    lost = r"Lost time +a did not run for 2m5\ds, ran on faulty hardware for 1\ds; b never started"
    assert re.search(lost, printed(result))


@pytest.mark.parametrize(
    ("job", "step", "elastic", "state", "seconds"),
    [
        (RIGID, BROKEN_NPU, "ascendPlugin: no", "on_faults", 180),
        (RIGID, "{at: 1m, do: cut-link, nodes: [node1, node2], for: 3m}", "", "on_faults", 180),
        ("{name: a, replicas: 2}", BROKEN_NPU, "", "shrunk", 220),
    ],
)
def test_a_running_job_loses_time_too(job, step, elastic, state, seconds):
    _, result = played(job, step, elastic)
    assert getattr(result.job_losses[0], state) == pytest.approx(seconds, abs=25)
    assert printed(result).endswith("\nPASSED, but 1 Job lost time\n")


@pytest.mark.parametrize("action", ["finish-job", "delete-job"])
def test_a_job_that_has_ended_loses_nothing(action):
    _, result = played(RIGID, f"{{at: 30s, do: {action}, job: a}}, {BROKEN_NPU}")
    assert printed(result).endswith("\nPASSED\n")
