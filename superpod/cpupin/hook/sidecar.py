"""This module is the daemon that KubeVirt calls before it defines a guest's libvirt domain."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import grpc
from prometheus_client import Counter, generate_latest

from superpod.cpupin.cpulist import as_ranges
from superpod.cpupin.hook.allocation import host_cores
from superpod.cpupin.hook.domain_xml import pin
from superpod.cpupin.model import RefusalError
from superpod.cpupin.rpc import transport
from superpod.cpupin.rpc.messages import hook_callbacks, hook_info
from superpod.cpupin.rpc.transport import Context
from superpod.cpupin.sysfs import Sysfs
from superpod.runtime.errors import CannotRunError, UsageError
from superpod.runtime.metrics import new_registry

log = logging.getLogger(__name__)

_NAME = "superpod-cpupin"
# A launcher that has found its hooks waits at most six minutes for a domain, and then ends
# without telling them.
DOMAIN_TIMEOUT = 600.0


class Hook:
    def __init__(self, folder: Path, cpus: Sequence[int], sysfs: Path, cache_mode: str) -> None:
        if not folder.is_dir():
            raise UsageError(f"there is no folder {folder}; check --hook-dir")
        self._socket = folder / f"{_NAME}.sock"
        self._cpus, self._sysfs, self._cache_mode = cpus, Sysfs(sysfs), cache_mode
        self._serving = False
        self._finished = asyncio.Event()
        self._pinned = False
        self._abandoned = False
        self._registry = new_registry()
        self._definitions = Counter(
            "superpod_cpupin_definitions",
            "Domains that KubeVirt has passed to the hook, by result.",
            ["result"],
            registry=self._registry,
        )

    async def run(self) -> None:
        """Serve until the guest has ended or has failed to start.

        Its pod cannot end before we do.
        """
        handlers = {
            "kubevirt.hooks.info.Info/Info": self._info,
            "kubevirt.hooks.v1alpha3.Callbacks/OnDefineDomain": self._on_define_domain,
            "kubevirt.hooks.v1alpha3.Callbacks/Shutdown": self._shutdown,
        }
        async with transport.serving(self._socket, handlers, grace=5):
            self._serving = True
            log.info("serving %s for CPUs %s", self._socket, as_ranges(self._cpus))
            await self._finished.wait()
        if self._abandoned:
            raise CannotRunError(
                f"no domain was pinned within {DOMAIN_TIMEOUT / 60:g} minutes, so the guest has "
                "failed and its cores are given up"
            )

    def why_not_ready(self) -> str | None:
        return None if self._serving else "starting"

    async def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def _end_unless_pinned(self) -> None:
        if not self._pinned:
            self._abandoned = True
            self._finished.set()

    async def _info(self, _request: Any, _context: Context) -> Any:
        asyncio.get_running_loop().call_later(DOMAIN_TIMEOUT, self._end_unless_pinned)
        points = [{"name": "OnDefineDomain"}, {"name": "Shutdown"}]
        return hook_info.InfoResult(name=_NAME, hookPoints=points, versions=["v1alpha3"])

    async def _on_define_domain(self, request: Any, context: Context) -> Any:
        """Return the domain with its pins.

        An error stops the definition, and KubeVirt shows it on the guest.
        """
        try:
            xml = pin(request.domainXML, host_cores(self._cpus, self._sysfs), self._cache_mode)
        except (RefusalError, UsageError) as error:
            log.error("refused the domain: %s", error)
            self._definitions.labels("refused").inc()
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"CPU pinning: {error}")
        self._pinned = True
        log.info("pinned the domain to CPUs %s", as_ranges(self._cpus))
        self._definitions.labels("pinned").inc()
        return hook_callbacks.OnDefineDomainResult(domainXML=xml)

    async def _shutdown(self, _request: Any, _context: Context) -> Any:
        log.info("stopping, as KubeVirt asks")
        self._finished.set()
        return hook_callbacks.ShutdownResult()
