"""The command `plan`, its part of the scenario format, and its reports."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec import structs

from simulator import virtual_time
from simulator.cli.root import simulator
from simulator.cluster.training.jobs import node_of
from simulator.plan.comparison import Gain, compare
from simulator.plan.draws import draw_arrivals, draw_faults
from simulator.plan.example import example
from simulator.plan.play import PlanError, Play, play
from simulator.plan.policies import POLICIES
from simulator.plan.scheduler import Scheduler
from simulator.plan.spread import Difference
from simulator.report import plan_charts, plan_page, plan_tables
from simulator.scenario.loading import load, parse
from simulator.scenario.planning_checks import check_for_plan
from simulator.scenario.writing import dump
from superpod.elastic.reconciler import Reconciler
from superpod.runtime.errors import UsageError

EVERY_KEY = str(Path(__file__).parents[2] / "fixtures/scenarios/version-1-plan.yaml")
NASTY = "</title><script>alert(1)</script>{{ 7*7 }}"
GOOD = """\
version: 1
duration: 2h
superPods: [{superPodId: 0, count: 2, nodes: 2, npus: 8}]
faultRates: [{part: npu, mtbf: 30h, repair: 20m}]
jobStreams: [{name: a, replicas: 2, every: 40m, runTime: 1h}]
training: {speedAcrossSuperPods: 80%, speedOnBrokenFabric: 50%}
"""


def read(text):
    return parse(text.encode(), "f.yaml", check_for_plan)


def sim(*args):
    return CliRunner().invoke(simulator, args, catch_exceptions=False, standalone_mode=False).stdout


@pytest.fixture(scope="module")
def compared():
    scenario = read(f"{Path(EVERY_KEY).read_text()}name: '{NASTY}'")
    # With seed 0, the one Job that could shrink is held for a waiting gang.
    heard, seeds = [], range(1, 2)
    return scenario, compare(scenario, list(POLICIES.values()), seeds, 1, heard.append), heard


def test_every_policy_meets_the_same_faults_and_jobs_and_accounts_for_every_npu(compared):
    _, plan, _ = compared
    runs = [policy.runs[0] for policy in plan.policies]
    assert {sum(run.npu_seconds.values()) for run in runs} == {24 * 6 * 3600}
    assert min(seconds for run in runs for seconds in run.npu_seconds.values()) >= 0
    assert len({tuple((job.name, job.submitted) for job in run.history) for run in runs}) == 1
    down = [run.npu_seconds["down"] for run in runs]
    assert 0 < min(down) == pytest.approx(max(down), rel=0.02)
    assert [run.npu_seconds["quarantine"] > 0 for run in runs] == [False, False, True, True]
    assert [run.jobs.resizes > 0 for run in runs] == [False, False, False, True]


def test_progress_rises_within_each_run(compared):
    *_, heard = compared
    assert heard == sorted(heard)
    assert (heard[0], heard[-1]) == (0, 4)
    assert any(3 < done < 4 for done in heard)


def test_each_printed_column_adds_up_to_its_total(compared):
    scenario, plan, _ = compared
    *uses, total, _ = plan_tables.npu_hours(plan).rows
    for column in range(1, 5):
        assert sum(int(row[column].replace(".", "")) for row in uses) == 14400
        assert total[column] == "144.00"
    assert "70% across SuperPods and at 0% on broken fabric" in plan_tables.text(scenario, plan)


def test_the_page_has_a_lane_for_each_job_and_keeps_text_as_text(compared):
    scenario, plan, _ = compared
    page = plan_page.render(scenario, plan)
    assert page.count('class="row job"') == 4 * plan.policies[0].runs[0].jobs.submitted > 0
    assert not re.search(r"<script|\b(src|href)=|url\(", page)
    assert "&lt;script&gt;alert(1)&lt;/script&gt;{{ 7*7 }}" in page


def test_the_number_of_processes_changes_no_figure(tmp_path):
    (path := tmp_path / "good.yaml").write_text(GOOD)
    flags = "plan", str(path), "--seed=3", "--seeds=2", "--policies=constraints,none", "-ojson"
    alone = sim(*flags, "--jobs=1", f"--report={tmp_path}/plan.html")
    assert sim(*flags, "--jobs=2") == alone
    plan = json.loads(alone)
    none, constraints = plan["policies"]
    assert (plan["seeds"], none["gain"], constraints["gain"]["over"]) == ([3, 4], None, "none")
    assert ["history" in run for run in none["runs"]] == [True, False]
    useful = [run["npuSeconds"]["useful"] / 3600 for run in none["runs"]]
    assert none["npuHours"]["useful"]["mean"] == pytest.approx(sum(useful) / 2, abs=0.001)
    assert none["npuHours"]["useful"]["deviation"] > 0
    assert "seeds 3 to 4" in (tmp_path / "plan.html").read_text()


def test_seeds_without_a_job_do_not_lower_its_mean_delay():
    streams = "jobStreams: [{name: rare, replicas: 4, oneSuperPod: no, every: 3h, runTime: 4s},"
    streams += " {name: never, replicas: 1, every: 999y, runTime: 1h}]"
    scenario = read(re.sub("faultRates.*\njobStreams.*", streams, GOOD))
    plan = compare(scenario, [POLICIES["none"], POLICIES["constraints"]], range(6))
    assert "seeds 0 to 5, 0 random faults in all" in plan_tables.subject(plan)
    none = plan.policies[0]
    assert none.streams["rare"]["submitted"].min == 0
    # It waits a second for the scheduler, and loses another across SuperPods.
    assert none.streams["rare"]["meanDelay"].mean == none.jobs["meanDelay"].mean == 2
    assert plan_tables.delays(plan).rows[1] == ["never", "-", "-"]
    with_jobs = sum(run.jobs.submitted > 0 for run in none.runs)
    assert plan_page.render(scenario, plan).count('title="seed ') == 3 * 6 + 5 * with_jobs


@pytest.mark.parametrize(
    ("useful", "delay", "verdict"),
    [
        ((9, 8), (60, 99), "better"),
        ((9, 10), (-99, 60), "better"),
        ((-9, 8), (0, 0), "worse"),
        ((9, 8), (99, 60), "mixed"),
        ((0, 10), (0, 0), "unclear"),
        ((-0.01, 0), (2, 0), "the same"),
        ((9, None), (-99, None), "unclear"),
    ],
)
def test_a_verdict_needs_an_interval_that_excludes_zero(compared, useful, delay, verdict):
    plan, gain = compared[1], Gain("none", Difference(*useful), Difference(*delay))
    plan = structs.replace(plan, policies=[structs.replace(plan.policies[1], gain=gain)])
    assert plan_tables.changes(plan).rows[0][1] == verdict


def test_the_charts_of_changes_agree_with_the_table(compared):
    _, plan, _ = compared
    useful, delay = plan_charts.changes(plan)
    for policy in plan.policies[1:]:
        name, seed = plan_tables.title(policy), plan.seeds[0]
        charted = useful.rows[name][seed], delay.rows[name][seed]
        gain = policy.gain.useful_npu_hours.mean, policy.gain.mean_delay.mean
        assert charted == pytest.approx(gain, abs=0.001)
    assert plan.policies[0].runs[0].faults == len(plan.faults) > 0


def test_a_daemon_that_crashes_gives_an_error_and_no_figures(monkeypatch):
    monkeypatch.setattr(Reconciler, "_snapshot", lambda _: 1 / 0)
    with pytest.raises(PlanError, match=r"policy elastic with seed 0, elastic-1 crashed"):
        play(read(GOOD), POLICIES["elastic"])


def test_an_error_in_the_model_gives_no_figures_either(monkeypatch):
    monkeypatch.setattr(Scheduler, "_place", lambda *_: 1 / 0)
    with pytest.raises(PlanError, match="a timer failed: ZeroDivisionError"):
        play(read(GOOD), POLICIES["none"])


def test_a_further_stream_or_rate_changes_no_other_draw():
    fewer = GOOD.replace("30h", "3h")
    more = fewer.replace("20m}", "20m}, {part: node, mtbf: 1h, repair: 1m}")
    more = more.replace("[{name: a", "[{name: b, replicas: 1, every: 9m, runTime: 1m}, {name: a")
    before, after = read(fewer), read(more)
    assert [f for f in draw_faults(after) if f.part == "npu"] == draw_faults(before) != []
    assert [a for a in draw_arrivals(after) if a.spec.name == "a"] == draw_arrivals(before) != []


def test_a_closed_node_changes_the_random_place_of_no_other_job():
    def places(timeline):
        text = f"version: 1\nduration: 1m\nsuperPods: [{{nodes: 16, npus: 8}}]\n{timeline}\n"
        text += f"jobs: [{{name: a, replicas: 6}}]\n{GOOD.splitlines()[-1]}"

        async def work():
            await (played := Play(read(text), POLICIES["none"])).run()
            return set(map(node_of, played.cluster.storage.objects("pods").values()))

        return virtual_time.run(work())

    chosen = places("")
    assert len(chosen) == 6
    assert chosen != {f"node{n}" for n in range(1, 7)}
    for closed in ("node1", "node2", "node9"):
        assert places(f"timeline: [{{do: cordon, node: {closed}}}]") >= chosen - {closed}


@pytest.mark.parametrize(
    ("text", "hours"), [("90m", 1.5), ("50000h", 50_000), ("1.5 d", 36), ("2y1d1h30m", 17_545.5)]
)
def test_the_life_of_a_part_may_be_given_in_days_and_years(text, hours):
    scenario = read(GOOD.replace("30h", text))
    assert scenario.fault_rates[0].mtbf == hours * 3600
    assert read(dump(scenario)) == scenario


@pytest.mark.parametrize(("text", "hours"), [("7d", 168), ("0.5 d", 12), ("1d2h30m", 26.5)])
def test_so_may_the_duration_in_days(text, hours):
    assert read(GOOD.replace("2h", text)).duration == hours * 3600


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("30h", "30", "4:.*has no unit; did you mean '30h'"),
        ("30h", "3 weeks", "4:.*not a duration such as 90m, 12h, 30d or 5y"),
        ("30h", "0s", "4:.*not between 1s and 10000y"),
        ("30h, repair: 20m", "1s, repair: 1s", "4:.*about 115200; the limit is 5000"),
        ("20m", "{from: 2h, to: 1h}", "4:.*`from` is longer than `to`"),
        ("part: npu", "part: gpu", "4:.*did you mean 'npu'"),
        ("part: npu", "part: node, level: RestartNPU", "4:.*only the parts npu and npu-port"),
        ("8}]\nfaultRates: [{part: npu", "8, clos: true}]\nfaultRates: [{part: link", "no part"),
        ("duration: 2h\n", "", "3:.*needs a duration"),
        ("duration: 2h", "duration: 0s", "at least 1s"),
        ("replicas: 2", "replicas: 3", "5:.*no SuperPod has room for its 3 replicas"),
        ("replicas: 2", "replicas: 5", "5:.*room for 4 of its 5 replicas"),
        ("replicas: 2", "replicas: 2, minReplicas: 3", "5:.*more than its 2 replicas"),
        ("replicas: 2", "replicas: 2, kind: AscendJob", "5:.*no AscendJob; leave out kind"),
        ("replicas: 2", "replicas: 2, master: without-npus", "5:.*leave out master"),
        ("replicas: 2", "replicas: 2, spBlock: 16", "5:.*no spBlock; `partitionSize: 2` asks"),
        ("replicas: 2", "replicas: 2, tier: rack", "5:.*no tier 'rack'; list it"),
        ("replicas: 2", "replicas: 2, partitionSize: 1, partitionTier: 2", "5:.*no tier '2'"),
        ("replicas: 2", "replicas: 3, partitionSize: 3, oneSuperPod: no", "0 of its 1 partitions"),
        ("training", "jobs: [{name: b, replicas: 3}]\ntraining", "6:.*no SuperPod has room"),
        ("duration: 2h", "duration: 7.5d", "'7.5d' is not between 0s and 168h"),
        ("40m", "5m", "5:.*load to 600% of the NPUs; the limit is 300%"),
        ("40m, runTime: 1h", "1s, runTime: 1s", "5:.*Jobs to about 7200; the limit is 5000"),
        ("name: a", f"name: {'a' * 58}", "5:.*up to 57 characters"),
        ("training", "jobs: [{name: a-2, replicas: 1}]\ntraining", "named 'a-2' too"),
        ("count: 2", "count: 513", "3:.*1026 nodes; the limit for plan is 1024"),
        ("80%", "0.8", "6:.*not a whole percentage"),
        ("80%", "101%", "6:.*from 0% to 100%"),
        (", speedOnBrokenFabric: 50%", "", "6:.*'speedOnBrokenFabric' is missing: give the speed"),
        ("training", "x-training", "plan needs the speeds of your Jobs"),
        ("jobStreams", "x-streams", "there are no jobs or jobStreams"),
        ("training", "timeline: [{do: kill-controller}]\ntraining", "6:.*cannot play this step"),
        ("training", "elastic: {ascendPlugin: no}\ntraining", "6:.*with Ascend's plugin"),
        ("training", "crds: {hyperNode: missing}\ntraining", "6:.*needs every CRD"),
    ],
)
def test_mistakes_are_named(right, wrong, message):
    with pytest.raises(UsageError, match=message):
        read(GOOD.replace(right, wrong))


def test_commands_that_play_only_a_timeline_refuse_rates_and_streams():
    assert load("week", check_for_plan).most_nodes == 64
    with pytest.raises(UsageError, match=r"week:9:5: only `superpod-sim plan` plays faultRates"):
        load("week")


@pytest.mark.parametrize(("superpods", "nodes"), [(1, 1), (3, 5), (1, 65)])
def test_generate_writes_a_busy_week_for_a_cluster_of_any_shape(superpods, nodes):
    text = sim("generate", "--plan", f"--superpods={superpods}", f"--nodes={nodes}", "--seed=4")
    scenario = read(text)
    assert scenario == example(superpods, nodes, 4)
    assert "\n  checkpointInterval: 30m\n" in text
    assert "\n  restartCost: 5m\n" in text
    assert (scenario.job_streams[-1].name, scenario.job_streams[-1].replicas) == ("single", 1)
    asked = sum(
        s.replicas * (s.run_time.from_ + s.run_time.to) / 2 / s.every for s in scenario.job_streams
    )
    assert asked / scenario.most_nodes == pytest.approx(0.8, abs=0.03)
