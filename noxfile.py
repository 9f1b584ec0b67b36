"""`nox` alone runs the linters and the tests. `nox -l` lists the other sessions."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import nox

nox.options.sessions = ["lint", "tests"]
nox.options.reuse_venv = "yes"

PROJECT = nox.project.load_toml("pyproject.toml")
KUBERNETES = os.environ.get("KUBERNETES_VERSION", "1.34.3")
DEMO_SECONDS = 10


def install(session, group):
    tools = nox.project.dependency_groups(PROJECT, group)
    session.install("--quiet", "--constraint=requirements.txt", "--editable=.", *tools)


@nox.session
def lint(session):
    """Run ruff, strict mypy and the import contracts."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def tests(session):
    """Run the unit, property and simulation tests. They need no cluster."""
    install(session, "test")
    session.run("pytest", "-q", *(session.posargs or ["--numprocesses=auto", "--maxprocesses=4"]))


@nox.session
def e2e(session):
    """Run real processes against a real API server. A skipped test fails the session."""
    install(session, "e2e")
    assets = os.environ.get("KUBEBUILDER_ASSETS") or control_plane(session)
    arguments = ["-v", "--forbid-skips", "e2e", *session.posargs]
    session.run("pytest", *arguments, env={"KUBEBUILDER_ASSETS": assets})


def control_plane(session):
    """Install etcd, kube-apiserver and kubectl from conda-forge, and return their folder."""
    prefix = session.cache_dir.absolute() / f"kubernetes-{KUBERNETES}"
    if not all((prefix / "bin" / name).exists() for name in ("etcd", "kube-apiserver", "kubectl")):
        tool = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
        if tool is None:
            session.error("install micromamba, or set KUBEBUILDER_ASSETS (see docs/development.md)")
        packages = ["etcd", f"kubernetes-server={KUBERNETES}", f"kubernetes-client={KUBERNETES}"]
        options = ["-y", "-q", "-p", str(prefix), "--override-channels", "-c", "conda-forge"]
        session.run(tool, "create", *options, *packages, external=True)
    return str(prefix / "bin")


@nox.session(reuse_venv=False)
@nox.parametrize("source", ["wheel", "git"])
def package(session, source):
    """Install a wheel, or the last commit by its git URL, and run the demo outside the checkout."""
    with tempfile.TemporaryDirectory() as folder:
        if source == "wheel":
            session.run("python", "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ".")
            (target,) = Path(folder).glob("*.whl")
        else:
            target = f"git+{Path.cwd().as_uri()}"
        with session.chdir(folder):
            session.install("--quiet", str(target))
            started = time.monotonic()
            tour = session.run("superpod-sim", "demo", silent=True)
            seconds = time.monotonic() - started
            crds = session.run("superpod", "crds", silent=True)
            session.run("superpod-sim", "run", "relabel", "--report=report.html", silent=True)
    if "ubs_urma_device_healthy" not in tour or "kind: SuperPod" not in crds:
        session.error(f"unexpected output:\n{tour}\n{crds}")
    session.log(f"the demo took {seconds:.1f}s; the aim is under {DEMO_SECONDS}s")


@nox.session
def campaign(session):
    """Play 2,000 random fault schedules, and let hypothesis explore further."""
    install(session, "test")
    session.run("superpod-sim", "fuzz", *(session.posargs or ["--runs=2000"]))
    session.run("pytest", "-q", "tests/simulator/test_machine.py", "--hypothesis-profile=long")


@nox.session
def mutants(session):
    """Plant bugs in the product one at a time. The campaign must catch each."""
    install(session, "test")
    session.run("python", "tools/mutants.py", *session.posargs)


@nox.session
def pins(session):
    """Rewrite requirements.txt with the newest versions that have aarch64 wheels."""
    session.install("uv")
    session.run(
        *("uv", "pip", "compile", "pyproject.toml", "--output-file=requirements.txt", "--upgrade"),
        *("--python-version=3.11", "--python-platform=aarch64-manylinux_2_28"),
        *("--only-binary=:all:", "--no-header", "--no-annotate", "--quiet"),
    )
