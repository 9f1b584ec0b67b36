"""Runs the `exec` credential plugin of a kubeconfig."""

import asyncio
import base64
import contextlib
import json
import os
import shutil
import signal
from dataclasses import dataclass
from datetime import datetime
from subprocess import DEVNULL, PIPE
from typing import Any

import msgspec

from superpod.api.go_yaml import first_document
from superpod.api.meta import Model
from superpod.kube.auth.credentials import Cluster, checked_token
from superpod.kube.auth.kubeconfig import Fields
from superpod.kube.network.tls import unnamed_file
from superpod.runtime.errors import UsageError

_TIMEOUT = 300.0
_LARGEST_OUTPUT = 1024 * 1024


@dataclass(frozen=True, repr=False)
class IssuedCredentials:
    """Holds the credentials that a plugin or an OIDC provider has issued for a limited time."""

    token: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expires: float = float("inf")
    """This is a Unix time."""


class _Status(Model, frozen=True):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(Model, frozen=True):
    status: _Status | None = None


async def run_plugin(plugin: Fields, cluster: Cluster) -> IssuedCredentials:
    name = plugin.text("command")
    if not (name and plugin.has("apiVersion")):
        plugin.refuse("its exec plugin needs apiVersion and command")
    command = str(plugin.path("command")) if os.sep in name else name
    subject = f"kubeconfig {plugin.file}: its exec plugin {command}"
    interactive = _is_interactive(plugin, subject)
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.flag("provideClusterInfo"):
        spec = {"cluster": _cluster_info(cluster)} | spec
    info = {"kind": "ExecCredential", "apiVersion": plugin.text("apiVersion"), "spec": spec}
    variables = {item.text("name"): item.text("value") for item in plugin.parts("env")}
    variables["KUBERNETES_EXEC_INFO"] = json.dumps(info, separators=(",", ":"))
    try:
        # Our own PATH is searched first, whatever the plugin is given.
        program = shutil.which(command) or command
        output = await _run([program, *plugin.texts("args")], variables, interactive, subject)
    except ValueError:
        raise UsageError(f"{subject} has a NUL character, or a bad name in its env") from None
    except OSError as error:
        hint = plugin.text("installHint") if isinstance(error, FileNotFoundError) else ""
        cause = f"{error.strerror}. {' '.join(hint.split())}".removesuffix(". ")
        raise UsageError(f"{subject} cannot be run: {cause}") from None
    return _issued(output, subject)


def _is_interactive(plugin: Fields, subject: str) -> bool:
    mode = plugin.text("interactiveMode") or "IfAvailable"
    if mode not in ("Never", "IfAvailable", "Always"):
        raise UsageError(f"{subject}: interactiveMode must be Never, IfAvailable or Always")
    if mode == "Always" and not os.isatty(0):
        raise UsageError(f"{subject} has interactiveMode Always, but standard input is no terminal")
    return mode != "Never" and os.isatty(0)


def _cluster_info(cluster: Cluster) -> dict[str, Any]:
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.server_name,
        "insecure-skip-tls-verify": cluster.insecure,
        "certificate-authority-data": base64.b64encode(cluster.authority.read()).decode(),
        "proxy-url": cluster.proxy and cluster.proxy.given,
        "disable-compression": not cluster.compression,
    }
    return {key: value for key, value in info.items() if value} | {"config": cluster.plugin_config}


async def _run(
    command: list[str], variables: dict[str, str], interactive: bool, subject: str
) -> bytes:
    """Run the plugin and return its output.

    At a terminal a person may be logging in, so the plugin then shares the terminal and has no time
    limit.
    """
    attended = os.isatty(0) or os.isatty(2)
    # Its stderr is no pipe, because a helper that the plugin leaves running would hold that open.
    with unnamed_file() as complaints:
        process = await asyncio.create_subprocess_exec(
            *command,
            env=os.environ | variables,
            stdin=None if interactive else DEVNULL,
            stdout=PIPE,
            stderr=None if attended else complaints,
            start_new_session=not attended,
        )
        try:
            async with asyncio.timeout(None if attended else _TIMEOUT):
                output = await _output_of(process, subject)
                await process.wait()
        except BaseException as error:
            await _stop(process, group=not attended)
            if isinstance(error, TimeoutError):
                raise UsageError(f"{subject} did not finish within {_TIMEOUT:g}s") from None
            raise
        if process.returncode:
            complaints.seek(max(0, complaints.seek(0, os.SEEK_END) - 500))
            said = complaints.read(500).decode(errors="replace").strip()
            cause = f"exited with {process.returncode}: {said}".removesuffix(": ")
            raise UsageError(f"{subject} {cause}")
    return output


async def _output_of(process: asyncio.subprocess.Process, subject: str) -> bytes:
    assert process.stdout
    try:
        await process.stdout.readexactly(_LARGEST_OUTPUT + 1)
    except asyncio.IncompleteReadError as end:
        return end.partial
    raise UsageError(f"{subject} printed more than {_LARGEST_OUTPUT >> 20} MiB")


async def _stop(process: asyncio.subprocess.Process, *, group: bool) -> None:
    with contextlib.suppress(ProcessLookupError):
        if group:
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
    # A child of the plugin may hold its output open.
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(process.communicate(), 1)


def _issued(output: bytes, subject: str) -> IssuedCredentials:
    try:
        status = msgspec.convert(first_document(output), _ExecCredential).status or _Status()
    except ValueError as error:
        raise UsageError(f"{subject} printed no ExecCredential: {error}") from None
    certificate, key = status.client_certificate_data or "", status.client_key_data or ""
    if not (status.token or certificate or key):
        raise UsageError(f"{subject} printed no ExecCredential with a token or a certificate")
    if bool(certificate) != bool(key):
        raise UsageError(f"{subject} printed only one of a certificate and its key")
    token = checked_token(status.token, subject) if status.token else ""
    expires = status.expiration_timestamp
    return IssuedCredentials(
        token, certificate.encode(), key.encode(), expires.timestamp() if expires else float("inf")
    )
