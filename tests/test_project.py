"""The pins, the mutants, the scenario format and the charts keep in step with the code."""

import re
import tomllib
from pathlib import Path
from typing import get_args

import yaml
from packaging.requirements import Requirement

import superpod
from simulator.scenario.expectation import Outcome
from tools.charts import generated_files
from tools.mutants import MUTANTS

ROOT = Path(__file__).parents[1]


def test_the_pins_satisfy_every_dependency_and_hold_versions_only():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = dict(re.fullmatch(r"([\w-]+)==([\w.]+)", line).groups() for line in lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, project["dependencies"]):
        assert pins[requirement.name] in requirement.specifier


def test_every_planted_bug_still_has_its_one_place():
    for mutant in MUTANTS:
        source = (ROOT / "superpod" / mutant.file).read_text()
        assert source.count(mutant.right) == 1, mutant.name
        compile(source.replace(mutant.right, mutant.wrong), mutant.file, "exec")


def test_a_scenario_can_expect_every_reason_that_the_controller_gives():
    paths = [*ROOT.glob("superpod/topology/**/*.py"), *ROOT.glob("superpod/controller/plan/*.py")]
    source = "".join(path.read_text() for path in paths)
    headed = r'\("([A-Z]\w+)", "[^"]+"\):|\["([A-Z]\w+)", .+\] = '
    verdicts = re.findall(rf'Verdict\(\s*"\w+", "(\w+)"|{headed}', source)
    reasons = {*map("".join, verdicts), *re.findall(r'^    "(\w+)": "', source, re.MULTILINE)}
    constants = (ROOT / "superpod/api/superpod.py").read_text().partition("\nSource = ")[2]
    reasons.update(re.findall(r'^[A-Z_]+ = "(\w+)"', constants, re.MULTILINE))
    assert reasons == set(get_args(Outcome)) - {"True", "False", "Unknown", "absent"}


def test_the_charts_have_current_copies_and_our_version():
    assert [path for path, text in generated_files().items() if path.read_text() != text] == []
    assert set(ROOT.glob("charts/*/crds/*")) <= generated_files().keys()
    for path in ROOT.glob("charts/*/Chart.yaml"):
        chart = yaml.safe_load(path.read_text())
        assert chart["version"] == chart["appVersion"] == superpod.__version__
