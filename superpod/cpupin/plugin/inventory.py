"""This module tracks every core that the plugin has seen, and which may be handed out now."""

import asyncio
import dataclasses
import logging
import re

from superpod.cpupin.cpulist import as_ranges
from superpod.cpupin.model import Core
from superpod.cpupin.names import resource_of
from superpod.cpupin.sysfs import Sysfs
from superpod.runtime.errors import UsageError
from superpod.runtime.logs import FailureLog

log = logging.getLogger(__name__)


class Inventory:
    def __init__(self, sysfs: Sysfs, per_socket: bool) -> None:
        self._sysfs, self._per_socket = sysfs, per_socket
        self._failure_log = FailureLog(log)
        self._online, self._smt_off = sysfs.online(), sysfs.smt_is_off()
        self._known = {core.id: core for core in sysfs.cores()}
        self._stale = False
        self._faults: dict[str, str] = {}
        self._advertised = dict(self._known)
        self.allocated: frozenset[tuple[str, str]] | None = None
        """This has the resource and id of each core that a pod holds, once the kubelet has told us.
        """
        self.changed = asyncio.Event()
        """This event is set at the next change, and then replaced by a new one."""

    def socket_of(self, core: Core) -> int | None:
        """Return the socket whose resource has the core, or None if all share one resource."""
        return core.socket if self._per_socket else None

    def sockets(self) -> list[int | None]:
        return list(dict.fromkeys(map(self.socket_of, sorted(self._known.values()))))

    def cores(self, socket: int | None) -> list[Core]:
        return sorted(core for core in self._known.values() if self.socket_of(core) == socket)

    def usable(self) -> list[Core]:
        return [core for core in self._known.values() if core.id not in self._faults]

    def fault(self, core: Core) -> str | None:
        return self._faults.get(core.id)

    def refresh(self) -> None:
        """Work out the cores' health again. This is cheap unless the online CPUs have changed."""
        try:
            state = self._sysfs.online(), self._sysfs.smt_is_off()
            if state != (self._online, self._smt_off) or self._stale:
                (self._online, self._smt_off), self._stale = state, True
                self._merge(self._sysfs.cores())
                self._stale = False
        except UsageError as error:
            self._failure_log.report("reading the topology", error)
        else:
            self._failure_log.clear("reading the topology")
        faults = self._find_faults()
        for name in sorted(faults.keys() | self._faults.keys()):
            if name not in faults:
                log.info("core %s is healthy again", name)
            elif faults[name] != self._faults.get(name):
                log.warning("core %s is unhealthy: %s", name, faults[name])
        if (faults, self._known) != (self._faults, self._advertised):
            self._faults, self._advertised = faults, dict(self._known)
            self.changed.set()
            self.changed = asyncio.Event()

    def _merge(self, cores: tuple[Core, ...]) -> None:
        """Add newly read cores to the known ones.

        A CPU stays with the core that it was first seen in, so that no two devices share it.
        """
        owners = {cpu: known for known in self._known.values() for cpu in known.cpus}
        for core in cores:
            overlapping = {owners[cpu] for cpu in core.cpus if cpu in owners}
            if not overlapping:
                self._known.setdefault(core.id, core)
            elif len(overlapping) == 1:
                known = overlapping.pop()
                # A lost thread is a fault, unless SMT has been turned off.
                if self._smt_off or set(known.cpus) <= set(core.cpus):
                    self._known[known.id] = dataclasses.replace(core, id=known.id)

    def _find_faults(self) -> dict[str, str]:
        faults = {}
        for resource, name in self.allocated or ():
            # The kubelet tracks each resource separately, so after a change of --per-socket
            # it would hand out again what running pods hold under the old name.
            if (core := self._known.get(name)) and resource != resource_of(self.socket_of(core)):
                faults[name] = f"a pod still holds it as {resource}"
            elif core is None:
                faults |= {c.id: f"a pod may hold it as {name}" for c in self._renamed(name)}
        for core in self._known.values():
            if offline := set(core.cpus) - self._online:
                faults[core.id] = f"CPU {as_ranges(offline)} is offline"
        return faults

    def _renamed(self, name: str) -> list[Core]:
        """Return the cores that an unknown device id may refer to.

        An earlier plugin may have named a core by its lowest online CPU.
        """
        if (match := re.fullmatch(r"cpu([0-9]+)", name)) is None:
            return []
        cores = self._known.values()
        if owners := [core for core in cores if int(match[1]) in core.cpus]:
            return owners
        # sysfs does not say whose sibling an offline CPU is, so it is any core that lacks a thread.
        threads = max(len(core.cpus) for core in cores)
        return [core for core in cores if len(core.cpus) < threads]
