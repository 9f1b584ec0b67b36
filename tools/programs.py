"""Fetch the programs that tests run, into a cache folder. Nothing is installed on the machine."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def from_conda_forge(prefix, *packages):
    """Returns the folder of the programs."""
    record, wanted = prefix / ".packages", " ".join(packages)
    if not record.exists() or record.read_text() != wanted:
        tool = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
        if tool is None:
            sys.exit(f"install micromamba, which fetches {wanted}")
        shutil.rmtree(prefix, ignore_errors=True)
        options = ["-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge"]
        subprocess.run([tool, "create", *options, *packages], check=True)
        record.write_text(wanted)
    return prefix / "bin"


def from_debian(root, *packages, architecture=None, dependencies=False, installed=os.devnull):
    """Unpack packages from the machine's apt sources, without root. Returns `root`.

    Dependencies that the dpkg status file `installed` lists are left out.
    """
    if root.exists():
        return root
    if not shutil.which("apt-get"):
        sys.exit(f"fetching {' '.join(packages)} needs apt-get")
    with tempfile.TemporaryDirectory(dir=root.parent) as name:
        state = Path(name)
        for folder in ("lists/partial", "archives/partial"):
            (state / folder).mkdir(parents=True)
        (state / "status").write_bytes(Path(installed).read_bytes())
        settings = {
            "Dir::State::Lists": state / "lists",
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "Debug::NoLocking": "true",
            "APT::Sandbox::User": "root",
        }
        if architecture:
            settings |= {"APT::Architecture": architecture, "APT::Architectures": architecture}
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        fetch = ["install", "--download-only", "--no-install-recommends"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run(
            [*apt, *(fetch if dependencies else ["download"]), *packages],
            cwd=state / "archives",
            check=True,
        )
        for package in state.glob("archives/*.deb"):
            subprocess.run(["dpkg", "-x", package, state / "root"], check=True)
        return (state / "root").rename(root)


def kubernetes(cache, version, *, kubelet=False):
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        return Path(assets).absolute()
    parts = ["server", "client", *(["node"] if kubelet else [])]
    packages = [f"kubernetes-{part}={version}" for part in parts]
    return from_conda_forge(cache / f"kubernetes-{version}-{parts[-1]}", "etcd", *packages)


def helm(cache, version):
    return from_conda_forge(cache / f"helm-{version}", f"kubernetes-helm={version}")


def torch(cache):
    """A Python with PyTorch for CPUs. PyPI's build would bring several GB of CUDA libraries."""
    if folder := os.environ.get("TORCH_BIN"):
        return Path(folder).absolute()
    return from_conda_forge(cache / "torch", "pytorch=2.13=cpu_generic*", "python=3.11")


def prometheus(cache):
    """conda-forge's build lacks promtool, and later Debian releases package it apart."""
    if folder := os.environ.get("PROMETHEUS_BIN"):
        return Path(folder).absolute()
    folder = from_debian(cache / "prometheus", "prometheus") / "usr/bin"
    if not (folder / "promtool").exists():
        shutil.copy(from_debian(cache / "promtool", "promtool") / "usr/bin/promtool", folder)
    return folder


def libvirt(cache):
    """A root folder with the missing parts of libvirt and QEMU. conda-forge has no libvirt."""
    if folder := os.environ.get("LIBVIRT_ROOT"):
        return Path(folder).absolute()
    emulator = f"qemu-system-{platform.machine()}"
    driver = list(Path("/usr").glob("lib*/**/libvirt_driver_qemu.so"))
    if driver and shutil.which("virsh") and shutil.which(emulator):
        return Path("/")
    qemu = "qemu-system-arm" if platform.machine() == "aarch64" else "qemu-system-x86"
    packages = ["libvirt-clients", "libvirt-daemon-driver-qemu", qemu]
    wanted = {"dependencies": True, "installed": "/var/lib/dpkg/status"}
    root = from_debian(cache / "libvirt-qemu", *packages, **wanted)
    # On an installed system, /lib is a link to /usr/lib.
    if (root / "lib").exists():
        shutil.copytree(root / "lib", root / "usr/lib", dirs_exist_ok=True)
        shutil.rmtree(root / "lib")
    return root


def chromium(cache):
    """Returns the program. Debian's headless shell needs fewer libraries than the whole browser."""
    if found := os.environ.get("CHROMIUM_BIN") or shutil.which("chromium"):
        return Path(found).absolute()
    wanted = {"dependencies": True, "installed": "/var/lib/dpkg/status"}
    root = from_debian(cache / "chromium", "chromium-headless-shell", **wanted)
    return _wrapped(root, "usr/lib/chromium/chromium-headless-shell")


def virsh(cache):
    """Returns its folder, with libvirt's schemas in ../share."""
    if found := shutil.which("virsh"):
        return Path(found).parent
    return _wrapped(libvirt(cache), "usr/bin/virsh").parent


def _wrapped(root, program):
    """Returns a script that runs an unpacked program with the libraries beside it."""
    folders = ("usr/lib/*-linux-*", "usr/lib/*-linux-*/pulseaudio", "lib/*-linux-*")
    libraries = ":".join(str(found) for folder in folders for found in root.glob(folder))
    command = shlex.join(["env", f"LD_LIBRARY_PATH={libraries}", str(root / program)])
    wrapper = root / "usr/wrapped" / Path(program).name
    wrapper.parent.mkdir(exist_ok=True)
    wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    wrapper.chmod(0o755)
    return wrapper
