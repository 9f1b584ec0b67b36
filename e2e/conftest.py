import contextlib
import os
from pathlib import Path

import pytest

from e2e.deployment import Site
from e2e.hardware import ServedHardware
from e2e.local import PROGRAMS, LocalCluster

ROOT = Path(__file__).parents[1]


def pytest_addoption(parser):
    parser.addoption("--backend", choices=["local"], default="local", help="the cluster to use")
    parser.addoption("--forbid-skips", action="store_true", help="count a skip as a failure")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--forbid-skips"):
        report.outcome, report.longrepr = "failed", f"did not run: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if not assets or not all(Path(assets, program).exists() for program in PROGRAMS):
        pytest.skip(f"KUBEBUILDER_ASSETS must name a folder with {', '.join(PROGRAMS)}")
    cluster = LocalCluster(Path(assets).absolute(), tmp_path_factory.mktemp("cluster"))
    try:
        cluster.start()
        cluster.kubectl("apply", "-f", ROOT / "examples/rbac.yaml")
        yield cluster
    finally:
        cluster.stop()


@contextlib.contextmanager
def new_site(cluster, folder):
    with ServedHardware() as hardware, contextlib.closing(Site(cluster, hardware, folder)) as site:
        yield site


@pytest.fixture
def bare_site(cluster, tmp_path):
    """Without any CRD."""
    with new_site(cluster, tmp_path) as site:
        yield site


@pytest.fixture
def site(bare_site):
    bare_site.install_our_crds()
    bare_site.install_hypernode_crd()
    return bare_site


@pytest.fixture(scope="module")
def module_site(cluster, tmp_path_factory):
    with new_site(cluster, tmp_path_factory.mktemp("site")) as site:
        yield site
