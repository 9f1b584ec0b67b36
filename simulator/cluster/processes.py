"""Runs several daemons as named tasks of one process, and puts those names in their logs."""

import abc
import asyncio
import itertools
import logging
from collections.abc import Callable, Coroutine
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from typing import Any

from simulator.cluster.apiserver.server import Connection, FaultyApi
from simulator.hardware.fabric import Server
from superpod.controller.daemon import Controller
from superpod.controller.settings import ControllerSettings
from superpod.elastic.daemon import Elastic
from superpod.elastic.settings import ElasticSettings
from superpod.runtime.daemon import Daemon
from superpod.runtime.environment import Environment

_NAME = ContextVar("process", default="")


def start_as(name: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    context = copy_context()
    context.run(_NAME.set, name)
    return asyncio.create_task(work, name=name, context=context)


def name_process(record: logging.LogRecord) -> bool:
    """Start a log line with the name of the daemon that wrote it. This is a logging filter."""
    if name := _NAME.get():
        record.msg, record.args = f"{name}: {record.getMessage()}", None
    return True


@dataclass(frozen=True)
class Process:
    daemon: Daemon
    task: asyncio.Task[None]
    connection: Connection


class Processes(abc.ABC):
    """Starts and signals daemons whose requests go through one `FaultyApi`.

    The processes are named `controller-<n>`, `elastic-<n>`, `agent/<node>` and `exporter/<node>`.
    """

    def __init__(self, api: FaultyApi) -> None:
        self.api = api
        self.processes: dict[str, Process] = {}
        self.on_exit: list[Callable[[str, BaseException], None]] = []
        """Each is called when a process ends with an error. If there is none, `stop` raises it."""
        self.controller_skew = 0.0
        """The controllers' clocks are this many seconds ahead. Each server has its own skew."""
        self._controllers = itertools.count(1)
        self._elastics = itertools.count(1)
        self._ending: list[asyncio.Task[None]] = []

    @abc.abstractmethod
    def observe_writes(self, observer: Callable[[str, str], None]) -> None:
        """Call the observer with the writer and the plural of each write, before its reply."""

    def start_controller(self, settings: ControllerSettings) -> str:
        name = f"controller-{next(self._controllers)}"
        settings = replace(settings, identity=name)
        return self._start(name, lambda api, env: Controller(api, settings, env))

    def start_elastic(self, settings: ElasticSettings) -> str:
        name = f"elastic-{next(self._elastics)}"
        settings = replace(settings, identity=name)
        return self._start(name, lambda api, env: Elastic(api, settings, env))

    def signal(self, name: str, *, kill: bool = False) -> None:
        """End a process as SIGTERM does, or with `kill` as SIGKILL does."""
        process = self.processes.pop(name)
        process.connection.dead = kill
        process.task.cancel()
        self._ending.append(process.task)

    async def stop(self, *names: str) -> None:
        """Send SIGTERM to these processes, and wait for all that have been signalled."""
        for name in names:
            self.signal(name)
        ending, self._ending = self._ending, []
        for result in await asyncio.gather(*ending, return_exceptions=True):
            if isinstance(result, Exception) and not self.on_exit:
                raise result

    def _environment(self, name: str) -> Environment:
        return Environment()

    def _run(self, name: str, daemon: Daemon) -> Coroutine[Any, Any, None]:
        return daemon.run()

    def _start(
        self,
        name: str,
        build: Callable[[Connection, Environment], Daemon],
        server: Server | None = None,
    ) -> str:
        if name in self.processes:
            raise ValueError(f"{name} is already running")
        connection, env = self.api.connect(name), self._environment(name)

        def now() -> float:
            return env.now() + (server.clock_skew if server else self.controller_skew)

        daemon = build(connection, replace(env, now=now))
        task = start_as(name, self._run(name, daemon))
        task.add_done_callback(self._ended)
        self.processes[name] = Process(daemon, task, connection)
        return name

    def _ended(self, task: asyncio.Task[None]) -> None:
        if self.on_exit and not task.cancelled() and (error := task.exception()):
            for hear in self.on_exit:
                hear(task.get_name(), error)
