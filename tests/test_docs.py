"""The manual's links lead somewhere, its commands work, and it leaves no public name out."""

import contextlib
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import click
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

import superpod.ubse
from simulator.cli.root import simulator
from simulator.scenario.schema import json_schema
from superpod.cli.root import superpod as product
from superpod.doctor.findings import CODES
from testing.cpupin.machines import Machine
from testing.cpupin.objects import policy_wheel
from testing.example_page import EXPECTED

ROOT = Path(__file__).parents[1]
PROGRAMS = {"superpod": product, "superpod-sim": simulator}
# The manual writes these words in capitals where readers must fill in their own.
PLACEHOLDERS = {"CALL": "local-node", "CONFIGMAP": "record", "NODE=ID": "node1=0"}
PLACEHOLDERS["$(sinfo --version)"] = "slurm 25.05.1"
# These commands need no cluster or hardware, and end by themselves within seconds.
RUNNABLE = re.compile(
    r"superpod (crds|rankgraph (?!.*--job)|cpupin (topology|plan|hook .*--domain-file))"
    r"|superpod-sim (demo|generate|rankgraph|run|scenarios|schema)"
)


class Page:
    """Holds the parts of one Markdown file that the tests look at."""

    def __init__(self, path):
        self.text = path.read_text()
        blocks = MarkdownIt("commonmark").enable("table").parse(self.text)
        inline = [child for block in blocks for child in block.children or ()]
        self.links = [token.attrs["href"] for token in inline if token.type == "link_open"]
        self.code_spans = [token.content for token in inline if token.type == "code_inline"]
        self.shell_lines = [line for b in blocks if b.type == "fence" for line in shell_lines(b)]
        titles = [b for a, b in itertools.pairwise(blocks) if a.type == "heading_open"]
        self.anchors = set(map(anchor, titles))


def anchor(title):
    """Return the anchor that GitHub gives a heading."""
    text = "".join(token.content for token in title.children)
    return re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")


def shell_lines(fence):
    lines = fence.content.replace("\\\n", "").splitlines()
    if fence.info == "console":
        return [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    return lines if fence.info == "sh" else []


def pipelines(line):
    """Yield each pipeline of a shell line that calls our programs, as the words of those calls."""
    if "superpod" not in line:
        return
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    for pipeline in split(lexer, {"&&", "||", ";", ">"}):
        if calls := list(filter(None, map(our_call, split(pipeline, {"|"})))):
            yield calls


def split(words, separators):
    groups = itertools.groupby(words, separators.__contains__)
    return [list(group) for is_separator, group in groups if not is_separator]


def our_call(words):
    program, *args = words[1:] if words[:2] == ["kubectl", "superpod"] else words
    if Path(program).name in PROGRAMS and args:
        return Path(program).name, *(PLACEHOLDERS.get(arg, arg) for arg in args)
    return None


def documented(lines_of):
    """Return each distinct pipeline in those lines of all pages, as a test parameter."""
    lines = [line for page in PAGES.values() for line in lines_of(page)]
    found = {" | ".join(map(" ".join, p)): p for line in lines for p in pipelines(line)}
    return [pytest.param(pipeline, id=name) for name, pipeline in found.items()]


def parse(program, *args):
    """Check the arguments as the program does, without running its command."""
    command, context = PROGRAMS[program], None
    while isinstance(command, click.Group) and args:
        context = click.Context(command, context)
        _, command, args = command.resolve_command(context, list(args))
    if not isinstance(command, click.Group):
        command.make_context(command.name, list(args), context).close()


@contextlib.contextmanager
def standard_input(text):
    """Put the text on file descriptor 0, which the commands read directly."""
    with tempfile.TemporaryFile("w+") as file, os.fdopen(os.dup(0)) as original:
        file.write(text)
        file.seek(0)
        os.dup2(file.fileno(), 0)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 0)


def subcommands(group):
    for command in getattr(group, "commands", {}).values():
        yield command
        yield from subcommands(command)


def is_broken(folder, link):
    url = urlsplit(link)
    target = (folder / url.path).resolve()
    if url.fragment:
        return target not in PAGES or url.fragment not in PAGES[target].anchors
    return not target.exists()


PAGES = {path: Page(path) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])}
MANUAL = "\n".join(page.text for page in PAGES.values())
EXAMPLES = documented(lambda page: page.shell_lines)


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """Work in a folder that has the files which the examples name, and with no settings."""
    shutil.copytree(ROOT / "examples/rankgraph", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "fixtures/cpupin", tmp_path / "fixtures/cpupin")
    monkeypatch.chdir(tmp_path)
    for command in (*subcommands(product), *subcommands(simulator)):
        for param in command.params:
            monkeypatch.delenv(param.envvar or "-", raising=False)
    return tmp_path


def test_every_link_of_a_page_leads_to_a_file_and_a_heading():
    broken = [
        (path.name, link)
        for path, page in PAGES.items()
        for link in page.links
        if not urlsplit(link).scheme
        and is_broken(path.parent, path.name + link if link.startswith("#") else link)
    ]
    assert broken == []


def test_every_link_from_charts_examples_and_code_leads_to_a_file_and_a_heading():
    folders = "charts", "examples", "superpod", "simulator", "tools"
    search = ["grep", "-rIohE", r"\bdocs/[A-Za-z0-9_/.#-]*[a-z0-9]", *folders]
    links = set(subprocess.check_output(search, cwd=ROOT, text=True).split())
    assert "docs/guides/alerts.md#superpodfabricunhealthy" in links
    assert {link for link in links if is_broken(ROOT, link)} == set()


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in PAGES[ROOT / "README.md"].links}
    assert PAGES.keys() - listed == {ROOT / "README.md"}


def test_every_path_of_the_repository_that_a_page_names_exists():
    folders = r"(benchmarks|charts|docs|e2e|examples|fixtures|simulator|superpod|test\w+|tools)/"
    words = {word for page in PAGES.values() for span in page.code_spans for word in span.split()}
    paths = {word for word in words if re.match(folders, word)}
    assert "superpod/controller/reconciler.py" in paths
    assert {path for path in paths if not (ROOT / path).exists()} == set()


@pytest.mark.parametrize("name", ["README.md", "CONTRIBUTING.md"])
def test_the_test_command_is_the_one_that_ci_runs(name):
    (line,) = [line for line in PAGES[ROOT / name].shell_lines if line.endswith("nox")]
    assert f"\n{line} || exit\n" in (ROOT / ".ci/run").read_text()


@pytest.mark.parametrize("pipeline", EXAMPLES)
def test_an_example_parses(pipeline, readers_folder):
    for call in pipeline:
        parse(*call)


@pytest.mark.parametrize("pipeline", documented(lambda page: page.code_spans))
def test_a_command_in_running_text_parses(pipeline, readers_folder):
    for call in pipeline:
        # A sentence may name a command without its required arguments.
        with contextlib.suppress(click.MissingParameter):
            parse(*call)


@pytest.mark.parametrize(
    "pipeline",
    [p for p in EXAMPLES if all(RUNNABLE.match(" ".join(call)) for call in p.values[0])],
)
def test_an_example_that_needs_no_cluster_runs(pipeline, readers_folder, monkeypatch):
    monkeypatch.setenv("SYSFS", str(Machine(readers_folder / "sys", cores=8).root))
    monkeypatch.syspath_prepend(policy_wheel(readers_folder / "policy.whl"))
    before, output = set(readers_folder.iterdir()), ""
    for program, *args in pipeline:
        with standard_input(output):
            result = CliRunner().invoke(
                PROGRAMS[program], args, catch_exceptions=False, standalone_mode=False
            )
        assert (result.exit_code, result.return_value or 0) == (0, 0), result.output
        output = result.stdout
    assert result.output or set(readers_folder.iterdir()) != before


def test_every_finding_of_doctor_is_in_its_table():
    assert CODES.keys() - set(PAGES[ROOT / "docs/guides/status.md"].code_spans) == set()


def test_every_flag_metric_and_public_name_is_in_the_manual():
    commands = [*subcommands(product), *subcommands(simulator)]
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
    names = "scenarios", "metrics", "ubs-engine", "objects"
    page = "".join(PAGES[ROOT / f"docs/reference/{name}.md"].text for name in names)
    assert {word for word in words if not re.search(rf"(?<![\w-]){word}(?![\w-])", page)} == set()
