"""Run the demo and the pinning hook on an aarch64 Python with the pinned wheels, under qemu-user.

Usage: python -m tools.aarch64 CACHE_FOLDER
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tools.programs import from_debian
from tools.release import collect_wheels, pip_target, run

PROBE = "import platform; print(platform.machine())"
# The compiled libraries of the cpupin extra: a gRPC call to the hook, which rewrites a domain.
PINNING = """
import asyncio, pathlib
from superpod.cpupin.hook import domain_xml
from superpod.cpupin.rpc import transport
from superpod.cpupin.rpc.messages import hook_callbacks

METHOD = "kubevirt.hooks.v1alpha3.Callbacks/OnDefineDomain"

async def define(request, _):
    xml = domain_xml.pin(request.domainXML, [(7,)], "auto")
    return hook_callbacks.OnDefineDomainResult(domainXML=xml)

async def main(socket=pathlib.Path("hook.sock")):
    async with transport.serving(socket, {METHOD: define}):
        request = hook_callbacks.OnDefineDomainParams(domainXML=b"<domain><vcpu>1</vcpu></domain>")
        print((await transport.call(socket, METHOD, request, 60)).domainXML.decode())

asyncio.run(main())
"""


def main(cache):
    qemu = from_debian(cache / "qemu", "qemu-user-static") / "usr/bin/qemu-aarch64-static"
    root = from_debian(
        cache / "arm64", "python3", "libstdc++6", architecture="arm64", dependencies=True
    )
    python = (root / "usr/bin/python3").resolve()
    version = python.name.removeprefix("python")
    with tempfile.TemporaryDirectory() as name:
        wheels, site = Path(name, "wheels"), Path(name, "site")
        collect_wheels(wheels, "aarch64", version)
        options = ["--quiet", "--no-index", f"--target={site}", *pip_target("aarch64", version)]
        run(sys.executable, "-m", "pip", "install", *options, *wheels.iterdir())

        def emulated(*args):
            command, variables = [qemu, "-L", root, python, *args], {"PYTHONPATH": str(site)}
            return subprocess.check_output(command, cwd=name, env=variables, text=True)

        machine, tour = emulated("-c", PROBE).strip(), emulated("-m", "simulator", "demo")
        print(tour)
        if machine != "aarch64" or "ubs_urma_device_healthy" not in tour:
            sys.exit(f"the demo did not run to its end on aarch64 (machine: {machine})")
        if '<vcpupin vcpu="0" cpuset="7"/>' not in (pinned := emulated("-c", PINNING)):
            sys.exit(f"the CPU pinning hook gave {pinned}")
        print(f"The demo ran on {machine}, with {len(list(wheels.iterdir()))} wheels.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
