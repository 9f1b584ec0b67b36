"""The base and pause images of the `node` backend, made without a registry.

Usage, as root: python -m testing.backends.images CACHE_FOLDER
"""

import shutil
import subprocess
import sys
from pathlib import Path

BASE = "localhost/superpod-e2e-base:bookworm"
PAUSE = "localhost/superpod-e2e-pause:1"


def buildah(*args):
    return subprocess.check_output(["buildah", *map(str, args)], text=True).strip()


def commit(image, source, target, *configuration):
    container = buildah("from", "scratch")
    buildah("add", "--quiet", container, source, target)
    buildah("config", *configuration, container)
    buildah("commit", "--quiet", "--rm", container, image)


def debian(root):
    if not root.exists():
        partial = root.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        packages = "--include=python3,python3-venv,curl,ca-certificates"
        command = ["debootstrap", "--variant=minbase", packages, "bookworm", partial]
        subprocess.run(command, check=True)
        partial.rename(root)
    for pattern in ("var/cache/apt/archives/*.deb", "var/lib/apt/lists/*_*", "etc/resolv.conf"):
        for path in root.glob(pattern):
            path.unlink()
    return root


def main(cache):
    if BASE not in buildah("images", "--format={{.Name}}:{{.Tag}}").split():
        commit(BASE, debian(cache / "bookworm"), "/", "--cmd=/bin/sh")
    if not (archive := cache / "pause.tar").exists():
        commit(PAUSE, shutil.which("catatonit"), "/pause", '--entrypoint=["/pause","-P"]')
        buildah("push", "--quiet", PAUSE, f"docker-archive:{archive}:{PAUSE}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
