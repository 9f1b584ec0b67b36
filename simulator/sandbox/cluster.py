"""Starts the parts of a sandbox in order, and keeps them running."""

import asyncio
import contextlib
import logging
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from simulator.cluster.training.jobs import plural_of
from simulator.run.describe import describe
from simulator.sandbox import installation, step_socket
from simulator.sandbox.api_faults import ApiProxy
from simulator.sandbox.controllers import Controllers
from simulator.sandbox.folder import Folder
from simulator.sandbox.objects import Objects
from simulator.sandbox.player import Player
from simulator.sandbox.readiness import until_ready
from simulator.sandbox.servers import Servers, free_port
from simulator.sandbox.step_socket import ENDED, Outcome
from simulator.sandbox.target import SandboxTarget
from simulator.sandbox.waiting import until, until_api_is_ready
from simulator.scenario.arguments import read_step
from simulator.scenario.errors import ScenarioError
from simulator.scenario.model import Scenario
from simulator.scenario.target import NoEffectError
from simulator.serve.player import allow_many_sockets
from simulator.workloads.ascend_operator import run_ascend_operator
from simulator.workloads.kubelets import run_kubelets
from simulator.workloads.volcano import run_stand_in
from superpod.kube.api import Api
from superpod.kube.client import KubeTransport, connect
from superpod.runtime.settings import Address

log = logging.getLogger(__name__)

_CHECK_PERIOD = 0.5


@dataclass(frozen=True)
class Sandbox:
    scenario: Scenario
    folder: Folder
    kubernetes: Path
    """This is the folder of the programs of Kubernetes."""
    volcano: Path | None
    """This is that of Volcano's. Without it, the stand-in runs."""

    async def run(self, on_ready: Callable[[str], None]) -> None:
        """Run until cancelled. `on_ready` gets the address of the page.

        The folder must be claimed, and be the working directory.
        """
        folder = self.folder
        allow_many_sockets()
        servers = Servers(
            self.kubernetes, folder.state, folder.logs, folder.environment, detached=True
        )
        with contextlib.closing(servers):
            servers.start_etcd()
            servers.start_apiserver()
            folder.add_commands_and_examples(self.kubernetes / "kubectl")
            await until_api_is_ready(servers)
            async with connect(str(servers.kubeconfig), "superpod-sim") as transport:
                await self._run_on(servers, transport, on_ready)

    async def _run_on(
        self, servers: Servers, transport: KubeTransport, on_ready: Callable[[str], None]
    ) -> None:
        scenario, objects = self.scenario, Objects(Api(transport))
        webhook = Address("127.0.0.1", free_port())
        controllers = Controllers(ApiProxy(servers.kubeconfig), objects.api, scenario, webhook)
        await installation.install(objects, scenario, webhook, real_volcano=bool(self.volcano))
        servers.start_scheduler_and_controllers()
        if self.volcano:
            # The scheduler watches the whole folder of this file.
            configuration = self.folder.state / "volcano/volcano-scheduler.conf"
            configuration.parent.mkdir()
            configuration.write_text(installation.scheduler_configuration(scenario))
            servers.start_volcano(self.volcano, configuration)
        servers.start(
            "page", [sys.executable, "-Pm", "superpod", "ui", f"--kubeconfig={servers.kubeconfig}"]
        )

        target = SandboxTarget(scenario, transport, servers, controllers)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(target.close)
            tasks = await stack.enter_async_context(asyncio.TaskGroup())
            tasks.create_task(_watch_over(servers))
            await target.set_up()
            tasks.create_task(target.run())
            tasks.create_task(controllers.run())
            tasks.create_task(run_kubelets(transport, lambda: target.fabric.servers))
            tasks.create_task(run_ascend_operator(transport))
            if not self.volcano:
                tasks.create_task(run_stand_in(transport))
            await until_ready(objects, controllers, scenario)
            for manifest in (job.manifest() for job in scenario.jobs):
                await objects.create(plural_of(manifest), manifest)
            page = await _page_address(servers)
            player = Player(scenario, target, tasks)
            tasks.create_task(player.run())
            steps = await step_socket.listen(lambda words: _apply(player, words))
            with contextlib.closing(steps):
                servers.write_admin_kubeconfig(self.folder.kubeconfig, "default")
                on_ready(page)
                await asyncio.Event().wait()


async def _watch_over(servers: Servers) -> None:
    while True:
        servers.check()
        await asyncio.sleep(_CHECK_PERIOD)


async def _page_address(servers: Servers) -> str:
    async def printed() -> list[str]:
        return re.findall(r"^(http://\S+)\n", servers.children["page"].log, re.MULTILINE)

    await until("the page did not start", printed)
    return (await printed())[0]


async def _apply(player: Player, words: list[str]) -> Outcome:
    try:
        step = read_step(words)
        shown = player.do(step)
    except ScenarioError as error:
        return Outcome(2, str(error))
    except NoEffectError as error:
        return Outcome(1, f"nothing was done: {error}")
    await asyncio.wait([shown])
    if shown.cancelled():
        return ENDED
    if failure := shown.result():
        return Outcome(1, f"{describe(step)} failed: {failure}")
    return Outcome(0, f"{describe(step)}: done")
