import asyncio
import json
import os
import pty
import shlex
import signal
import subprocess
import sys
import tempfile
from html.parser import HTMLParser
from pathlib import Path

import pytest

from superpod.ubse import UbseClient, UbseError
from testing.processes import Process, clean_environment, wait_for

SIM = [sys.executable, "-m", "simulator"]
NASTY = "</title><script>alert(1)</script>{{ 7*7 }}\"'[bold]"


@pytest.fixture
def sim(tmp_path):
    def sim(*args, stdin=None, **variables):
        environment = clean_environment(tmp_path, **variables)
        return subprocess.run(
            [*SIM, *args],
            input=stdin,
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=200,
        )

    return sim


def test_one_seed_gives_one_output_whatever_the_hash_seed(sim, tmp_path):
    outputs = set()
    for hash_seed in ("0", "1", "2"):
        flags = ("--superpods=3", "--nodes=3", "--faults=40", "--seed=7")
        scenario = sim("generate", *flags, PYTHONHASHSEED=hash_seed).stdout
        played = sim(
            "run",
            "-",
            "--logs",
            "-ojson",
            "--report=r.html",
            stdin=scenario,
            PYTHONHASHSEED=hash_seed,
        )
        assert played.returncode == 0
        outputs.add((scenario, played.stdout, played.stderr, (tmp_path / "r.html").read_text()))
    assert len(outputs) == 1
    trace = json.loads(played.stdout)["trace"]
    assert trace in sim("run", "-", stdin=scenario).stdout
    assert trace not in sim("run", "-", "--seed=8", stdin=scenario).stdout


def test_the_number_of_jobs_does_not_change_a_campaign(sim):
    one, two = (
        sim("fuzz", "--runs=6", f"--jobs={n}", "-ojson", PYTHONHASHSEED=n).stdout for n in "12"
    )
    assert one == two
    assert json.loads(one)["runs"] == 6


def test_a_campaign_that_met_no_rare_path_fails(sim):
    result = sim("fuzz", "--runs=1")
    assert result.returncode == 1
    assert "FAILED: it met no " in result.stdout


def test_a_built_in_scenario_can_be_listed_copied_and_broken(sim, tmp_path):
    names = [row["name"] for row in json.loads(sim("scenarios", "-ojson").stdout)["scenarios"]]
    assert len(names) >= 10
    assert sim("run", "relabel").stdout.endswith("\nPASSED\n")
    (tmp_path / "mine.yaml").write_text(sim("scenarios", "relabel").stdout.replace("7s", "1s"))
    result = sim("run", "mine.yaml")
    assert result.returncode == 1
    assert "NOT MET: hn-t1-0 also holds node4" in result.stdout


def test_progress_shows_on_a_terminal_and_stays_out_of_the_result(tmp_path):
    ours, theirs = pty.openpty()
    command, environment = (
        [*SIM, "run", "urma-fault", "-ojson"],
        clean_environment(tmp_path, TERM="xterm"),
    )
    with os.fdopen(ours, "rb", buffering=0) as terminal, os.fdopen(theirs, "wb") as stderr:
        output = subprocess.check_output(command, stderr=stderr, env=environment)
        assert b"%" in terminal.read(65536)
    assert json.loads(output)["passed"]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("run bad.yaml", "bad.yaml:2:1: unknown key 'superpods'; did you mean 'superPods'?"),
        ("serve bad.yaml --sockets s", "bad.yaml:2:1"),
        ("run relabel --report nowhere/r.html", "--report: cannot write"),
        ("run good.yaml --report good.yaml", "is the scenario itself"),
        ("run relabel --report good.yaml/r.html", "Not a directory"),
        pytest.param(f"fuzz --save {'x' * 300}", "File name too long", id="long name"),
        ("scenarios relable", "did you mean 'relabel'?"),
        ("generate --superpods 5000 --nodes 8", "limit of 10000"),
        ("generate --nodes 0", "--nodes"),
        ("fuzz --save nowhere/f.yaml", "--save: cannot write"),
        ("serve relabel", "--sockets"),
        ("serve relabel --sockets good.yaml", "cannot serve good.yaml/node1/ubse.sock"),
        (f"serve relabel --sockets {'x' * 120}", "path too long"),
        ("serve relabel --sockets s --kubeconfig gone", "kubeconfig gone: No such file"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(sim, tmp_path, args, cause):
    (tmp_path / "bad.yaml").write_text("version: 1\nsuperpods: []")
    (tmp_path / "good.yaml").write_text("version: 1\nsuperPods: [{nodes: 1}]")
    result = sim(*args.split())
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert cause in line


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    @property
    def links(self):
        return sorted(a["class"] for tag, a in self.tags if tag == "line" and "x1" in a)

    @property
    def marks(self):
        return {a["title"].split()[0]: a for tag, a in self.tags if tag == "i" and "title" in a}


def test_the_report_is_self_contained_marks_faults_and_keeps_names_as_text(sim, tmp_path):
    nodes = ["n1", "n2", "n3", {"name": "n4", "hostName": NASTY}]
    timeline = [
        {"at": "1m", "do": "cut-link", "nodes": ["n1", "n2"], "for": "2m"},
        {"do": "cut-link", "nodes": ["n3", "n4"]},
        {"do": "fail-urma", "node": "n3"},
        {"do": "ubse", "fault": "down", "node": "n2", "for": "1m"},
        {"do": "share", "node": "n1", "name": '"><img src=x>[red]\x1b[2J'},
    ]
    scenario = {"version": 1, "name": NASTY, "description": NASTY, "superPods": [{"nodes": nodes}]}
    result = sim("run", "-", "--report=r.html", stdin=json.dumps(scenario | {"timeline": timeline}))
    assert '"><img src=x>[red]\\x1b[2J' in result.stdout
    page = Page(html := (tmp_path / "r.html").read_text())
    assert page.text.count(NASTY) == 3
    assert page.marks["n4"]["title"] == f"n4\nhost {NASTY}"
    assert '"><img src=x>[red]\\x1b[2J' in page.text
    assert html.replace("\n", "").isprintable()
    assert {"script", "img", "link", "a", "iframe"}.isdisjoint(tag for tag, _ in page.tags)
    assert page.links == ["missing", "repaired", "up", "up", "up", "up"]
    assert {name: mark["class"] for name, mark in page.marks.items()} == {
        "n1": "node free",
        "n2": "node free mended",
        "n3": "node free faulty",
        "n4": "node quarantined",
    }
    assert "False: LinkMissing" in page.text


def test_the_report_shows_npu_faults_and_the_sizes_and_places_of_jobs(sim, tmp_path):
    timeline = [
        {"at": "1m", "do": "fail-npu", "node": "node2", "npu": 3},
        {"do": "fail-npu", "node": "node4", "npu": 1, "for": "1m"},
    ]
    scenario = {"version": 1, "superPods": [{"nodes": 4, "npus": 8}], "timeline": timeline}
    scenario["jobs"] = [{"name": "train", "replicas": 4}]
    played = sim("run", "-", "--report=r.html", "-ojson", stdin=json.dumps(scenario))
    assert json.loads(played.stdout)["domains"][0]["npuFaults"] == {"node2": [3]}
    page = Page((tmp_path / "r.html").read_text())
    assert [mark["class"] for mark in page.marks.values()] == [
        "node gang c0",
        "node free faulty",
        "node gang c0",
        "node free mended",
    ]
    bars = [a for _, a in page.tags if a.get("class", "").endswith(" job")]
    running = [(a["class"], a["title"][-5:]) for a in bars if "Running" in a["title"]]
    assert running == [("bar True job", "4 x 8"), ("bar Unknown job", "2 x 8")]
    assert "A trainRunning2 x 8node1 node3" in page.text
    assert "NodeNPUs\nnode23" in page.text


def is_online(socket):
    try:
        return asyncio.run(UbseClient(socket).node_state()).code == 0
    except UbseError:
        return False


@pytest.fixture
def as_under_nohup():
    """So that the result does not depend on how the tests were started."""
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.usefixtures("as_under_nohup")
def test_serve_plays_the_timeline_on_sockets_and_cleans_up(sim, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "version: 1\nsuperPods: [{superPodId: 4, nodes: 3}]\ntimeline:\n"
        "  - {at: 0s, do: ubse, fault: down, node: node3}\n"
        "  - {at: 500ms, do: cut-link, nodes: [node1, node2]}\n"
        "  - {do: label, node: node1, value: 1}\n"
        "  - {do: add-node, node: late, superPod: 4}\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [*SIM, "serve", tmp_path / "s.yaml", "--sockets", folder]
        server = Process(command, tmp_path / "log", KUBECONFIG="must-not-be-read")
        try:
            server.logs("skipping label node1 value=1: it needs --kubeconfig")
            late = Path(folder, "late/ubse.sock")
            wait_for(lambda: is_online(late))
            assert asyncio.run(UbseClient(late).local_node()).super_pod_id == 4
            assert len(asyncio.run(UbseClient(late).link_list())) == 2 * 5
            with pytest.raises(UbseError, match="Connection refused"):
                asyncio.run(UbseClient(Path(folder, "node3/ubse.sock")).local_node())
            assert "is being served already" in sim("serve", "s.yaml", "--sockets", folder).stderr
            server.popen.send_signal(signal.SIGHUP)
            server.logs("stopping on SIGHUP")
        finally:
            assert server.stop() == 0
        assert list(Path(folder).iterdir()) == []


@pytest.mark.parametrize(
    ("sink", "complaint"),
    [("| head -1", ""), (">/dev/full", "superpod-sim: [Errno 28] No space left on device\n")],
)
def test_output_that_cannot_be_written_gives_no_traceback(sink, complaint):
    result = subprocess.run(
        f"{shlex.join(SIM)} run relabel {sink}", shell=True, capture_output=True, text=True
    )
    assert result.stderr == complaint
