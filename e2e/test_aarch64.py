"""The arm64 image under qemu-user, against a real API server. `nox -s aarch64` builds it."""

import os
import shlex

import pytest

from simulator.hardware.fabric import GI
from testing.backends.base import UnavailableError
from testing.deployment import scrape, values
from testing.processes import wait_for

pytestmark = [pytest.mark.aarch64, pytest.mark.timeout(900)]
# The compiled libraries of the cpupin extra: a gRPC call to the hook, which rewrites a domain.
PINNING = """
import asyncio, pathlib, sys
from superpod.cpupin.hook import domain_xml
from superpod.cpupin.rpc import transport
from superpod.cpupin.rpc.messages import hook_callbacks

METHOD = "kubevirt.hooks.v1alpha3.Callbacks/OnDefineDomain"

async def define(request, _):
    xml = domain_xml.pin(request.domainXML, [(7,)], "auto")
    return hook_callbacks.OnDefineDomainResult(domainXML=xml)

async def main(socket=pathlib.Path(sys.argv[1])):
    async with transport.serving(socket, {METHOD: define}):
        request = hook_callbacks.OnDefineDomainParams(domainXML=b"<domain><vcpu>1</vcpu></domain>")
        print((await transport.call(socket, METHOD, request, 60)).domainXML.decode())

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def entry_point():
    if not (command := os.environ.get("IMAGE_COMMAND")):
        raise UnavailableError("these tests run under `nox -s aarch64`")
    return shlex.split(command)


@pytest.fixture
def in_image(entry_point, cluster):
    return lambda *command: cluster.run(*entry_point[:-1], *command).stdout


def test_the_daemons_publish_a_superpod_and_its_faults(site, entry_point):
    def start(*args, **options):
        daemon = site.start(*args, **options)
        wait_for(lambda: "listening on" in daemon.log or daemon.failed, 300)
        return daemon.wait_until_ready()

    fabric, site.program = site.hardware.fabric, entry_point
    site.add_domain(5, "n1 n2")
    fabric.borrow("n1", "n2", "job", 2 * GI)
    for node in ("n1", "n2"):
        start("agent", "--interval=2s", "--topology-interval=2s", node=node)
    start("controller", "--hypernode-enabled", "--leader-elect")
    site.reaches({"5": "n1 n2"})
    site.shows("superpod-5", FabricHealthy="Healthy", ReportsCurrent="AllCurrent")

    exporter = start("exporter", node="n1")
    wait_for(lambda: values(exporter, "ubs_exporter_up") == [1])
    ((labels, size),) = scrape(exporter, "ubs_mem_numa_borrow_bytes")
    assert (labels["export_node"], size) == ("n2", 2 * GI)

    for faulty in (True, False):
        fabric.set_urma("n1", "bonding_dev_1", faulty=faulty)
        assert values(exporter, "ubs_urma_device_healthy") == [0 if faulty else 1, 1]
        site.shows("superpod-5", FabricHealthy="UrmaFault" if faulty else "Healthy")


def test_it_runs_on_aarch64_read_only_and_not_as_root(in_image):
    probe = "import os; print(os.uname().machine, os.getuid(), os.access('/opt/superpod', os.W_OK))"
    assert in_image("python", "-c", probe) == "aarch64 65532 False\n"


def test_the_demo_runs_to_its_end(in_image):
    assert "ubs_urma_device_healthy" in in_image("superpod-sim", "demo")


def test_the_hook_pins_a_domain(in_image, tmp_path_factory):
    socket = tmp_path_factory.mktemp("h") / "s"
    assert '<vcpupin vcpu="0" cpuset="7"/>' in in_image("python", "-c", PINNING, socket)
