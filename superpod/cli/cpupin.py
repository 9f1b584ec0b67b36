"""This module wires `superpod cpupin`. Each command imports its part only when it runs."""

import logging
import os
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from superpod.cli.extras import require_extra
from superpod.cli.launch import launch, launch_alone
from superpod.cli.oneshot import echo_json
from superpod.cli.options import (
    ADDRESS,
    PERIOD,
    Parsed,
    log_level,
    option,
    options,
    output,
    switch,
)
from superpod.cli.webhook import managed_certificate, supplied_certificate, webhook_options
from superpod.cpupin.names import CACHE_MODES, SERVICE
from superpod.runtime.errors import UsageError
from superpod.runtime.settings import Address
from superpod.runtime.signals import hold_signals

if TYPE_CHECKING:
    from superpod.cpupin.model import Core
    from superpod.kube.client import KubeTransport

log = logging.getLogger(__name__)

_PATH = click.Path(path_type=Path, readable=False)
_EXTRA = {"grpc": "grpcio", "google.protobuf": "protobuf", "lxml": "lxml"}

_sysfs = option("--sysfs", type=_PATH, metavar="DIR", default="/sys", help="Where sysfs is.")
_policy = option(
    "--policy", metavar="NAME", default="pack", help="pack, spread, single-numa, or your own."
)
_per_socket = switch("--per-socket", "One resource for each socket, in place of one for all.")
_daemon_options = options(
    option("--listen", type=ADDRESS, help="Serve /metrics, /healthz and /readyz."),
    log_level,
)


def _image(text: str) -> str:
    if text.split() != [text]:
        raise ValueError(f"{text!r} is not an image such as localhost/superpod:1.0.0")
    return text


def _described(core: "Core") -> dict[str, object]:
    place = {"socket": core.socket, "numaNode": core.numa_node}
    place |= {"l3": core.l3, "cluster": core.cluster}
    return {"id": core.id, "cpus": core.cpus, **place, "capacity": core.capacity}


@click.group()
def cpupin() -> None:
    """Pin the CPUs of KubeVirt guests."""


@cpupin.command()
@_sysfs
@output("table", "json")
def topology(sysfs: Path, output: str) -> None:
    """Show the cores that the plugin would advertise."""
    from superpod.cpupin.sysfs import Sysfs
    from superpod.output.tables import table

    cores = [_described(core) for core in Sysfs(sysfs).cores()]
    if output == "json":
        echo_json({"cores": cores})
    else:
        headings = ["ID", "CPUS", "SOCKET", "NUMA", "L3", "CLUSTER", "CAPACITY"]
        click.echo(table(headings, (list(core.values()) for core in cores)))


@cpupin.command()
@option("--cores", type=click.IntRange(min=1), metavar="N", required=True, help="Physical cores.")
@option("--taken", metavar="CPULIST", help="CPUs in use, as in 0-3,8. Each takes its whole core.")
@option("--socket", type=click.IntRange(min=0), metavar="N", help="Choose on this socket only.")
@_policy
@_sysfs
@output("text", "json")
def plan(
    cores: int, taken: str | None, socket: int | None, policy: str, sysfs: Path, output: str
) -> None:
    """Print the PINNED_CPUS that a policy would give, or exit with 1."""
    from superpod.cpupin.cpulist import pinned_cpus
    from superpod.cpupin.model import RefusalError
    from superpod.cpupin.policy.dry_run import dry_run
    from superpod.cpupin.policy.loader import load_policy
    from superpod.cpupin.sysfs import Sysfs

    try:
        chosen = dry_run(load_policy(policy), Sysfs(sysfs), cores, taken or "", socket)
    except RefusalError as error:
        raise click.ClickException(str(error)) from None
    if output == "json":
        echo_json({"pinnedCpus": pinned_cpus(chosen), "cores": list(map(_described, chosen))})
    else:
        click.echo(pinned_cpus(chosen))


@cpupin.command()
@_policy
@_per_socket
@_sysfs
@option(
    "--kubelet-dir",
    type=_PATH,
    metavar="DIR",
    default="/var/lib/kubelet",
    help="Holds device-plugins, pod-resources and cpu_manager_state.",
)
@option("--interval", type=PERIOD, default=5, help="Time between checks of the cores' health.")
@_daemon_options
def plugin(policy: str, listen: Address | None, log_level: str, **settings: Any) -> int:
    """Offer this node's cores to the kubelet, by a policy."""
    hold_signals()
    require_extra("cpupin", _EXTRA)
    from superpod.cpupin.plugin.daemon import Plugin
    from superpod.cpupin.policy.loader import load_policy

    checked_policy = load_policy(policy)
    return launch_alone(
        "superpod cpupin plugin",
        lambda: Plugin(policy=checked_policy, **settings),
        listen,
        log_level,
    )


@cpupin.command()
@option("--pinned-cpus", metavar="CPULIST", help="The allocation, which the kubelet sets.")
@option(
    "--cache-mode",
    type=click.Choice(CACHE_MODES),
    default="auto",
    help="The guest's CPU cache mode. auto is passthrough on x86, and none elsewhere.",
)
@option(
    "--hook-dir",
    type=_PATH,
    metavar="DIR",
    default="/var/run/kubevirt-hooks",
    help="Where KubeVirt looks for the socket.",
)
@option(
    "--domain-file",
    type=click.File("rb"),
    metavar="FILE",
    help="Print this domain XML with its pins, and exit. - is standard input.",
)
@_sysfs
@_daemon_options
def hook(
    pinned_cpus: str | None,
    cache_mode: str,
    hook_dir: Path,
    domain_file: BinaryIO | None,
    sysfs: Path,
    listen: Address | None,
    log_level: str,
) -> int:
    """Write the pins into the domain XML, as a KubeVirt sidecar."""
    if domain_file is None:
        hold_signals()
    require_extra("cpupin", _EXTRA)
    from superpod.cpupin.hook.allocation import allocated_cpus, host_cores
    from superpod.cpupin.hook.domain_xml import LARGEST_DOMAIN, pin
    from superpod.cpupin.model import RefusalError
    from superpod.cpupin.sysfs import Sysfs

    cpus = allocated_cpus(pinned_cpus, os.environ)
    if domain_file is None:
        from superpod.cpupin.hook.sidecar import Hook

        return launch_alone(
            "superpod cpupin hook",
            lambda: Hook(hook_dir, cpus, sysfs, cache_mode),
            listen,
            log_level,
        )
    try:
        xml = domain_file.read(LARGEST_DOMAIN + 1)
        click.echo(pin(xml, host_cores(cpus, Sysfs(sysfs)), cache_mode), nl=False)
    except RefusalError as error:
        raise click.ClickException(str(error)) from None
    return 0


@cpupin.command()
@option(
    "--hook-image",
    type=Parsed("image", _image),
    required=True,
    help="The sidecar's image, which is superpod's own.",
)
@option(
    "--hook-pull-policy",
    type=click.Choice(["Always", "IfNotPresent", "Never"]),
    default="IfNotPresent",
    help="The pull policy of the sidecar's image.",
)
@option(
    "--threads-per-core",
    type=click.IntRange(1, 8),
    metavar="N",
    help="Threads in a host core. Without it, each guest core takes a whole host core.",
)
@_per_socket
@webhook_options(SERVICE, ":8443")
@option(
    "--kubeconfig",
    metavar="FILE",
    help="Without it: ~/.kube/config, else the pod's service account.",
)
@_daemon_options
def webhook(
    webhook_listen: Address,
    webhook_service: str,
    tls_cert_file: Path | None,
    tls_key_file: Path | None,
    kubeconfig: str | None,
    listen: Address | None,
    log_level: str,
    **rules: Any,
) -> int:
    """Give labelled guests their core request and the sidecar."""
    hold_signals()
    from superpod.cpupin.admission.daemon import Webhook
    from superpod.cpupin.admission.guests import GuestRules
    from superpod.cpupin.admission.launcher_cleanup import LauncherCleanup
    from superpod.kube.api import Api
    from superpod.kube.auth.credentials import find_credentials

    if supplied := supplied_certificate(tls_cert_file, tls_key_file):
        supplied.load_if_changed()

    def with_cluster(transport: "KubeTransport") -> Webhook:
        api, random, namespace = Api(transport), Random(), transport.credentials.namespace
        certificate = supplied or managed_certificate(api, namespace, webhook_service)
        return Webhook(
            webhook_listen, certificate, GuestRules(**rules), LauncherCleanup(api, random)
        )

    if supplied and not kubeconfig:
        try:
            find_credentials(None)
        except UsageError as error:
            cause = str(error)

            def alone() -> Webhook:
                log.warning("the pods of crashed guests will not be ended: %s", cause)
                return Webhook(webhook_listen, supplied, GuestRules(**rules), None)

            return launch_alone("superpod cpupin webhook", alone, listen, log_level)
    return launch("superpod-cpupin-webhook", with_cluster, kubeconfig, listen, log_level)
