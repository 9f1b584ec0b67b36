"""Build the image and package the charts, as archives for a cluster without a registry."""

import argparse
import gzip
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
REPOSITORY = "localhost/superpod"
PLATFORMS = {"aarch64": "linux/arm64", "x86_64": "linux/amd64"}
# The library chart needs no archive of its own, because each of the others holds it.
CHARTS = sorted(
    {path.parent for path in ROOT.glob("charts/*/Chart.yaml")} - {ROOT / "charts/library"}
)
# These have an image archive under their own name. All are the one image.
NAMED_IMAGES = ("matrixagent", "matrixcontroller", "superpodexporter")


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def own_version():
    return re.search(r'__version__ = "(.+)"', (ROOT / "superpod/__init__.py").read_text())[1]


def pip_target(architecture, python):
    """Return pip's options for wheels that another machine will run."""
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 29))]
    platforms = [f"--platform={tag}_{architecture}" for tag in tags]
    return ["--only-binary=:all:", f"--python-version={python}", *platforms]


def collect_wheels(folder, architecture, python="3.11"):
    """Collect our wheel and its dependencies. pip fails if the pins are incomplete or conflict."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    run(*pip, "wheel", "--no-deps", f"--wheel-dir={folder}", ROOT)
    (ours,) = folder.glob("superpod-*.whl")
    options = [*pip_target(architecture, python), f"--dest={folder}"]
    run(*pip, "download", *options, f"--requirement={ROOT / 'requirements.txt'}", f"{ours}[cpupin]")


def build_image(options, archive):
    image = f"{REPOSITORY}:{options.version}"
    with tempfile.TemporaryDirectory() as name:
        context, tar = Path(name, "context"), Path(name, "image.tar")
        collect_wheels(context / "wheels", options.arch, options.python)
        shutil.copy(ROOT / "Dockerfile", context)
        flags = [f"--platform={PLATFORMS[options.arch]}", f"--tag={image}"]
        flags += [f"--build-arg=BASE={options.base}"] if options.base else []
        if options.builder == "docker":
            run("docker", "build", *flags, context)
            run("docker", "save", f"--output={tar}", image)
        else:
            # Its default limits are higher than a container may set.
            flags += ["--network=host", "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]
            run("buildah", "build", *flags, context)
            run("buildah", "push", "--quiet", image, f"docker-archive:{tar}:{image}")
        with tar.open("rb") as plain, gzip.open(archive, "wb", compresslevel=4) as packed:
            shutil.copyfileobj(plain, packed)


def package_chart(chart, version, archive):
    """Package a chart and the charts that it links to, with this version as their image tag."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(chart, Path(folder, chart.name))
        # `helm package --app-version` would leave the subcharts with the old image tag.
        for path in copy.rglob("Chart.yaml"):
            setting = f'appVersion: "{version}"'
            path.write_text(re.sub(r"(?m)^appVersion: .*", setting, path.read_text()))
        run("helm", "package", copy, f"--destination={folder}")
        shutil.move(next(Path(folder).glob("*.tgz")), archive)


def parse_options():
    parser = argparse.ArgumentParser(prog="nox -s release --", description=__doc__)
    here = platform.machine().replace("arm64", "aarch64")
    builder = "buildah" if shutil.which("buildah") and not shutil.which("docker") else "docker"
    parser.add_argument("--version", default=os.environ.get("VERSION") or own_version())
    parser.add_argument("--arch", choices=[*PLATFORMS, "native"], default="aarch64")
    parser.add_argument("--base", help="the base image, if not the Dockerfile's")
    parser.add_argument("--python", default="3.11", help="the Python version of the base image")
    parser.add_argument("--builder", choices=["docker", "buildah"], default=builder)
    parser.add_argument("--output", type=Path, default=ROOT / "output")
    options = parser.parse_args()
    options.arch = here if options.arch == "native" else options.arch
    if not re.fullmatch(r"\w[\w.-]{0,127}", options.version, re.ASCII):
        parser.error(f"the version {options.version!r} is not a legal image tag")
    if missing := [tool for tool in (options.builder, "helm") if not shutil.which(tool)]:
        parser.error(f"install {' and '.join(missing)}")
    if options.arch != here and options.builder == "buildah":
        handler = Path(f"/proc/sys/fs/binfmt_misc/qemu-{options.arch}")
        if not handler.exists():
            parser.error(f"building for {options.arch} here needs qemu-user-static in binfmt_misc")
    return options


def main():
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    # A failed build leaves the archives of the last one whole.
    with tempfile.TemporaryDirectory(dir=options.output) as folder:

        def archive(name, kind):
            return Path(folder, f"ubs-k8s.{name}.{kind}.{options.version}.{options.arch}.tgz")

        first, *others = (archive(name, "image") for name in NAMED_IMAGES)
        build_image(options, first)
        for other in others:
            try:
                other.hardlink_to(first)
            except OSError:
                shutil.copy(first, other)
        for chart in CHARTS:
            package_chart(chart, options.version, archive(chart.name, "chart"))
        for path in sorted(Path(folder).iterdir()):
            print(path.replace(options.output / path.name))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"failed with status {error.returncode}: {' '.join(error.cmd)}")
