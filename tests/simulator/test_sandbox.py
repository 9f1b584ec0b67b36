"""The parts of the sandbox that need no server. e2e/test_sandbox.py runs the whole of it."""

import asyncio
import bz2
import functools
import hashlib
import http.server
import io
import json
import subprocess
import sys
import tarfile
import threading

import pytest

from simulator.sandbox.banner import banner
from simulator.sandbox.cluster import Sandbox
from simulator.sandbox.download import download, packages_for
from simulator.sandbox.errors import SandboxError
from simulator.sandbox.folder import Folder
from simulator.sandbox.programs import KUBERNETES
from simulator.sandbox.servers import free_port
from simulator.sandbox.step_socket import Outcome, listen, send
from simulator.scenario.arguments import read_step
from simulator.scenario.errors import ScenarioError
from simulator.scenario.loading import parse
from simulator.scenario.target import Target
from superpod.runtime.errors import UsageError
from testing.processes import clean_environment


def scenario(superpods="[{nodes: 2}]", timeline="[]"):
    return parse(f"version: 1\nsuperPods: {superpods}\ntimeline: {timeline}".encode(), "test")


@pytest.mark.parametrize(
    ("words", "in_a_file"),
    [
        ("cut-link nodes=node1,node2 for=5m", "{do: cut-link, nodes: [node1, node2], for: 5m}"),
        ("isolate nodes=node1", "{do: isolate, nodes: [node1]}"),
        ("label node=node1 value=007", "{do: label, node: node1, value: '007'}"),
        ("taint node=node1 value=", "{do: taint, node: node1, value: ''}"),
        ("skew-clock by=-1h", "{do: skew-clock, by: -1h}"),
    ],
)
def test_a_step_on_the_command_line_is_the_one_in_a_file(words, in_a_file):
    assert (read_step(words.split()),) == scenario(timeline=f"[{in_a_file}]").timeline


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lose-node nod=node1", "unknown key 'nod'; did you mean 'node'?"),
        ("lose-node node1", "'node1' is not KEY=VALUE"),
        ("lose-node", "the key 'node' is missing"),
        ("lose-node node=a node=b", "the key 'node' is given twice"),
        ("lose-node node=a,b", "node: expected"),
        ("lose-node node=a for=5", "for: '5' has no unit; did you mean '5s'?"),
        ("lose-node node=a at=5s", "the step happens now"),
        ("wait expect=x", "only works in a scenario file"),
    ],
)
def test_a_bad_step_is_refused_with_its_cause(words, message):
    with pytest.raises(ScenarioError) as error:
        read_step(words.split())
    assert message in str(error.value)


@pytest.mark.parametrize(
    "superpods", ["[{nodes: [a, b]}]", "[{nodes: 1}, {nodes: 2, clos: true}]", "[{nodes: 0}]"]
)
def test_the_banner_suggests_a_step_that_suits_the_scenario(tmp_path, superpods):
    played = scenario(superpods)
    text = banner(Sandbox(played, Folder(tmp_path), tmp_path, None), "http://page", 1)
    (line,) = [line for line in text.splitlines() if "superpod-sim do" in line]
    target, step = Target(played), read_step(line.split()[2:])
    target.build()
    step.check(target)
    assert step.needs > target.scope or step.apply(target)


def test_a_folder_with_other_files_is_refused_and_left_alone(tmp_path):
    (tmp_path / "state").mkdir()
    with pytest.raises(UsageError, match="neither empty nor a sandbox"), Folder(tmp_path).claimed():
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_only_the_folders_own_processes_are_ended_and_edited_examples_stay(tmp_path):
    ours, theirs = Folder(tmp_path / "a"), Folder(tmp_path / "ab")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=theirs.environment) as other:
        with ours.claimed():
            ours.add_commands_and_examples(tmp_path / "kubectl")
            (ours.examples / "train.yaml").write_text("mine")
        with (
            subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=ours.environment),
            ours.claimed() as ended,
        ):
            ours.add_commands_and_examples(tmp_path / "kubectl")
        assert (ended, other.poll()) == (1, None)
    assert (ours.examples / "train.yaml").read_text() == "mine"


def test_do_tells_of_a_delay_and_needs_no_working_directory(tmp_path, monkeypatch):
    (tmp_path / "state").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("simulator.sandbox.step_socket._USUAL_TIME", 0.01)
    told = threading.Event()

    async def apply(words):
        assert await asyncio.to_thread(told.wait, 30)
        return Outcome(0, words[0])

    async def exchange():
        async with await listen(apply):
            (gone := tmp_path / "gone").mkdir()
            monkeypatch.chdir(gone)
            gone.rmdir()
            return await asyncio.to_thread(send, tmp_path, ["wait"], told.set)

    assert asyncio.run(exchange()) == Outcome(0, "wait")


@pytest.fixture
def channel(tmp_path):
    """A conda channel in a folder, with one package that has every program."""
    about = {"name": "servers", "version": "1", "build": "0", "build_number": 0, "depends": []}
    about |= {"subdir": "noarch", "noarch": "generic"}
    programs = [f"bin/{name}" for name in KUBERNETES]
    paths = [{"_path": path, "path_type": "hardlink"} for path in programs]
    files = dict.fromkeys(programs, "program") | {"info/index.json": json.dumps(about)}
    files["info/paths.json"] = json.dumps({"paths_version": 1, "paths": paths})
    archive = tmp_path / "channel/noarch/servers-1-0.tar.bz2"
    archive.parent.mkdir(parents=True)
    with tarfile.open(archive, "w:bz2") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    about["sha256"] = hashlib.sha256(archive.read_bytes()).hexdigest()
    (archive.parent / "repodata.json").write_text(json.dumps({"packages": {archive.name: about}}))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=archive.parents[1])
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield (
            f"http://127.0.0.1:{server.server_port}",
            archive,
            f"servers[sha256={about['sha256']}]",
        )
        server.shutdown()


def test_the_servers_are_downloaded_once(tmp_path, channel):
    (url, archive, pin), said = channel, []
    folder = download(tmp_path / "cache", [pin], said.append, url)
    assert (folder / "etcd").read_text() == "program"
    archive.unlink()
    assert download(tmp_path / "cache", [pin], said.append, url) == folder
    assert len(said) == 1


@pytest.mark.parametrize("trouble", ["changed archive", "other build", "offline"])
def test_a_download_that_fails_installs_nothing_and_says_what_to_supply(tmp_path, channel, trouble):
    url, archive, pin = channel
    if trouble == "changed archive":
        archive.write_bytes(
            bz2.compress(bz2.decompress(archive.read_bytes()).replace(b"program", b"malware"))
        )
    packages = packages_for("Linux", "x86_64") if trouble == "other build" else [pin]
    url = f"http://127.0.0.1:{free_port()}" if trouble == "offline" else url
    with pytest.raises(SandboxError, match="set KUBEBUILDER_ASSETS to a folder with etcd, kube-"):
        download(tmp_path / "cache", packages, print, url)
    assert list((tmp_path / "cache").glob("kubernetes-*")) == []


@pytest.mark.parametrize(
    ("words", "variables", "message"),
    [
        ("up", {"KUBEBUILDER_ASSETS": "."}, "has no executable etcd, kube-apiserver, kube-"),
        ("up", {"VOLCANO_BIN": "."}, "has no executable vc-scheduler"),
        ("up large.yaml", {}, "at most 256 nodes, not 257"),
        ("up --dir large.yaml", {}, "large.yaml is a file; choose another --dir"),
        ("up --dir 12:30", {}, "PATH and KUBECONFIG cannot hold the ':'"),
        ("do wait", {}, ".local/state/superpod/sandbox; start one with `superpod-sim up`"),
    ],
)
def test_a_command_that_cannot_work_says_why_and_makes_nothing(tmp_path, words, variables, message):
    (tmp_path / "large.yaml").write_text("{version: 1, superPods: [{nodes: 257, clos: true}]}")
    result = subprocess.run(
        [sys.executable, "-m", "simulator", *words.split()],
        env=clean_environment(tmp_path, **variables),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["large.yaml"]
