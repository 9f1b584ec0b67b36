"""The command that ends quarantine when the controller is gone."""

from typing import TYPE_CHECKING

import click

from superpod.api.names import FAULT_CONDITION, FAULT_TAINT
from superpod.cli.oneshot import cluster_options, with_cluster
from superpod.cli.options import DURATION, option, switch
from superpod.output.text import one_line
from superpod.runtime.environment import Environment

if TYPE_CHECKING:
    from superpod.controller.release import Released
    from superpod.kube.api import Api

_WAY_ON = (
    "Stop every controller and run this again, or give the controller --quarantine=off "
    "(the chart's value quarantine), with which it removes its taints itself."
)


@click.command()
@click.option("--dry-run", is_flag=True, help="Say what would be removed, and change nothing.")
@option(
    "--lease-timeout",
    type=DURATION,
    default=60.0,
    help="Wait this long for the controller's Lease to be free. That of a dead one takes 15s.",
)
@switch("--yield-to-leader", "Exit with 0 if a controller goes on leading, and keeps its taints.")
@cluster_options
def release(
    dry_run: bool,
    lease_timeout: float,
    yield_to_leader: bool,
    kubeconfig: str | None,
    context: str | None,
) -> int:
    """Remove quarantine's taint and condition from every Node.

    Stop the controller first, because it would put them back. `helm uninstall` runs this command.
    """
    from superpod.controller.release import Release

    def announce(leader: str) -> None:
        _warn(f"Waiting up to {lease_timeout:g}s, because {leader}.")

    async def work(api: "Api") -> int:
        job = Release(api, Environment())
        if not dry_run and (leader := await job.lasting_leader(lease_timeout, announce)):
            if yield_to_leader:
                click.echo(one_line(f"Removed nothing: {leader}, and so keeps the taints."))
                return 0
            raise click.ClickException(
                f"removed nothing: {leader}, and would put the taints back. {_WAY_ON}"
            )
        released = await job.run(dry_run=dry_run)
        _summarize(released, "Would remove" if dry_run else "Removed")
        if leader := await job.leader():
            _warn(f"Now {leader}. While it runs, it puts back the taints of open faults. {_WAY_ON}")
            if not (dry_run or yield_to_leader):
                return 1
        return 1 if released.failures else 0

    return with_cluster(kubeconfig, context, work)


def _summarize(released: "Released", verb: str) -> None:
    parts = (
        (f"the taint {FAULT_TAINT}", "Node", released.taints),
        (f"the condition {FAULT_CONDITION}", "Node", released.conditions),
        ("status.quarantine", "SuperPod", released.superpods),
    )
    for what, kind, names in parts:
        if names:
            count = f"{len(names)} {kind}{'s' * (len(names) > 1)}"
            click.echo(f"{verb} {what} from {count}: {', '.join(names)}")
    for subject, cause in released.failures.items():
        _warn(f"Could not change {subject}: {cause}")
    if not (released.taints or released.conditions or released.failures):
        click.echo(f"No Node has the taint {FAULT_TAINT} or the condition {FAULT_CONDITION}.")


def _warn(message: str) -> None:
    click.echo(one_line(message), err=True)
