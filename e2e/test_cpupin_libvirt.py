"""libvirt's schema and its test driver judge the hook's output. No cluster is needed."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from lxml import etree

from superpod.cpupin.hook.domain_xml import pin
from testing.backends.base import UnavailableError
from testing.cpupin.machines import FIXTURES, samples

OWN = (FIXTURES / "domain.xml").read_text()
HOTPLUG = "".join(
    f'<vcpu id="{n}" enabled="{enabled}" hotpluggable="{pluggable}"/>'
    for n, (enabled, pluggable) in enumerate([("yes", "no")] * 4 + [("no", "yes")] * 4)
)
DOMAINS = {
    "plain": OWN,
    "arm64": OWN.replace('"x86_64" machine="q35"', '"aarch64" machine="virt"').replace(
        'cores="2" threads="2"', 'cores="4" threads="1"'
    ),
    "hotplug": OWN.replace('sockets="1"', 'sockets="2"').replace(
        ">4</vcpu>", f">8</vcpu><vcpus>{HOTPLUG}</vcpus>"
    ),
}


@pytest.fixture(scope="module")
def define(tmp_path_factory):
    if not (virsh := shutil.which("virsh", path=os.environ.get("VIRSH_BIN"))):
        raise UnavailableError("virsh is neither on PATH nor in VIRSH_BIN")
    schemas = Path(virsh).resolve().parents[1] / "share/libvirt/schemas"
    schema = etree.RelaxNG(file=str(schemas / "domain.rng"))
    # An unpacked virsh looks for its schemas in vain, which is why they are also applied here.
    validate = "--validate" if schemas.is_relative_to("/usr") else ""
    folder = tmp_path_factory.mktemp("libvirt")

    def define(domain):
        """The domain as libvirt has understood it."""
        schema.assertValid(domain)
        (folder / "domain.xml").write_bytes(etree.tostring(domain))
        script = f"define {validate} domain.xml; dumpxml {domain.findtext('name')}"
        result = subprocess.run(
            [virsh, "-q", "-c", "test:///default", script], cwd=folder, capture_output=True
        )
        # A pin for a vCPU that does not exist is only a warning.
        assert (result.returncode, result.stderr) == (0, b"")
        return etree.fromstring(result.stdout)

    return define


@pytest.mark.parametrize(
    ("name", "mode", "cache"),
    [
        ("plain", "auto", ["passthrough"]),
        ("plain", "emulate", ["emulate"]),
        ("plain", "disable", ["disable"]),
        ("arm64", "auto", []),
        ("hotplug", "auto", ["passthrough"]),
    ],
)
def test_libvirt_reads_back_every_pin(define, name, mode, cache):
    domain = define(etree.fromstring(pin(DOMAINS[name].encode(), [(0, 8), (1, 9)], mode)))
    assert domain.xpath("cputune/vcpupin/@cpuset") == ["0", "8", "1", "9"]
    others = "vcpu/@cpuset | cputune/emulatorpin/@cpuset | cputune/iothreadpin/@cpuset"
    assert domain.xpath(others) == ["0-1,8-9"] * 4
    assert domain.xpath("cpu/@mode | cpu/cache/@mode") == ["host-passthrough", *cache]


@pytest.mark.parametrize(
    "path", [None, *samples("kubevirt/domain-[ahx]*.xml")], ids=lambda p: p and p.name
)
def test_a_guest_of_one_vcpu(define, path):
    own = OWN.replace('cores="2" threads="2"', 'cores="1" threads="1"').replace(
        ">4</vcpu", ">1</vcpu"
    )
    domain = etree.fromstring(pin(path.read_bytes() if path else own.encode(), [(5, 21)], "auto"))
    # libvirt refuses these parts of KubeVirt's test data, with or without the hook.
    for part in domain.xpath("sysinfo | devices | os/loader | os/nvram"):
        part.getparent().remove(part)
    domain = define(domain)
    iothreads = int(domain.findtext("iothreads"))
    assert domain.xpath("cputune/*/@cpuset") == ["5", *["5,21"] * (1 + iothreads)]
