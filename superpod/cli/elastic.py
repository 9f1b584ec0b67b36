"""`superpod elastic`, and `superpod accept-record`."""

import re
from typing import TYPE_CHECKING, Any

import click

from superpod.api.selector import parse_selector
from superpod.cli.daemons import daemon_options, leader_options, replica_identity
from superpod.cli.launch import launch
from superpod.cli.oneshot import cluster_options, echo_json, with_cluster
from superpod.cli.options import DURATION, NAME, NAMESPACE, PERIOD, Parsed, option, switch
from superpod.elastic.settings import ElasticSettings
from superpod.runtime.environment import Environment
from superpod.runtime.errors import UsageError
from superpod.runtime.settings import Address

if TYPE_CHECKING:
    from superpod.kube.client import KubeTransport
    from superpod.runtime.daemon import Daemon


def _resources(text: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in text.split(","))
    for name in names:
        if not re.fullmatch(r"[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-\w.]*", name, re.ASCII):
            raise ValueError(f"{name!r} is not a resource name such as huawei.com/Ascend910")
    return names


@click.command()
@option(
    "--not-ready-delay",
    type=DURATION,
    default=ElasticSettings.not_ready_delay,
    help="A node is faulty once it has been NotReady, or without links, this long.",
)
@option(
    "--recovery-delay",
    type=DURATION,
    default=ElasticSettings.recovery_delay,
    help="An NPU fault that a restart may mend counts once it has lasted this long.",
)
@option(
    "--scale-out-delay",
    type=DURATION,
    default=ElasticSettings.scale_out_delay,
    help="Scale out once the capacity has been steady this long.",
)
@option(
    "--npu-resources",
    type=Parsed("names", _resources),
    default=",".join(ElasticSettings.npu_resources),
    help="The resources that are NPUs, joined by commas.",
)
@option(
    "--pool-selector",
    type=Parsed("selector", parse_selector),
    default=str(ElasticSettings.pool_selector),
    help="The labels of the nodes that elastic Jobs may use, as for kubectl -l.",
)
@option(
    "--volcano-namespace",
    type=NAMESPACE,
    default=ElasticSettings.volcano_namespace,
    help="Where the scheduler's ConfigMap is.",
)
@switch("--dry-run", "Report each decision, and change no Job.")
@option(
    "--debounce",
    type=DURATION,
    default=ElasticSettings.debounce,
    help="Gather changes for this long after the first one.",
)
@option("--resync", type=PERIOD, default=ElasticSettings.resync, help="Decide at least this often.")
@option(
    "--stale-after",
    type=PERIOD,
    default=ElasticSettings.stale_after,
    help="A report's link list is not believed at this age.",
)
@leader_options
@daemon_options(None, ElasticSettings.watch_timeout)
def elastic(
    kubeconfig: str | None,
    listen: Address | None,
    log_level: str,
    leader_elect: bool | None,
    namespace: str | None,
    **settings: Any,
) -> int:
    """Shrink Volcano Jobs on hardware faults, and restore them."""

    def build(transport: "KubeTransport") -> "Daemon":
        from superpod.elastic.daemon import Elastic

        chosen = ElasticSettings(
            namespace=namespace or transport.credentials.namespace,
            identity=replica_identity(),
            leader_elect=leader_elect is not False,
            **settings,
        )
        return Elastic(transport, chosen, Environment())

    rejoin = leader_elect is None
    return launch("superpod-elastic", build, kubeconfig, listen, log_level, rejoin=rejoin)


@click.command("accept-record")
@click.argument("configmap", type=NAME)
@click.option("-n", "--namespace", type=NAMESPACE, required=True, help="Of the ConfigMap.")
@click.option("--dry-run", is_flag=True, help="Print the record, and change nothing.")
@cluster_options
def accept_record(
    configmap: str, namespace: str, dry_run: bool, kubeconfig: str | None, context: str | None
) -> None:
    """Import an elastic record that release 0.1.0 left in a ConfigMap.

    If it has a resize that is Committed, its replacement is then created as a Job.
    """
    from superpod.elastic.resize.migration import accept

    try:
        record = with_cluster(
            kubeconfig, context, lambda api: accept(api, namespace, configmap, dry_run=dry_run)
        )
    except ValueError as error:
        raise UsageError(f"{namespace}/{configmap} cannot be imported: {error}") from None
    if dry_run:
        echo_json(record)
    else:
        click.echo(f"Imported the record of {record.key}.")
