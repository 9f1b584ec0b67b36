"""Running a kubeconfig's `exec` plugin. kr8s's own runner cannot stop one that hangs."""

import asyncio
import contextlib
import json
import os
import signal
from collections.abc import Mapping
from subprocess import DEVNULL, PIPE
from typing import Any

from superpod.kube.credentials import Credentials
from superpod.runtime.settings import UsageError

_TIMEOUT = 30.0
_FIELDS = {
    "token": "token",
    "clientCertificateData": "client-certificate-data",
    "clientKeyData": "client-key-data",
}


async def run_plugin(plugin: Mapping[str, Any], credentials: Credentials) -> dict[str, str]:
    """What it issued, as fields of a kubeconfig's user."""
    subject = f"{credentials.origin}: its exec plugin {plugin.get('command')}"
    spec: dict[str, Any] = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = {"server": credentials.server}
    try:
        info = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
        variables = {str(item["name"]): str(item["value"]) for item in plugin.get("env") or ()}
        process = await asyncio.create_subprocess_exec(
            *map(str, [plugin["command"], *(plugin.get("args") or ())]),
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(info)},
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
    except (KeyError, TypeError, ValueError):
        raise UsageError(
            f"{subject} needs apiVersion and command, and lists for the rest"
        ) from None
    except OSError as error:
        raise UsageError(f"{subject} cannot be run: {error.strerror}") from None
    try:
        output, complaint = await asyncio.wait_for(process.communicate(), _TIMEOUT)
    except (TimeoutError, asyncio.CancelledError) as error:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        if isinstance(error, TimeoutError):
            raise UsageError(f"{subject} did not finish within {_TIMEOUT:g}s") from None
        raise
    if process.returncode:
        said = complaint.decode(errors="replace").strip()[-500:]
        raise UsageError(f"{subject} exited with {process.returncode}: {said}")
    with contextlib.suppress(ValueError, KeyError, TypeError):
        status = json.loads(output)["status"]
        if issued := {field: str(status[key]) for key, field in _FIELDS.items() if key in status}:
            return issued
    raise UsageError(f"{subject} printed no ExecCredential with a token or a certificate")
