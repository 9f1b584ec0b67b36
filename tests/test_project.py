"""The docs and the pins say what the code does."""

import json
import re
import tomllib
from pathlib import Path
from typing import get_args

import yaml
from packaging.requirements import Requirement

import superpod.ubse
from simulator.cli.root import simulator
from simulator.scenario.expectation import Outcome
from simulator.scenario.schema import json_schema
from superpod.cli.root import superpod as product
from testing.example_page import EXPECTED
from tools.charts import generated_files
from tools.mutants import MUTANTS

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]}
MANUAL = "\n".join(PAGES.values())


def test_the_pins_satisfy_every_dependency_and_hold_versions_only():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = dict(re.fullmatch(r"([\w-]+)==([\w.]+)", line).groups() for line in lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, project["dependencies"]):
        assert pins[requirement.name] in requirement.specifier


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    linked = {
        (path, (path.parent / target).resolve())
        for path, text in PAGES.items()
        for target in re.findall(r"\]\((?!https:|#)([^)#]+)", text)
    }
    assert [target for _, target in linked if not target.exists()] == []
    assert {(ROOT / "README.md", page) for page in ROOT.glob("docs/**/*.md")} <= linked


def test_every_flag_metric_and_public_name_is_in_the_manual():
    commands = [product, simulator]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
    del commands[:2]
    names = {param.opts[-1] for c in commands for param in c.params if param.opts[-1][0] == "-"}
    source = "".join(path.read_text() for path in ROOT.glob("superpod/**/*.py"))
    names |= {f"{n}(_total)?" for n in re.findall(r'"(superpod_[a-z]+_[a-z_]+)"', source)}
    names |= {*re.findall(r"# TYPE (\w+)", EXPECTED), *superpod.ubse.__all__}
    assert {name for name in names if not re.search(rf"{name}\b", MANUAL)} == set()


def test_the_published_schema_is_current_and_each_of_its_words_is_in_the_manual():
    schema = json_schema()
    assert json.loads((ROOT / "docs/scenario.schema.json").read_text()) == schema
    records = [schema, *schema["$defs"].values()]
    fields = [(key, field) for r in records for key, field in r.get("properties", {}).items()]
    words = {w for key, f in fields for w in (key, f.get("const", key), *f.get("enum", ()))}
    page = PAGES[ROOT / "docs/reference/scenarios.md"] + PAGES[ROOT / "docs/reference/metrics.md"]
    page += PAGES[ROOT / "docs/reference/ubs-engine.md"] + PAGES[ROOT / "docs/reference/objects.md"]
    assert {word for word in words if not re.search(rf"(?<![\w-]){word}(?![\w-])", page)} == set()


def test_every_planted_bug_still_has_its_one_place():
    for mutant in MUTANTS:
        source = (ROOT / "superpod" / mutant.file).read_text()
        assert source.count(mutant.right) == 1, mutant.name
        compile(source.replace(mutant.right, mutant.wrong), mutant.file, "exec")


def test_a_scenario_can_expect_every_reason_that_the_controller_gives():
    paths = [*ROOT.glob("superpod/topology/**/*.py"), *ROOT.glob("superpod/controller/plan/*.py")]
    source = "".join(path.read_text() for path in paths)
    verdicts = re.findall(r'Verdict\(\s*"\w+", "(\w+)"|\("([A-Z]\w+)", "[^"]+"\):', source)
    reasons = {*map("".join, verdicts), *re.findall(r'^    "(\w+)": "', source, re.MULTILINE)}
    constants = (ROOT / "superpod/api/superpod.py").read_text().partition("The reasons")[2]
    reasons.update(re.findall(r'^[A-Z_]+ = "(\w+)"', constants, re.MULTILINE))
    assert reasons == set(get_args(Outcome)) - {"True", "False", "Unknown", "absent"}


def test_the_charts_have_current_copies_and_our_version():
    assert [path for path, text in generated_files().items() if path.read_text() != text] == []
    assert set(ROOT.glob("charts/*/crds/*")) <= generated_files().keys()
    for path in ROOT.glob("charts/*/Chart.yaml"):
        chart = yaml.safe_load(path.read_text())
        assert chart["version"] == chart["appVersion"] == superpod.__version__
