"""`superpod agent`, `controller` and `exporter`. Each imports its feature only when it runs."""

import functools
import socket
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from superpod.agent.settings import AgentSettings
from superpod.api.config import QuarantineChoice
from superpod.cli.launch import launch
from superpod.cli.options import (
    ADDRESS,
    DURATION,
    NAME,
    NAMESPACE,
    PERCENT,
    PERIOD,
    SOCKET,
    F,
    Parsed,
    log_level,
    option,
    options,
    switch,
)
from superpod.cli.parsers import parse_key
from superpod.cli.webhook import managed_certificate, supplied_certificate, webhook_options
from superpod.controller.settings import ControllerSettings
from superpod.exporter.settings import ExporterSettings
from superpod.runtime.environment import Environment
from superpod.runtime.errors import UsageError
from superpod.runtime.settings import Address, parse_limit
from superpod.topology.tiers.setting import parse_tier_labels
from superpod.ubse.client import DEFAULT_SOCKET, UbseClient

if TYPE_CHECKING:
    from superpod.api.ascend import AscendJob
    from superpod.api.event import Notice
    from superpod.api.volcano import Job
    from superpod.controller.admission.webhook import Webhook
    from superpod.kube.client import KubeTransport
    from superpod.runtime.daemon import Daemon


def _why_not_resizable(job: "Job | AscendJob", resources: Sequence[str]) -> "Notice | None":
    """Load the rules of elastic training only once somebody submits a Job that needs them."""
    from superpod.elastic.obstacles import why_not_resizable

    return why_not_resizable(job, resources)


def daemon_options(listen: str | None, watch_timeout: float) -> Callable[[F], F]:
    return options(
        option(
            "--kubeconfig",
            metavar="FILE",
            help="Without it: ~/.kube/config, else the pod's service account.",
        ),
        option(
            "--listen", type=ADDRESS, default=listen, help="Serve /metrics, /healthz and /readyz."
        ),
        option(
            "--watch-timeout",
            type=PERIOD,
            default=watch_timeout,
            help="Renew each watch within this time, which bounds how long a dead one is trusted.",
        ),
        log_level,
    )


leader_options = options(
    switch(
        "--leader-elect",
        "Write only while holding the Lease, and exit on losing it. "
        "Without it: the same, but stand by on losing it.",
        default=None,
    ),
    option("--namespace", type=NAMESPACE, help="Of its Lease. Without it: the credentials' own."),
)


def replica_identity() -> str:
    return f"{socket.gethostname()}_{uuid.uuid4()}"


def _node_options(ubse_timeout: float) -> Callable[[F], F]:
    return options(
        option("--node-name", type=NAME, required=True, help="The Node that this runs on."),
        option("--ubse-socket", type=SOCKET, default=DEFAULT_SOCKET, help="UBS Engine's socket."),
        option("--ubse-timeout", type=PERIOD, default=ubse_timeout, help="Deadline of one call."),
    )


@click.command()
@_node_options(AgentSettings.ubse_timeout)
@option("--interval", type=PERIOD, default=AgentSettings.interval, help="Time between samples.")
@option(
    "--topology-interval",
    type=PERIOD,
    default=AgentSettings.topology_interval,
    help="Time between the costly reads: NUMA statistics and the node list.",
)
@option(
    "--recheck-delay",
    type=DURATION,
    default=AgentSettings.recheck_delay,
    help="Report a lost peer, cable or master only if it is still lost this much later.",
)
@option(
    "--heartbeat",
    type=PERIOD,
    default=AgentSettings.heartbeat,
    help="Report this often even if nothing has changed.",
)
@option(
    "--memory-threshold",
    type=PERCENT,
    default=AgentSettings.memory_threshold,
    help="Report used memory once it has moved by this share of the total.",
)
@daemon_options(None, AgentSettings.watch_timeout)
def agent(
    kubeconfig: str | None,
    listen: Address | None,
    log_level: str,
    ubse_socket: str,
    **settings: Any,
) -> int:
    """Report this node's topology, memory and health as a MatrixMetric."""

    def build(transport: "KubeTransport") -> "Daemon":
        from superpod.agent.daemon import Agent

        ubse = UbseClient(ubse_socket, timeout=settings["ubse_timeout"])
        return Agent(transport, ubse, AgentSettings(**settings), Environment())

    return launch("superpod-agent", build, kubeconfig, listen, log_level)


@click.command()
@switch(
    "--hypernode-enabled",
    "Keep a Volcano HyperNode for each SuperPod, or remove ours. Without it: the last choice.",
    default=None,
)
@option(
    "--tier-labels",
    type=Parsed("name=label,...", parse_tier_labels),
    help="The tiers above the SuperPod, nearest first, each with the Node label that carries it. "
    "none removes them. Without it: the last choice, else none.",
)
@option(
    "--quarantine",
    type=click.Choice(get_args(QuarantineChoice)),
    help="Taint nodes for faults of the fabric. auto does so while HyperNodes are kept, and off "
    "removes our taints. Without it: the last choice, else auto.",
)
@option(
    "--quarantine-delay",
    type=DURATION,
    default=ControllerSettings.quarantine_delay,
    help="Taint a node once its fault has lasted this long.",
)
@option(
    "--release-delay",
    type=DURATION,
    default=ControllerSettings.release_delay,
    help="Remove the taint once the fault has been gone this long. Each relapse doubles it.",
)
@option(
    "--quarantine-max",
    type=Parsed("number|percent", parse_limit),
    default=str(ControllerSettings.quarantine_max),
    help="Taint at most this many of the Ready members. A percentage allows at least 2.",
)
@option(
    "--scheduler-config",
    type=Parsed("namespace/name", parse_key),
    default=ControllerSettings.scheduler_config,
    help="The ConfigMap of Volcano's scheduler, to see whether it enforces hard constraints.",
)
@option(
    "--debounce",
    type=DURATION,
    default=ControllerSettings.debounce,
    help="Gather changes for this long after the first one.",
)
@option(
    "--resync",
    type=PERIOD,
    default=ControllerSettings.resync,
    help="Check every object against the caches this often.",
)
@option(
    "--stale-after",
    type=PERIOD,
    default=ControllerSettings.stale_after,
    help="A report is stale at this age, and a member that lost its id is held this long.",
)
@option(
    "--memory-interval",
    type=DURATION,
    default=ControllerSettings.memory_interval,
    help="Least time between two writes to a SuperPod for memory alone.",
)
@switch("--capacity-metrics", "Also serve each SuperPod's free nodes. This watches all Pods.")
@webhook_options("kube-matrix-controller", None)
@leader_options
@daemon_options(None, ControllerSettings.watch_timeout)
def controller(
    kubeconfig: str | None,
    listen: Address | None,
    log_level: str,
    leader_elect: bool | None,
    namespace: str | None,
    webhook_listen: Address | None,
    webhook_service: str,
    tls_cert_file: Path | None,
    tls_key_file: Path | None,
    **settings: Any,
) -> int:
    """Turn reports and Node labels into SuperPods and HyperNodes."""
    if (tls_cert_file or tls_key_file) and not webhook_listen:
        raise UsageError("--tls-cert-file and --tls-key-file need --webhook-listen")
    supplied = supplied_certificate(tls_cert_file, tls_key_file) if webhook_listen else None

    # One serves all the controllers that a process builds as it rejoins.
    @functools.cache
    def webhook(transport: "KubeTransport", address: Address, home: str) -> "Webhook":
        from superpod.controller.admission.webhook import Webhook
        from superpod.kube.api import Api

        certificate = supplied or managed_certificate(Api(transport), home, webhook_service)
        return Webhook(address, certificate, _why_not_resizable)

    def build(transport: "KubeTransport") -> "Daemon":
        from superpod.controller.daemon import Controller

        chosen = ControllerSettings(
            namespace=namespace or transport.credentials.namespace,
            identity=replica_identity(),
            leader_elect=leader_elect is not False,
            **settings,
        )
        daemon = Controller(transport, chosen, Environment())
        if webhook_listen:
            webhook(transport, webhook_listen, chosen.namespace).join(daemon, chosen)
        return daemon

    rejoin = leader_elect is None
    return launch("superpod-controller", build, kubeconfig, listen, log_level, rejoin=rejoin)


@click.command()
@_node_options(ExporterSettings.ubse_timeout)
@option(
    "--numa-interval",
    type=DURATION,
    default=ExporterSettings.numa_interval,
    help="Least time between two reads of the NUMA statistics, which are costly.",
)
@daemon_options(":9102", ExporterSettings.watch_timeout)
def exporter(
    kubeconfig: str | None,
    listen: Address | None,
    log_level: str,
    ubse_socket: str,
    **settings: Any,
) -> int:
    """Serve this node's borrowing, shared memory and URMA metrics."""

    def build(transport: "KubeTransport") -> "Daemon":
        from superpod.exporter.daemon import Exporter

        ubse = UbseClient(ubse_socket, timeout=settings["ubse_timeout"])
        return Exporter(transport, ubse, ExporterSettings(**settings), Environment())

    return launch("superpod-exporter", build, kubeconfig, listen, log_level)
