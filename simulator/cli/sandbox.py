"""Defines `superpod-sim up` and `superpod-sim do`."""

import asyncio
import functools
import logging
import os
import platform
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from simulator.cli.serve import hang_up_signals
from superpod.cli.extras import require_extra
from superpod.output.text import one_line
from superpod.runtime import logs
from superpod.runtime.errors import UsageError
from superpod.runtime.signals import hold_signals, until_signalled

if TYPE_CHECKING:
    from simulator.sandbox.cluster import Sandbox

_say = functools.partial(click.echo, err=True)
# DIR would be the usual name of this flag's variable, but many scripts use that for other things.
_folder = click.option(
    "--dir",
    "folder",
    type=Path,
    metavar="DIR",
    envvar="SANDBOX_DIR",
    show_envvar=True,
    help="The sandbox's folder. Without it: superpod/sandbox in your state folder.",
)


def _or_default(folder: Path | None) -> Path:
    require_extra("sandbox", {"platformdirs": "platformdirs", "psutil": "psutil"})
    import platformdirs

    return folder or platformdirs.user_state_path("superpod") / "sandbox"


@click.command()
@click.argument("scenario_file", metavar="[SCENARIO]", default="sandbox")
@_folder
def up(scenario_file: str, folder: Path | None) -> None:
    """Run a whole cluster with simulated SuperPods on this machine, until Ctrl-C.

    The servers come from KUBEBUILDER_ASSETS, or are downloaded once. With VOLCANO_BIN, Volcano
    is real too.
    """
    folder = _or_default(folder)
    from simulator.sandbox import programs
    from simulator.sandbox.cluster import Sandbox
    from simulator.sandbox.errors import SandboxError
    from simulator.sandbox.folder import Folder
    from simulator.scenario.loading import load
    from simulator.serve.cluster import MOST_NODES, ClusterError
    from superpod.kube.transport import ApiError

    scenario, place = load(scenario_file), Folder(folder)
    if scenario.most_nodes > MOST_NODES:
        raise UsageError(f"a sandbox has at most {MOST_NODES} nodes, not {scenario.most_nodes}")
    volcano = programs.supplied("VOLCANO_BIN", programs.VOLCANO)
    kubernetes = programs.supplied("KUBEBUILDER_ASSETS", programs.KUBERNETES)
    try:
        with place.claimed() as left_over:
            if left_over:
                _say(f"Ended {left_over} processes that an earlier sandbox left behind.")
            _run(Sandbox(scenario, place, kubernetes or _download(), volcano))
    except Exception as error:
        cause = logs.first_cause(error)
        if isinstance(cause, SandboxError | ClusterError | ApiError):
            raise click.ClickException(str(cause)) from None
        if isinstance(cause, UsageError | OSError):
            raise cause from None
        raise
    _say("The sandbox has ended.")


def _download() -> Path:
    require_extra("sandbox", {"rattler": "py-rattler"})
    import platformdirs

    from simulator.sandbox.download import download, packages_for

    packages = packages_for(platform.system(), platform.machine())
    return download(platformdirs.user_cache_path("superpod"), packages, _say)


def _run(sandbox: "Sandbox") -> None:
    from simulator.sandbox.banner import banner

    def announce(page: str) -> None:
        click.echo(banner(sandbox, page, time.monotonic() - started) + "\n")
        # From here on, the terminal tells what the steps do. The daemons log to the file.
        steps = logging.StreamHandler()
        steps.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
        for name in ("simulator.sandbox", "simulator.serve.player"):
            logging.getLogger(name).addHandler(steps)

    async def run() -> None:
        try:
            await until_signalled(sandbox.run(announce), *hang_up_signals())
        finally:
            # A terminal that closes sends this more than once, and the folder is yet to be cleaned.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])

    from simulator.cluster.processes import name_process

    started = time.monotonic()
    _say(f"Starting the sandbox in {sandbox.folder.path}.")
    hold_signals()
    os.chdir(sandbox.folder.path)
    with (sandbox.folder.logs / "superpod.log").open("w", encoding="utf-8") as file:
        logs.configure("info", file)
        logging.getLogger("simulator").setLevel(logging.INFO)
        logging.root.handlers[0].addFilter(name_process)
        asyncio.run(run())


@click.command()
@click.argument("words", metavar="ACTION [KEY=VALUE]...", nargs=-1, required=True)
@_folder
def do(words: tuple[str, ...], folder: Path | None) -> int:
    """Apply one step of the scenario format to the running sandbox, now.

    \b
    For example:
      superpod-sim do cut-link nodes=node1,node2 for=5m
      superpod-sim do fail-npu node=node3 npu=0
      superpod-sim do lose-node node=node4 for=2m
    """
    from simulator.sandbox.step_socket import send

    waiting = "Waiting for the API server. The step goes ahead even if you press Ctrl-C."
    outcome = send(_or_default(folder), words, lambda: _say(waiting))
    if outcome.status == 2:
        raise UsageError(outcome.text)
    if outcome.status:
        raise click.ClickException(outcome.text)
    click.echo(one_line(outcome.text))
    return 0
