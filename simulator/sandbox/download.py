"""Downloads pinned builds of Kubernetes and etcd from conda-forge, once."""

import asyncio
import fcntl
import hashlib
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from simulator.sandbox.errors import SandboxError
from simulator.sandbox.programs import KUBERNETES

VERSION = "1.34.3"
# rattler checks each archive against the digest in the channel's index, and these hold that index
# to the builds that we have tested.
_DIGESTS = {
    "kubernetes-client": "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    "kubernetes-node": "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
    "kubernetes-server": "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    "etcd": "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
}
_LINUX_64 = [f"{name}[sha256={digest}]" for name, digest in _DIGESTS.items()]
_ELSEWHERE = [f"kubernetes-client=={VERSION}", f"kubernetes-server=={VERSION}", "etcd>=3.4,<3.7"]
_INSTEAD = f"set KUBEBUILDER_ASSETS to a folder with {', '.join(KUBERNETES)}"


def packages_for(system: str, machine: str) -> list[str]:
    return _LINUX_64 if (system, machine) == ("Linux", "x86_64") else _ELSEWHERE


def download(
    cache: Path, packages: Sequence[str], say: Callable[[str], None], channel: str = "conda-forge"
) -> Path:
    """Return the folder of the programs. Once they are in the cache, no network is needed."""
    pins = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:8]
    prefix, scratch = cache / f"kubernetes-{VERSION}-{pins}", cache / "downloading"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not all((prefix / "bin" / program).exists() for program in KUBERNETES):
            say(f"Downloading Kubernetes {VERSION} and etcd (160 MB) into {cache}, once.")
            for unfinished in (prefix, scratch / "prefix"):
                shutil.rmtree(unfinished, ignore_errors=True)
            asyncio.run(_install(channel, packages, scratch))
            # Only a complete installation gets the name.
            (scratch / "prefix").rename(prefix)
            shutil.rmtree(scratch)
    return prefix / "bin"


async def _install(channel: str, packages: Sequence[str], scratch: Path) -> None:
    import rattler
    from rattler import exceptions

    try:
        records = await rattler.solve(
            [channel],
            packages,
            rattler.Gateway(cache_dir=scratch / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, scratch / "prefix", scratch / "packages")
    except exceptions.SolverError as error:
        cause = f"{channel} has no such build for {rattler.Subdir.current()}"
        raise SandboxError(f"{cause}; {_INSTEAD}. {error}") from None
    except (exceptions.GatewayError, exceptions.InstallerError) as error:
        raise SandboxError(f"the download failed; try again, or {_INSTEAD}. {error}") from None
