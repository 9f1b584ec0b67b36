"""libvirt's QEMU driver, embedded in virsh, in namespaces that end with it.

It needs no root and no daemon, has no network, and keeps its files and sockets in one folder.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from superpod.cpupin.cpulist import parse_list
from testing.backends.base import UnavailableError
from testing.processes import clean_environment

# The kernel kills whatever is left in a PID namespace when its first process ends.
_PRIVATE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
# libvirt and QEMU look for their data under /usr. As root, libvirt would make cgroups.
_SCRIPT = """
if [ "$1" != / ]; then mount -t overlay overlay -o "lowerdir=$1/usr:/usr" /usr; fi
unshare --map-user=65534 --map-group=65534 \
  virsh --quiet --connect "qemu:///embed?root=$PWD" create domain.xml
grep -hE '^(Name|Cpus_allowed_list):' /proc/"$(cat run/qemu/[!d]*.pid)"/task/*/status
"""
_SETTINGS = 'stdio_handler = "file"\nsecurity_driver = "none"\nmax_core = 0\n'


class Libvirt:
    def __init__(self):
        self._root = Path(os.environ.get("LIBVIRT_ROOT", "/")).absolute()
        if not list(self._root.glob("usr/lib*/**/libvirt_driver_qemu.so")):
            raise UnavailableError("libvirt's QEMU driver is neither installed nor in LIBVIRT_ROOT")
        # pytest's own folders can be too long for a socket.
        self._folder = tempfile.TemporaryDirectory()
        self._home = Path(self._folder.name)
        (self._home / "etc").mkdir()
        (self._home / "etc/qemu.conf").write_text(_SETTINGS)

    def close(self):
        self._folder.cleanup()

    def affinities(self, xml):
        """Start the domain. Returns the CPUs that the kernel allows each thread, by its name."""
        (self._home / "domain.xml").write_text(xml)
        result = subprocess.run(
            [*_PRIVATE, "sh", "-ec", _SCRIPT, "sh", self._root],
            cwd=self._home,
            env=clean_environment(self._home, XDG_RUNTIME_DIR=str(self._home)),
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert result.returncode == 0, result.stderr
        threads = re.findall(r"Name:\t(.*)\nCpus_allowed_list:\t(.*)", result.stdout)
        return [(name, parse_list(cpus)) for name, cpus in threads]
