import contextlib

import pytest

from testing.backends.base import UnavailableError
from testing.backends.features import FEATURES, OFFERED
from testing.backends.kind import KindCluster
from testing.backends.local import LocalCluster
from testing.backends.node import NodeCluster
from testing.deployment import Site
from testing.hardware import ServedHardware
from testing.volcano import Volcano

BACKENDS = {"local": LocalCluster, "node": NodeCluster, "kind": KindCluster}


def pytest_addoption(parser):
    parser.addoption("--backend", choices=BACKENDS, default="local", help="the cluster to use")
    parser.addoption("--forbid-skips", action="store_true", help="count a skip as a failure")


def pytest_configure(config):
    for name, meaning in FEATURES.items():
        config.addinivalue_line("markers", f"{name}: needs {meaning}")


def pytest_runtest_setup(item):
    backend = item.config.getoption("--backend")
    for name, meaning in FEATURES.items():
        if item.get_closest_marker(name) and name not in OFFERED[backend]:
            pytest.skip(f"the {backend} backend does not offer {meaning}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo and isinstance(call.excinfo.value, UnavailableError):
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, str(call.excinfo.value))
    if report.skipped and item.config.getoption("--forbid-skips"):
        report.outcome, report.longrepr = "failed", f"did not run: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def cluster(request, tmp_path_factory):
    cluster = BACKENDS[request.config.getoption("--backend")](tmp_path_factory.mktemp("cluster"))
    try:
        cluster.start()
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


@pytest.fixture(scope="module")
def running_volcano(request, cluster, tmp_path_factory):
    """Real Volcano, unless the test is marked with `testing.workloads.against`."""
    kind = getattr(request, "param", Volcano)
    with new_site(cluster, tmp_path_factory.mktemp("site")) as site, kind(site) as volcano:
        site.install_our_crds()
        volcano.start()
        site.start("controller", "--hypernode-enabled")
        yield volcano


@pytest.fixture
def volcano(running_volcano):
    running_volcano.clear()
    return running_volcano
