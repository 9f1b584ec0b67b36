"""Helpers for the commands that read a cluster once and exit."""

import gc
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import click
import msgspec

from superpod.cli.options import option, options
from superpod.output.text import printable_json
from superpod.runtime import loop

if TYPE_CHECKING:
    from superpod.kube.api import Api

T = TypeVar("T")

cluster_options = options(
    option("--kubeconfig", metavar="FILE", help="Without it: ~/.kube/config, or a pod's account."),
    option("--context", metavar="NAME", help="Of the kubeconfig. Without it: the current one."),
)


def with_cluster(
    kubeconfig: str | None, context: str | None, work: Callable[["Api"], Awaitable[T]]
) -> T:
    from superpod.kube.client import connect
    from superpod.kube.retries import RetryingApi
    from superpod.kube.transport import ApiError

    async def connected() -> T:
        async with connect(kubeconfig, "superpod", context) as transport:
            return await work(RetryingApi(transport))

    # Nearly all that is read is kept until the command ends, so a collection would free nothing.
    gc.set_threshold(1_000_000)
    try:
        return loop.run(connected())
    except ApiError as error:
        raise click.ClickException(str(error)) from None


def echo_json(value: object) -> None:
    click.echo(printable_json(msgspec.json.format(msgspec.json.encode(value)).decode()))
