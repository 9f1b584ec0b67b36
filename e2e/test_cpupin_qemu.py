"""libvirt and QEMU start the hook's domain under emulation, on this machine's own cores."""

import contextlib
import os
import platform
import subprocess
from pathlib import Path

import pytest

from e2e.libvirt import Libvirt
from superpod.cpupin.cpulist import pinned_cpus
from superpod.cpupin.sysfs import Sysfs
from testing.backends.base import UnavailableError
from testing.processes import SUPERPOD

# It needs no cluster, and cannot mount /proc inside the namespaces of the `node` backend.
pytestmark = pytest.mark.no_kubelet
ARCHITECTURE = platform.machine()
# As KubeVirt writes it without KVM, for a guest that has passed the webhook.
DOMAIN = """<domain type="qemu">
  <name>guest{vcpus}</name>
  <memory unit="MiB">64</memory>
  <os><type arch="{architecture}" machine="{board}">hvm</type></os>
  <cpu mode="host-passthrough"><topology sockets="1" cores="{vcpus}" threads="1"/></cpu>
  <vcpu placement="static">{vcpus}</vcpu>
  <iothreads>1</iothreads>
  <devices><emulator>/usr/bin/qemu-system-{architecture}</emulator></devices>
</domain>"""


@pytest.fixture(scope="module")
def libvirt():
    with contextlib.closing(Libvirt()) as libvirt:
        yield libvirt


@pytest.mark.parametrize("vcpus", [2, 1])
def test_each_thread_runs_where_it_was_pinned(libvirt, vcpus):
    allowed = os.sched_getaffinity(0)
    # From the last downwards, which is no default of anybody's.
    cores = [core for core in Sysfs(Path("/sys")).cores() if allowed >= set(core.cpus)][::-1][
        :vcpus
    ]
    if len(cores) < vcpus:
        raise UnavailableError(f"this process may use fewer than {vcpus} whole cores")
    board = "virt" if ARCHITECTURE == "aarch64" else "q35"
    allocation = ",".join(pinned_cpus([core]) for core in cores)
    xml = subprocess.check_output(
        [*SUPERPOD, "cpupin", "hook", f"--pinned-cpus={allocation}", "--domain-file=-"],
        input=DOMAIN.format(vcpus=vcpus, architecture=ARCHITECTURE, board=board),
        text=True,
    )

    threads = libvirt.affinities(xml)
    assert [thread for thread in threads if thread[0].startswith("CPU ")] == [
        (f"CPU {number}/TCG", [core.cpus[0]]) for number, core in enumerate(cores)
    ]
    others = {(name[:3], tuple(cpus)) for name, cpus in threads if name.startswith(("qemu", "IO "))}
    every = tuple(sorted(cpu for core in cores for cpu in core.cpus))
    assert others == {("qem", every), ("IO ", every)}
