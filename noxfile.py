"""`nox` alone runs the linters and the tests. `nox -l` lists the other sessions."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent))
from testing.backends import images
from testing.backends.features import FEATURES, OFFERED, OWN_SESSIONS
from tools import programs

nox.options.sessions = ["lint", "tests"]
nox.options.reuse_venv = "yes"

PROJECT = nox.project.load_toml("pyproject.toml")
KUBERNETES = os.environ.get("KUBERNETES_VERSION", "1.34.3")
HELM = os.environ.get("HELM_VERSION", "4")
DEMO_SECONDS = 10


def install(session, group):
    tools = nox.project.dependency_groups(PROJECT, group)
    session.install(
        "--quiet", "--constraint=requirements.txt", "--editable=.[cpupin,sandbox]", *tools
    )
    # As pip would for an ordinary install. Where Python may not keep its bytecode, each daemon
    # that a test or a benchmark starts would otherwise compile the project first.
    session.run_install("python", "-m", "compileall", "-q", "superpod", "simulator", "testing")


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


def put_on_path(session, *folders):
    path = session.env.get("PATH") or os.environ["PATH"]
    session.env["PATH"] = os.pathsep.join([*map(str, folders), path])


def provide_kubernetes(session, *, kubelet=False):
    cache = session.cache_dir.absolute()
    assets = programs.kubernetes(cache, KUBERNETES, kubelet=kubelet)
    put_on_path(session, programs.helm(cache, HELM), assets)
    session.env["KUBEBUILDER_ASSETS"] = str(assets)


@nox.session
def bench(session):
    """Measure the daemons and the simulator against their targets, at up to 5,000 nodes."""
    install(session, "bench")
    provide_kubernetes(session)
    session.env["CHROMIUM_BIN"] = str(programs.chromium(session.cache_dir.absolute()))
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session
def e2e(session):
    """Run the end-to-end tests that --backend local, node or kind can run. A skip fails it."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--backend", choices=OFFERED, default="local")
    options, arguments = parser.parse_known_args(session.posargs)
    backend, cache = options.backend, session.cache_dir.absolute()
    install(session, "kind" if backend == "kind" else "e2e")
    provide_kubernetes(session, kubelet=backend == "node")
    session.env["PROMETHEUS_BIN"] = str(programs.prometheus(cache))
    session.env["LIBVIRT_ROOT"] = str(programs.libvirt(cache))
    session.env["VIRSH_BIN"] = str(programs.virsh(cache))
    if backend == "local":
        session.env["CHROMIUM_BIN"] = str(programs.chromium(cache))

    lacking = set(FEATURES) - OFFERED[backend] | OWN_SESSIONS
    variables = {"Volcano": "VOLCANO_BIN", "Kueue": "KUEUE_BIN", "Slurm": "SLURM_ROOT"}
    for name, variable in variables.items():
        if name.lower() not in lacking and not os.environ.get(variable):
            session.warn(f"{variable} is not set, so the tests with a running {name} are left out")
            lacking.add(name.lower())
    if not (lacking & {"volcano", "ascend_operator"} or os.environ.get("ASCEND_OPERATOR_BIN")):
        session.warn("ASCEND_OPERATOR_BIN is not set, so the tests with that operator are left out")
        lacking.add("ascend_operator")
    pytest = ["pytest", "-v", "--forbid-skips", f"--backend={backend}"]
    pytest += ["-m", " and ".join(f"not {feature}" for feature in sorted(lacking))]
    if backend == "local":
        # The tests mostly wait, and each worker has a cluster of its own.
        pytest += ["--numprocesses=3", "--dist=loadfile"]
    pytest += arguments if any(a.startswith("e2e") for a in arguments) else ["e2e", *arguments]

    release = ["python", "-m", "tools.release", "--arch=native", "--version=e2e"]
    session.env["RELEASE_FOLDER"] = str(cache / "release")
    if backend == "node":
        session.run("python", "-m", "testing.backends.images", cache)
        release += ["--builder=buildah", f"--base={images.BASE}"]
        session.env["PAUSE_IMAGE"] = str(cache / "pause.tar")
        pytest = ["python", "-m", "testing.backends.isolate", *pytest]
    if backend != "local":
        session.run(*release, f"--output={cache / 'release'}", silent=True)
    session.run(*pytest)


@nox.session
def release(session):
    """Build the image and chart archives into output/. See `nox -s release -- --help`."""
    if not shutil.which("helm"):
        put_on_path(session, programs.helm(session.cache_dir.absolute(), HELM))
    session.run("python", "-m", "tools.release", *session.posargs)


@nox.session
def aarch64(session):
    """Build the arm64 image, and run the daemons from it under qemu-user."""
    install(session, "e2e")
    provide_kubernetes(session)
    pytest = ["pytest", "-v", "--forbid-skips", "e2e/test_aarch64.py", *session.posargs]
    session.run("python", "-m", "tools.aarch64", session.cache_dir, *pytest)


@nox.session
def torch(session):
    """Train examples/elastic/ on CPUs while its Job shrinks and grows. Needs VOLCANO_BIN."""
    install(session, "e2e")
    provide_kubernetes(session)
    session.env["TORCH_BIN"] = str(programs.torch(session.cache_dir.absolute()))
    session.run("pytest", "-v", "--forbid-skips", "e2e/test_elastic_example.py", *session.posargs)


@nox.session
def workflows(session):
    """Check the GitHub Actions workflows with actionlint."""
    folder = programs.from_conda_forge(session.cache_dir.absolute() / "actionlint", "actionlint")
    session.run(folder / "actionlint", external=True)


@nox.session(reuse_venv=False)
@nox.parametrize("source", ["wheel", "git"])
def package(session, source):
    """Install a wheel, or the last commit by its git URL, and try it outside the checkout."""
    try_sandbox, cache = Path("tools/try_sandbox.py").absolute(), session.cache_dir.absolute()
    with tempfile.TemporaryDirectory() as folder:
        if source == "wheel":
            session.run("python", "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ".")
            (wheel,) = Path(folder).glob("*.whl")
            target = wheel.as_uri()
        else:
            target = f"git+{Path.cwd().as_uri()}"
        with session.chdir(folder):
            session.install("--quiet", target)
            started = time.monotonic()
            tour = session.run("superpod-sim", "demo", silent=True)
            seconds = time.monotonic() - started
            crds = session.run("superpod", "crds", silent=True)
            session.run("superpod-sim", "run", "relabel", "--report=report.html", silent=True)
            session.install("--quiet", f"superpod[sandbox] @ {target}")
            session.run("python", try_sandbox, env={"XDG_CACHE_HOME": str(cache / "user")})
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
        *("--extra=cpupin", "--only-binary=:all:", "--no-header", "--no-annotate", "--quiet"),
    )
