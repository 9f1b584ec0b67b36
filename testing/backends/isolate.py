"""Run a command in private namespaces and cgroups, where a kubelet cannot touch the machine.

Usage, as root: python -m testing.backends.isolate COMMAND...

The network has no route out. /run, /var/lib and /var/log are empty, and go with the command.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ADDRESS = "10.200.0.1"
HOST_NAME = "real-node"
MARK = Path("/run/superpod-e2e-isolated")
# The kubelet insists on these, and no namespace covers them. It gets plain files to look at.
_SYSCTLS = {"vm/overcommit_memory": 1, "kernel/panic": 10, "kernel/panic_on_oops": 1}
_NAMESPACES = ("--net", "--mount", "--uts", "--ipc", "--cgroup", "--pid")


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def hierarchies():
    """The type, mount point and options of each cgroup file system."""
    rows = map(str.split, Path("/proc/mounts").read_text().splitlines())
    return [(row[2], Path(row[1]), row[3]) for row in rows if row[2] in ("cgroup", "cgroup2")]


def make_cgroups(made):
    """A child of our own in each hierarchy, so that pods stay within the caller's limits."""
    rows = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = {controllers.split(",")[0]: path for _, controllers, path in rows}
    for kind, mount, options in hierarchies():
        key = "" if kind == "cgroup2" else next(o for o in options.split(",") if o in own)
        group = mount / own[key].lstrip("/") / f"superpod-e2e-{os.getpid()}"
        group.mkdir()
        made.append(group)
        for name in ("cpuset.cpus", "cpuset.mems"):
            if kind == "cgroup" and (group / name).exists():
                (group / name).write_text((group.parent / name).read_text())


def remove_cgroup(group):
    deadline = time.monotonic() + 30
    for folder, _, _ in os.walk(group, topdown=False):
        while Path(folder, "cgroup.procs").read_text() and time.monotonic() < deadline:
            time.sleep(0.1)
        Path(folder).rmdir()


def outside(command):
    if os.geteuid() != 0 or "cgroup" not in {kind for kind, _, _ in hierarchies()}:
        sys.exit("the node backend needs root and cgroup v1; use --backend kind")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    groups = []

    def join():
        for group in groups:
            (group / "cgroup.procs").write_text(str(os.getpid()))

    with tempfile.TemporaryDirectory() as scratch:
        try:
            make_cgroups(groups)
            unshare = ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
            again = [
                sys.executable,
                "-m",
                "testing.backends.isolate",
                "--inside",
                scratch,
                *command,
            ]
            return subprocess.run([*unshare, "catatonit", "--", *again], preexec_fn=join).returncode
        finally:
            for group in groups:
                remove_cgroup(group)


def inside(scratch, command):
    if os.getppid() != 1 or Path("/proc/1/comm").read_text() != "catatonit\n":
        sys.exit("--inside is not for direct use")
    cgroups = hierarchies()
    run("mount", "-t", "sysfs", "sysfs", "/sys")
    run("mount", "-t", "tmpfs", "tmpfs", "/sys/fs/cgroup")
    for kind, mount, options in cgroups:
        mount.mkdir()
        run("mount", "-t", kind, "-o", options, kind, mount)
    run("mount", "-t", "tmpfs", "tmpfs", "/run")
    for name in ("lib", "log"):
        (scratch / name).mkdir()
        run("mount", "--bind", scratch / name, f"/var/{name}")
    for name, value in _SYSCTLS.items():
        stand_in = scratch / name.replace("/", ".")
        stand_in.write_text(f"{value}\n")
        run("mount", "--bind", stand_in, f"/proc/sys/{name}")
    run("mount", "--make-rshared", "/")
    run("hostname", HOST_NAME)
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "cni0", "address", "02:00:00:00:00:01", "type", "bridge")
    run("ip", "address", "add", f"{ADDRESS}/24", "dev", "cni0")
    run("ip", "link", "set", "cni0", "up")
    # The API server calls a webhook at its Service's address, which kube-proxy then rewrites.
    run("ip", "route", "add", "10.96.0.0/24", "dev", "cni0")
    MARK.touch()
    os.execvp(command[0], command)


if __name__ == "__main__":
    if sys.argv[1] == "--inside":
        inside(Path(sys.argv[2]), sys.argv[3:])
    sys.exit(outside(sys.argv[1:]))
