"""Build the arm64 image under qemu-user, and run a command that tests it.

Usage, as root: python -m tools.aarch64 CACHE_FOLDER COMMAND...

The command finds in the variable IMAGE_COMMAND how to start the image's entry point. qemu is
registered only in a user namespace that ends with the command, which needs Linux 6.7.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from testing.backends.images import buildah, commit
from testing.processes import wait_for
from tools.programs import from_debian
from tools.release import run

BASE = "localhost/superpod-e2e-base:bookworm-arm64"
PACKAGES = ("dash", "coreutils", "curl", "libstdc++6", "python3-venv")
BINFMT = Path("/proc/sys/fs/binfmt_misc")


def user_namespace(process="self"):
    return str(Path(f"/proc/{process}/ns/user").readlink())


def run_in_user_namespace(command, variables):
    """`unshare --map-root-user` would forbid the change of groups that buildah makes."""
    unshare = ["unshare", "--user", "--mount", "sh", "-c", 'read _ && exec "$@"', "sh", *command]
    with subprocess.Popen(unshare, stdin=subprocess.PIPE, env=os.environ | variables) as child:
        wait_for(lambda: child.poll() is not None or user_namespace(child.pid) != user_namespace())
        if child.returncode is None:
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{child.pid}/{name}").write_text("0 0 65536")
            child.communicate(b"\n")
    return child.returncode


def register(qemu):
    """Make the kernel run aarch64 programs with qemu, even under another root folder."""
    run("mount", "-t", "binfmt_misc", "binfmt_misc", BINFMT)
    rule = (qemu / "usr/lib/binfmt.d/qemu-aarch64.conf").read_text().strip().splitlines()[-1]
    *match, _, _ = rule.split(":")
    program = qemu / "usr/bin/qemu-aarch64-static"
    (BINFMT / "register").write_text(":".join([*match, str(program), "F"]))


def build(packages, output):
    """Return the archive of the image, which the release makes on a base of those packages."""
    commit(BASE, packages, "/", "--arch=arm64")
    options = ["--builder=buildah", f"--base={BASE}", f"--output={output}"]
    run(sys.executable, "-m", "tools.release", "--arch=aarch64", *options)
    return next(output.glob("*.image.*.aarch64.tgz"))


def unpack(archive, shared):
    """Return the command that starts the image read-only, with its own user and variables.

    It shares the machine's network and the folder `shared`, whose files that user then owns.
    """
    run("gunzip", "--force", archive)
    tar = archive.with_suffix(".tar")
    container = buildah("from", "--quiet", "--arch=arm64", f"docker-archive:{tar}")
    image = json.loads(buildah("inspect", container))["OCIv1"]
    if image["architecture"] != "arm64":
        sys.exit(f"{archive.name} says that it is for {image['architecture']}")
    root, config = Path(buildah("mount", container)), image["config"]
    for folder in ("/dev", "/proc", "/sys", shared):
        (target := Path(f"{root}{folder}")).mkdir(parents=True, exist_ok=True)
        run("mount", "--rbind", folder, target)
    run("mount", "-o", "remount,bind,ro", root)
    user, group = config["User"].split(":")
    enter = [shutil.which("unshare"), f"--map-user={user}", f"--map-group={group}"]
    return ["env", "-i", *config["Env"], *enter, f"--root={root}", *config["Entrypoint"]]


def inside(outer_namespace, qemu, packages, scratch, *command):
    if user_namespace() == outer_namespace:
        sys.exit("--inside is not for direct use")
    register(Path(qemu))
    shared = Path(scratch, "tmp")
    shared.mkdir()
    start = unpack(build(packages, Path(scratch, "release")), shared)
    variables = {"IMAGE_COMMAND": shlex.join(start), "TMPDIR": str(shared)}
    return subprocess.run(command, env=os.environ | variables).returncode


def outside(cache, *command):
    if os.geteuid() != 0 or not shutil.which("buildah"):
        sys.exit("building the arm64 image here needs root and buildah")
    cache = Path(cache).absolute()
    qemu = from_debian(cache / "qemu", "qemu-user-static")
    packages = from_debian(cache / "arm64-base", *PACKAGES, architecture="arm64", dependencies=True)
    # No package has been configured, and compiling at each start is slow under qemu.
    run(sys.executable, "-m", "compileall", "-q", *packages.glob("usr/lib/python3.*"))
    with tempfile.TemporaryDirectory() as scratch:
        storage = Path(scratch, "storage.conf")
        storage.write_text(
            f'[storage]\ndriver = "overlay"\ngraphroot = "{scratch}/images"\n'
            f'runroot = "{scratch}/run"\nrootless_storage_path = "{scratch}/images"\n'
        )
        variables = {"CONTAINERS_STORAGE_CONF": str(storage), "BUILDAH_ISOLATION": "chroot"}
        again = [sys.executable, "-m", "tools.aarch64", "--inside", user_namespace()]
        return run_in_user_namespace([*again, qemu, packages, scratch, *command], variables)


if __name__ == "__main__":
    sys.exit(inside(*sys.argv[2:]) if sys.argv[1] == "--inside" else outside(*sys.argv[1:]))
