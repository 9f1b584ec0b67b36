"""An unmodified slurmctld without any slurmd, in private namespaces that end with it."""

import contextlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

from testing.backends.base import UnavailableError
from testing.processes import Process, clean_environment, wait_for

# slurmctld listens on every interface, so it gets a network that has only loopback.
_PRIVATE = ["unshare", "--net", "--mount", "--pid", "--kill-child"]
_SCRIPT = """
ip link set lo up
# With 127.0.0.1 alone, the C library takes it that there is no IPv4.
ip address add 127.0.0.2/8 dev lo
if [ "$1" != / ]; then mount -t overlay overlay -o "lowerdir=$1/usr:/usr" /usr; fi
"$2" -D -i
# At `scontrol reconfigure` it leaves a successor, which ends when this shell does.
exec sleep infinity
"""
_SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdTimeout=0
StateSaveLocation={folder}
SlurmctldPidFile={folder}/pid
EnforcePartLimits=ALL
{settings}
{nodes}
PartitionName=all Nodes=ALL Default=YES OverSubscribe=EXCLUSIVE
"""


def slurm_roots():
    return [Path(r).absolute() for r in os.environ.get("SLURM_ROOT", "").split(os.pathsep) if r]


class Slurm(contextlib.ExitStack):
    """`files` go beside slurm.conf, which gets the `nodes` and the further `settings`."""

    def __init__(self, root, nodes, files, settings=""):
        super().__init__()
        programs = sorted(root.glob("usr/sbin/slurmctld*")) if root else []
        if not programs:
            raise UnavailableError("SLURM_ROOT must name root folders with usr/sbin/slurmctld")
        self.folder = folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        lines = "\n".join(
            f"NodeName={name} State=IDLE NodeAddr=127.0.0.1 Port={7000 + number}"
            for number, name in enumerate(nodes)
        )
        host = os.uname().nodename.partition(".")[0]
        main = _SETTINGS.format(host=host, folder=folder, settings=settings, nodes=lines)
        for name, text in (files | {"slurm.conf": main}).items():
            (folder / name).write_text(text)
        self.variables = {"SLURM_CONF": str(folder / "slurm.conf")}
        # Debian's package leaves this link to its installer, and the program needs the name.
        (folder / "slurmctld").symlink_to(Path("/", programs[0].relative_to(root)))
        command = [*_PRIVATE, "sh", "-ec", _SCRIPT, "sh", root, folder / "slurmctld"]
        self.daemon = Process(command, folder / "log", **self.variables)
        self.enter = ["nsenter", f"--target={self.daemon.popen.pid}", "--net", "--mount"]
        self.callback(self.daemon.kill)
        wait_for(
            lambda: self.daemon.failed or "Running as primary" in self.daemon.log,
            what=lambda: self.daemon.log,
        )

    def run(self, script, check=True):
        """Run shell commands beside the daemon, and return all that they print."""
        assert not self.daemon.failed, self.daemon.log
        result = subprocess.run(
            [*self.enter, "sh", "-ec", f"cd {self.folder}\n{script}"],
            env=clean_environment(self.folder, **self.variables),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert result.returncode == 0 or not check, result.stdout + self.daemon.log
        return result.stdout

    def allocate(self, *flags):
        """The nodes that a new job gets at once. There are none if it would have to wait."""
        answer = self.run(f"salloc --no-shell --immediate {' '.join(flags)}", check=False)
        if not (granted := re.search(r"Granted job allocation (\d+)", answer)):
            assert re.search("busy|No suitable topology|not available|unavailable", answer), answer
            return set()
        return set(self.hosts(self.run(f"squeue -h -o %N -j {granted[1]}").strip()))

    def hosts(self, hostlist):
        return self.run(f"scontrol show hostnames '{hostlist}'").split()
