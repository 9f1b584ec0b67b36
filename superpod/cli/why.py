"""`superpod why`."""

import click

from superpod.api.names import is_namespace, is_object_name
from superpod.cli.doctor import (
    all_or_nothing,
    pending_after_option,
    scheduler_config_option,
    stale_after_option,
)
from superpod.cli.oneshot import cluster_options, echo_json, with_cluster
from superpod.cli.options import NAMESPACE, output
from superpod.runtime.errors import UsageError


@click.command()
@click.argument("name")
@click.option(
    "-n", "--namespace", type=NAMESPACE, help="Without it: that of the kubeconfig's context."
)
@pending_after_option
@scheduler_config_option
@stale_after_option
@cluster_options
@output("table", "json")
def why(
    name: str,
    namespace: str | None,
    pending_after: float,
    scheduler_config: str | None,
    stale_after: float,
    kubeconfig: str | None,
    context: str | None,
    output: str,
) -> int:
    """Say why a gang waits, or what is wrong with where it runs.

    NAME is that of a Volcano Job, a PodGroup, a pod or an AscendJob. Write job/NAME,
    podgroup/NAME, pod/NAME or acjob/NAME to say which.
    """
    from superpod.doctor.cluster import Cluster
    from superpod.doctor.one_gang import Inquiry, parse_name
    from superpod.doctor.why import as_text
    from superpod.kube.auth.credentials import find_credentials

    kinds, named, plain = parse_name(name)
    if not is_object_name(plain) or not (named is None or is_namespace(named)):
        raise UsageError(f"{name!r} is not a Kubernetes name: use a-z, 0-9, '-' and '.'")
    if named and namespace and named != namespace:
        raise UsageError(f"{name} is not in the namespace {namespace}")
    home = named or namespace or find_credentials(kubeconfig, context).namespace
    empty = Cluster(0, stale_after, pending_after=pending_after)
    with all_or_nothing():
        answer = with_cluster(
            kubeconfig,
            context,
            lambda api: Inquiry(api, home, empty, scheduler_config).answer(kinds, plain),
        )
    if output == "json":
        echo_json(answer)
    else:
        click.echo(as_text(answer))
    return int(not answer.ok)
