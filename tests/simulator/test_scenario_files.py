import contextlib
import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from simulator.fuzz.schedules import generate, schedule
from simulator.hardware.fabric import GI
from simulator.scenario.loading import built_in_names, built_in_text, load, parse
from simulator.scenario.model import Scenario
from simulator.scenario.schema import json_schema
from simulator.scenario.steps import STEPS
from simulator.scenario.writing import dump, dump_json
from superpod.runtime.errors import UsageError

STORED = Path(__file__).parents[2] / "fixtures/scenarios"
VALIDATOR = jsonschema.Draft202012Validator(json_schema())
HEAD = "version: 1\nsuperPods:\n  - {superPodId: 0, nodes: 3}\n"
CLEAN = """\
version: 1
name: Café 机架 😀
superPods:
  - {superPodId: 0, nodes: 2, memory: 256Gi}
  - {superPodId: 1, nodes: 2, memory: 256Gi}
timeline:
  - {at: 90s, do: label, node: node1, value: "007"}
"""


def read(text):
    return parse(text.encode(), "f.yaml")


def test_values_are_what_their_text_says():
    scenario = read(CLEAN.replace('"007"', "007"))
    assert (scenario.super_pods[0].super_pod_id, scenario.super_pods[0].memory) == (0, 256 * GI)
    assert (scenario.timeline[0].at, scenario.timeline[0].value) == (90, "007")
    for word in ("no", "1.10", "0x1F", "1e3", "1_000"):
        assert read(CLEAN.replace('"007"', word)).timeline[0].value == word


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("do: label", "do: Label").encode(),
        f"%YAML 1.1\n---\n# why\n{CLEAN.strip()}  # so\n...\n---\n".encode(),
        CLEAN.replace("0, nodes: 2", "'0', nodes: \"2\"").encode(),
        CLEAN.replace("256Gi", "256 GiB").replace("90s", "1m 30s").encode(),
        CLEAN.replace("256Gi", "0.25Ti").replace("timeline", "seed:\ntimeline").encode(),
        CLEAN.replace("- {superPodId: 0", "- &rack {superPodId: 0")
        .replace("{superPodId: 1, nodes: 2, memory: 256Gi}", "{<<: *rack, superPodId: 1}")
        .encode(),
        f"x-notes: [anything, {{at: all}}]\n{CLEAN}".encode(),
        json.dumps({"$schema": "s.json"} | yaml.safe_load(CLEAN), indent="\t").encode("utf-8-sig"),
        json.dumps(yaml.safe_load(CLEAN), separators=(",", ":"), ensure_ascii=False).encode(),
    ],
    ids=lambda data: "",
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(data):
    assert parse(data, "f.yaml") == read(CLEAN)


def step(text):
    return f"{HEAD}timeline:\n  - {text}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ": the file is empty"),
        ("hello", ":1:1: expected a mapping, but found 'hello'"),
        ("superPods: []", ":1:1: the key 'version' is missing: start with `version: 1`"),
        ("version: 2\nfuture: x", ":1:10: this release reads scenario version 1, not '2'"),
        ("version: 1\nsuperpods: []", ":2:1: unknown key 'superpods'; did you mean 'superPods'?"),
        ("version: 1\nsuperPods: []", ":1:1: superPods is empty"),
        (f"{HEAD}version: 1", ":4:1: the key 'version' is on line 1 already"),
        (f"{HEAD}---\n{HEAD}", ":5:1: a second document starts here"),
        (f"{HEAD}\t- x", ":4:1: not valid YAML: .*indent with spaces"),
        (f"{HEAD}name:\xa0a\nseed: 1", ":5:1: not valid YAML: .*no-break space"),
        (f"{HEAD}name: a\0", ":4:8: a control character"),
        (f"{HEAD}name: &a [*a]", ":4:11: no anchor &a is complete"),
        (f"{HEAD}  - {{superPodId: 0, nodes: 1}}", ":4:5: there is already a SuperPod named '0'"),
        (f"{HEAD}  - {{nodes: [node2]}}", ":4:5: there is already a node named 'node2'"),
        (
            f"{HEAD}  - {{nodes: [Node_X]}}",
            r":4:14: superPods\[1\].nodes\[0\]: 'Node_X' is not a name",
        ),
        (f"{HEAD}  - {{nodes: 1, superPodId: 70000}}", ":4:28: .*from 0 to 65535"),
        (f"{HEAD}  - {{nodes: 1, memory: 256GB}}", ":4:24: .*did you mean '256Gi'"),
        (f"{HEAD}  - {{nodes: 1, memory: 256}}", ":4:24: .*only 256 bytes; did you mean '256Gi'"),
        (f"{HEAD}  - {{nodes: 1, used: 1Ti}}", ":4:5: node4 cannot use more memory"),
        (f"{HEAD}  - {{nodes: 1, clos: maybe}}", ":4:22: .*neither true nor false"),
        (f"{HEAD}controller: {{staleAfter: 1m}}", ":4:13: healthy reports would go stale"),
        (f"{HEAD}controller: {{replicas: 2, leaderElect: no}}", ":4:13: several replicas need"),
        (f"{HEAD}controller: {{tierLabels: [rack]}}", ":4:26: controller.tierLabels: .*'rack'"),
        (f"{HEAD}  - {{nodes: 1, labels: {{a b: c}}}}", ":4:.*'a b' is not a label's key"),
        (step("{do: label-tier, key: rack}"), ":5:5: give either nodes or superPod"),
        (step("{do: label-tier, key: unifiedbus.com/superpod}"), ":5:27: .*set it with `label`"),
        (step("{expect: {parents: {0: {rack: r1}}}}"), ":5:.*there is no tier 'rack'; list it"),
        (step("{at: 90, do: lose-lease}"), ":5:10: .*no unit; did you mean '90s'"),
        (step("{do: cutlink}"), ":5:10: .*did you mean 'cut-link'"),
        (step("{cut-link: [node1, node2]}"), ":5:6: .*add `do: cut-link`"),
        (step("{do: cut-link, node: node1}"), ":5:20: .*did you mean 'nodes'"),
        (step("{do: cut-link, nodes: [node1]}"), ":5:5: a link has two nodes, not 1"),
        (step("{do: cut-link, nodes: [node1, nod2]}"), ":5:35: there is no node 'nod2'.*'node2'"),
        (
            step("{do: label, node: node1, value: }"),
            ":5:37: .*expected a single value, but found nothing",
        ),
        (step("{do: label, node: node9, value: 1}"), ":5:23: there is no node 'node9'"),
        (step("{do: return, node: node1, name: x}"), ":5:37: there is no borrow 'x'"),
        (step("{do: ubse, fault: grabled}"), ":5:23: .*did you mean 'garbled'"),
        (step("{do: ubse, fault: down, call: shm_list}"), ":5:35: call goes only with"),
        (step("{do: api, fault: 410, for: 1m}"), ":5:5: 410 hits the watches open"),
        (step("{expect: {superPods: {0: [nod1]}}}"), ":5:31: there is no node 'nod1'"),
        (step("{expect: {conditions: {0: {Healthy: true}}}}"), ":5:32: .*'FabricHealthy'"),
        (step("{expect: {conditions: {0: {FabricHealthy: Ture}}}}"), ":5:47: .*mean 'True'"),
        (step("{expect: {superPods: {superpod-0: 0}}}"), ":5:14: no node ever has .*mean '0'"),
        (step("{expect: {conditions: {0: {}}}}"), ":5:14: this expects nothing"),
        (step("{do: add-hypernode, name: x, nodes: nod1}"), ":5:41: there is no node 'nod1'"),
        (step("{expect: {within: 1m}}"), ":5:14: this expects nothing"),
        (step("{at: 2m, do: lose-lease}") + "duration: 1m", ":5:5: this step comes after"),
        (
            step(
                "{at: 2m, do: lose-node, node: node1}\n  - {at: 1m, do: remove-node, node: node1}"
            ),
            ":5:35: there is no node 'node1' at this point",
        ),
    ],
    ids=lambda value: "",
)
def test_a_mistake_gets_its_file_place_and_cause(text, message):
    with pytest.raises(UsageError, match=f"^f.yaml{message}"):
        read(text)


def test_another_encoding_is_named():
    with pytest.raises(UsageError, match=r"f\.yaml:4:10: not UTF-8"):
        parse(f"{HEAD}name: Café".encode("cp1252"), "f.yaml")


BOMB = "x-0: &a0 [x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (HEAD + "#" * 2**20, "limit of 1 MiB"),
        ("[" * 500_000, "limit of 20 levels"),
        (BOMB, "limit of 200000 values"),
        (f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 1000}]", "limit of 16 MiB of text"),
        (
            "x-0: &a0 [x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)),
            "20 levels",
        ),
        (f"{HEAD}  - {{nodes: 99999999999}}", "from 0 to 10000"),
        (HEAD + "  - {nodes: 1000, clos: true}\n" * 10, "limit of 10000"),
        (f"{HEAD}  - {{nodes: 65}}", "limit is 64 nodes in a full mesh"),
        (f"{HEAD}timeline: [{'{},' * 10_001}]", "the limit is 10000"),
        (step("{at: 169h}"), "between 0s and 168h"),
        (step("{at: 100h, do: lose-node, node: node1, for: 100h}"), "limit of 168h"),
    ],
    ids=lambda value: "",
)
def test_limits(text, limit):
    with pytest.raises(UsageError, match=limit):
        read(text)


def test_a_count_stands_for_like_superpods():
    scenario = read(
        f"{HEAD}  - {{superPodId: 40, mindClusterId: 7, count: 2, nodes: 2}}\n"
        "  - {name: rack, count: 2, nodes: 1}\n  - {count: 2, nodes: 1}"
    )
    assert [
        (name, spec.super_pod_id, spec.mind_cluster_id, [node.name for node in nodes])
        for name, spec, nodes in scenario.domains()
    ][1:] == [
        ("40", 40, 7, ["node4", "node5"]),
        ("41", 41, 8, ["node6", "node7"]),
        ("rack-0", None, None, ["node8"]),
        ("rack-1", None, None, ["node9"]),
        ("5", None, None, ["node10"]),
        ("6", None, None, ["node11"]),
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{count: 2, nodes: [a, b]}", "with count, give nodes as a number"),
        ("{count: 1250, nodes: 8}", "past the limit of 10000"),
        ("{superPodId: 65535, count: 2, nodes: 1}", "past the limit of 65535"),
        (f"{{name: {'a' * 62}, count: 2, nodes: 1}}", "longer than 63"),
        ("{superPodId: 0, count: 2, nodes: 1}", "already a SuperPod named '0'"),
    ],
)
def test_mistakes_about_a_count_are_named(entry, message):
    with pytest.raises(UsageError, match=f"f.yaml:4:5: .*{message}"):
        read(f"{HEAD}  - {entry}")


def test_an_endless_or_missing_file(tmp_path):
    for source, cause in {
        "/dev/zero": "limit of 1 MiB",
        str(tmp_path): "Is a directory",
        "cutlink": "did you mean 'cut-link'",
        "gone.yaml": "^gone.yaml: No such file or directory$",
    }.items():
        with pytest.raises(UsageError, match=cause):
            load(source)


@given(st.sampled_from(built_in_names()), st.data())
def test_any_damage_gives_a_scenario_or_a_usage_error(name, data):
    words = re.split(r"(\W)", built_in_text(name).decode())
    for _ in range(data.draw(st.integers(1, 3))):
        replacement = st.sampled_from(words) | st.text(max_size=3) | st.sampled_from("[]{}&*!|>'\"")
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(replacement)
    with contextlib.suppress(UsageError):
        assert isinstance(read("".join(words)), Scenario)


@given(st.integers(0, 2**32))
def test_generated_scenarios_read_back_equal_and_fit_the_schema(seed):
    for scenario in (schedule(seed), generate(2, 3, 12, seed)):
        assert read(dump(scenario)) == read(dump_json(scenario)) == scenario
    VALIDATOR.validate(yaml.safe_load(dump(scenario)))
    assert len(scenario.timeline) == 12


@pytest.mark.parametrize("name", built_in_names())
def test_built_in_scenarios_fit_the_schema_and_read_back_equal(name):
    VALIDATOR.validate(json.loads(json.dumps(yaml.safe_load(built_in_text(name)))))
    scenario = parse(built_in_text(name), name)
    assert scenario.name == name
    assert read(dump(scenario)) == scenario


@pytest.mark.parametrize(
    "text", [step("{do: cutlink}"), step("{at: 90}"), step("{do: label}"), f"{HEAD}x: 1"]
)
def test_the_schema_refuses_mistakes(text):
    VALIDATOR.check_schema(VALIDATOR.schema)
    assert not VALIDATOR.is_valid(yaml.safe_load(text))


def test_stored_files_of_version_1_open_whole():
    actions = set()
    for path in STORED.glob("version-1*.yaml"):
        stored, scenario = yaml.safe_load(path.read_text()), read(path.read_text())
        assert yaml.safe_load(dump(scenario)) == stored
        actions |= {step["do"] for step in stored["timeline"]}
    assert actions == set(STEPS)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("jobs: [{name: a, replicas: 1, npus: 9}]", "no node has 9 NPUs"),
        ("jobs: [{name: a, replicas: 1, minReplicas: 2}]", "more than its 1 replicas"),
        ("jobs: [{name: a, replicas: 3, partitionSize: 2}]", "does not divide its 3 replicas"),
        ("jobs: [{name: a, replicas: 2, framework: pytorch}]", "needs kind: AscendJob"),
        ("jobs: [{name: a, replicas: 1, kind: AscendJob}]", "give at least 2 replicas"),
        ("jobs: [{name: a, replicas: 2, kind: AscendJob, tier: rack}]", "only as a number"),
        ("jobs: [{name: a, replicas: 3, spBlock: 16}]", "a multiple of 8 that divides 24"),
        ("jobs: [{name: a, replicas: 3, spBlock: 24, raBlock: 16}]", "and divide spBlock"),
        ("jobs: [{name: a, replicas: 1}, {name: a, replicas: 2}]", "already a job named 'a'"),
        ("timeline: [{do: fail-npu, node: node1, npu: 8}]", "node1 has 8 NPUs; they count from 0"),
        ("timeline: [{do: delete-job, job: a}]", "there is no job 'a'; list it under jobs"),
        ("timeline: [{expect: {jobs: {a: {replicas: 0}}}}]", "there is no job 'a'"),
        ("timeline: [{do: kill-elastic}]", "runs only if there are jobs"),
    ],
)
def test_mistakes_about_jobs_are_named(tmp_path, rest, message):
    path = tmp_path / "jobs.yaml"
    path.write_text(f"version: 1\nsuperPods: [{{nodes: 2, npus: 8}}]\n{rest}\n")
    with pytest.raises(UsageError, match=rf"jobs.yaml:3:.*{message}"):
        load(str(path))
