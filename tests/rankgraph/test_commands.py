"""These tests cover the commands, their exports, and the page that describes them."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import networkx as nx
import pytest

import superpod.rankgraph
from simulator.cli.root import simulator
from superpod.cli import options
from superpod.cli.rankgraph import rankgraph
from superpod.cli.root import superpod as product
from superpod.output import tables
from superpod.rankgraph import RankGraphError, export, load
from superpod.rankgraph.render import exporting
from testing.rank_tables import EXAMPLES, edge, example, meshes, table_v1, table_v2, topo

ROOT = EXAMPLES.parents[1]
PAGE = (ROOT / "docs/guides/rank-graph.md").read_text()
A3 = f"--rank-table={EXAMPLES}/two-superpods.json"
UB = f"--rank-table={EXAMPLES}/ub-table.json", f"--topo={EXAMPLES}/ub-topo.json"


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for command in (*rankgraph.commands.values(), simulator.commands["rankgraph"]):
        for param in command.params:
            monkeypatch.delenv(param.envvar or "-", raising=False)

    def run(*args, program=product):
        with pytest.raises(SystemExit) as ended:
            options.run(program, "superpod", ["rankgraph", *map(str, args)])
        return ended.value.code, *capsys.readouterr()

    return run


def test_show_and_links_as_json(run):
    assert json.loads(run("show", A3, "--rank=5", "-ojson")[1]) == {
        "rank": 5,
        "layers": [
            {"layer": 0, "type": "910_93", "ranks": [4, 5], "instanceSizes": [2, 2, 2, 2]},
            {"layer": 1, "type": "CLOS", "ranks": [4, 5, 6, 7], "instanceSizes": [4, 4]},
            {"layer": 2, "type": "CLOS", "ranks": list(range(8)), "instanceSizes": [8]},
        ],
    }
    end = {"protocol": "UB_CTP", "addressType": "IPV4", "location": "DEVICE"}
    end |= {"ports": ["0/4", "0/5"], "bwCoeff": 2, "dieId": 0}
    assert json.loads(run("links", *UB, "--layer=1", 0, 2, "-ojson")[1])["links"][0] == {
        "protocol": "UB_CTP",
        "hop": 2,
        "src": end | {"rank": 0, "address": "198.51.100.1"},
        "dst": end | {"rank": 2, "address": "198.51.100.3"},
    }
    status, out, _ = run("links", *UB, "--layer=1", "--rank=0", 2, 3, "-ojson")
    assert (status, json.loads(out)) == (0, {"links": []})
    assert "They have one at layer 2" in run("links", A3, "--layer=0", 0, 7)[1]


def test_the_overview_as_json(run):
    gang = EXAMPLES / "cut-link.yaml", "--nodes=node2,node3,node5"
    answer = json.loads(run(*gang, "-ojson", program=simulator)[1])
    assert (answer["rankCount"], answer["cutLinks"]) == (24, [["node2", "node3"]])
    assert answer["crossings"]["pairs"] == [[a, b] for a in range(16) for b in range(16, 24)]
    assert (answer["crossings"]["count"], answer["ring"]["crossings"]) == (128, 4)
    assert answer["ranks"][8]["serverId"] == "node3"


def test_validate_exits_with_1_for_an_error_only(run, tmp_path):
    assert run("validate", *UB) == (0, "A valid rank table 2.0 with 4 ranks.\n", "")
    assert run("validate", UB[1]) == (0, "A valid topo file.\n", "")
    assert run("validate", UB[0])[0] == 0
    (tmp_path / "t").write_text(json.dumps(table_v1([[1]]) | {"server_count": "2"}))
    status, out, _ = run("validate", "--rank-table=t", "-ojson")
    error = {"severity": "error", "file": "t", "path": "$.server_count"}
    error["message"] = "is 2, but server_list has 1"
    assert (status, json.loads(out)) == (1, {"valid": False, "version": "1.2", "findings": [error]})


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["show"], "give --rank-table FILE or --job"),
        (["show", A3, "--job=a/b"], "not both"),
        (["show", "--job=b"], "not NAMESPACE/NAME"),
        (["show", "--rank-table=none"], "none: No such file"),
        (["show", "--rank-table=."], "Is a directory"),
        (["show", A3, "--rank=8"], "there is no rank 8"),
        (["show", A3, "--endpoints"], "needs --rank"),
        (["show", UB[0]], "give it with --topo"),
        (["show", UB[0], UB[0].replace("rank-table", "topo")], "not a topo file"),
        (["links", *UB, "--layer=2", 0, 1], "rank 0 has no layer 2"),
        (["validate"], "give --rank-table"),
        (["export", A3], "give a file to write"),
        (["export", A3, "a.png"], "or give --format"),
        (["export", A3, "none/a.svg"], "cannot write none/a.svg"),
        (["export", *UB, "a.json"], "cannot describe"),
    ],
)
def test_bad_input_is_one_line(run, tmp_path, args, cause):
    status, out, err = run(*args)
    assert (status, out, err.count("\n"), cause in err) == (2, "", 1, True), err
    assert list(tmp_path.iterdir()) == []


ONE_SERVER = {"server_id": "s", "device": [{}] * 65_537}
PAST_A_LIMIT = {
    "65537 ranks": ("--rank-table", table_v1([[1]]) | {"server_list": [ONE_SERVER]}),
    "65537 servers": ("--rank-table", table_v1([[1]]) | {"server_list": [{}] * 65_537}),
    "rank_list: has 65537": ("--rank-table", table_v2([]) | {"rank_list": [{}] * 65_537}),
    "9 layers": ("--rank-table", table_v2([(0, [{}] * 9)])),
    "8193 edges": ("--topo", topo([0], [{}] * 8193)),
    "65 PEER2NET edges": ("--topo", topo([0], [edge(0, [f"0/{n}"]) for n in range(65)])),
}


@pytest.mark.parametrize("cause", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_not_checked(run, tmp_path, cause):
    flag, content = PAST_A_LIMIT[cause]
    (tmp_path / "t").write_text(json.dumps(content))
    status, out, err = run("validate", flag, "t")
    assert (status, out, cause in err, "the limit is" in err) == (2, "", True, True), err


def test_a_full_disk_is_a_failure_and_no_bad_input(run):
    status, _, err = run("export", A3, "--format=svg", "/dev/full")
    assert (status, "No space left" in err) == (1, True)


@pytest.mark.parametrize("job", ["a/b", "train", "Nightly build"])
@pytest.mark.parametrize("args", [["show"], ["links", "--layer=0", 0, 1], ["export", "a.svg"]])
def test_a_flag_wins_over_the_variable_of_the_other_source(run, monkeypatch, job, args):
    plain = run(*args, A3)
    monkeypatch.setenv("JOB", job)
    assert (plain[0], run(*args, A3, "--kubeconfig=none")) == (0, plain)


def test_variables_alone_are_checked(run, monkeypatch):
    monkeypatch.setenv("JOB", "train")
    assert "--job (JOB): 'train' is not NAMESPACE/NAME" in run("show", "--kubeconfig=none")[2]
    monkeypatch.setenv("RANK_TABLE", "t")
    assert "not both" in run("show", "--kubeconfig=none")[2]


def test_links_take_their_view_from_the_flag_only(run, monkeypatch):
    asked = "links", *UB, "--layer=1", 2, 3
    simulated = EXAMPLES / "cut-link.yaml", "--links", 0, 0, 1
    plain = run(*asked), run(*simulated, program=simulator)
    monkeypatch.setenv("RANK", "0")
    assert (run(*asked), run(*simulated, program=simulator)) == plain
    assert run(*asked, "--rank=0")[1].startswith(
        "Ranks 2 and 3 have no link at layer 1, as seen by rank 0."
    )
    heading = "Links from rank 2 to rank 3 at layer 1, as seen by rank 2:\n"
    assert run(*asked, "--rank=2")[1] == heading + plain[0][1]
    assert "as seen by rank 1:" in run(*simulated, "--rank=1", program=simulator)[1]


def test_users_text_stays_text(run, tmp_path):
    name = '<a b="&">[red]\x1b[2J\n\ufffe机柜'
    spelt = '<a b="&">[red]\\x1b[2J\\n\\ufffe机柜'
    table = json.loads(json.dumps(table_v1([[1, 1]])).replace('"s0"', json.dumps(name)))
    (tmp_path / "t").write_text(json.dumps(table))
    assert spelt in run("show", "--rank-table=t")[1]
    for file in ("a.svg", "a.graphml", "a.json"):
        assert run("export", "--rank-table=t", file) == (0, "", "")
    assert spelt in set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert nx.read_graphml(tmp_path / "a.graphml").nodes["0"]["server_id"] == spelt
    assert load(tmp_path / "a.json").ranks[0].server_id == name


def test_the_picture_shows_cuts_and_stays_small(run, tmp_path):
    def count(text, style):
        return len(ElementTree.fromstring(text).findall(f".//*[@class='{style}']"))

    text = run(EXAMPLES / "cut-link.yaml", "--format=svg", program=simulator)[1]
    # One of each kind of line is in the legend.
    assert (count(text, "card"), count(text, "cut"), count(text, "fabric")) == (11, 1 + 1, 1)
    assert count(text, "edge") == 1 + 8 * 28 + 5 + 6
    export(load(*meshes(1024)), tmp_path / "a.svg")
    text = (tmp_path / "a.svg").read_text()
    assert count(text, "card") == 17
    assert {"Layer 0: 128 instances, 16 shown", "not shown: 64 more vertices"} <= {
        *ElementTree.fromstring(text).itertext()
    }


def test_a_failed_export_loses_nothing(run, tmp_path, monkeypatch):
    def full(_):
        yield "<svg"
        raise OSError(28, os.strerror(28))

    (old := tmp_path / "old.json").write_text(text := json.dumps(example("two-superpods")))
    assert "is an input" in run("export", "--rank-table=old.json", old)[2]
    monkeypatch.setattr(exporting, "svg", full)
    with pytest.raises(RankGraphError, match="No space left"):
        export(load(old), old, "svg")
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], text)


def test_an_export_keeps_a_link_and_a_mode(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link.json").symlink_to(real)
    export(graph := load(table_v1([[2]])), link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, load(real)) == (True, 0o600, graph)


def test_a_huge_mesh_is_refused_before_it_is_spelt_out():
    with pytest.raises(RankGraphError, match="the limit is 2000000"):
        load(table_v1([[2100]])).to_networkx()


def test_no_command_loads_networkx_or_the_simulator_before_it_runs():
    code = "import sys; from superpod.cli.root import superpod; list(superpod.commands.values())"
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)"])
    assert {b"superpod.cli.rankgraph", b"superpod.cli.doctor"} <= set(loaded.split())
    assert {b"networkx", b"simulator", b"pydantic"}.isdisjoint(loaded.split())


def test_the_page_names_every_flag_and_public_name():
    commands = (*rankgraph.commands.values(), simulator.commands["rankgraph"])
    names = {p.opts[-1] for c in commands for p in c.params if p.opts[-1].startswith("-")}
    names |= set(superpod.rankgraph.__all__)
    for kind in ("RankGraph", "RankView", "Builder"):
        names |= {name for name in vars(getattr(superpod.rankgraph, kind)) if name[0] != "_"}
    assert {name for name in names if not re.search(rf"{name}\b", PAGE)} == set()


def test_the_pages_examples_give_what_it_shows_at_80_columns(run, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    monkeypatch.setattr(tables, "screen_width", lambda: 80)
    blocks = "".join(re.findall(r"```console\n(.*?)```", PAGE, re.S))
    sessions = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", blocks, re.M)
    assert len(sessions) >= 4
    for line, shown in sessions:
        program, _, *args = shlex.split(line)
        _, out, err = run(*args, program=simulator if program == "superpod-sim" else product)
        assert out + err == shown
    for code in re.findall(r"```python\n(.*?)```", PAGE, re.S):
        monkeypatch.setattr(sys, "stdout", printed := io.StringIO())
        exec(code, {})
        assert printed.getvalue().splitlines() == re.findall(r"^print.*  # (.*)", code, re.M)
