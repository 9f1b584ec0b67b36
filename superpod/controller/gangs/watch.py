"""Decides when to judge which gang, and records one Event for each new finding."""

import asyncio
import math
from collections.abc import Iterable, Iterator

from superpod.controller.caches import Caches
from superpod.controller.gangs.caches import GangCaches, Subject
from superpod.controller.gangs.findings import FABRIC_FAULT, Finding, judge
from superpod.controller.settings import ControllerSettings
from superpod.controller.workloads import Workloads
from superpod.kube.informer import Informers
from superpod.kube.manager import Manager
from superpod.runtime.backoff import Backoff
from superpod.runtime.debounce import Debouncer
from superpod.runtime.environment import monotonic
from superpod.runtime.timers import Timers

# The pods of a gang change together, and are judged together.
_GATHER = 1.0
SETTLE = 10.0
"""A void constraint or a split counts once it has outlasted the debounce by this long.

Relabelling a whole SuperPod, or making the first HyperNode, passes through such states. A fault
counts at once, because the agents have already confirmed it.
"""
_LONGEST_RETRY = 60.0
_REPORTED = -math.inf


class GangWatch:
    """Lives for as long as this replica leads and HyperNodes are kept."""

    def __init__(
        self, manager: Manager, caches: Caches, workloads: Workloads, settings: ControllerSettings
    ) -> None:
        self._manager = manager
        self._settle = settings.debounce + SETTLE
        self._informers = Informers(manager.api, manager.env.random, settings.watch_timeout)
        self.caches = GangCaches(
            self._informers, caches, workloads.pods, settings.scheduler_config, self._changed
        )
        self._stale = set[Subject]()
        self._debouncer = Debouncer(_GATHER)
        self._timers = Timers[Subject](lambda subject: self._changed([subject]))
        self._findings: dict[Subject, dict[Finding, float]] = {}
        """Each finding has the time at which it counts, or `_REPORTED`."""
        self._unsent: dict[Finding, None] = {}
        self._has_unsent = asyncio.Event()

    def reported(self) -> Iterator[Finding]:
        """Yield the findings that count, starting with the gang that has had any the longest."""
        for findings in self._findings.values():
            yield from (finding for finding, due in findings.items() if due == _REPORTED)

    async def run(self) -> None:
        try:
            with self.caches.following():
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._informers.run())
                    tasks.create_task(self._send_events())
                    while True:
                        await self._debouncer.wait()
                        await self._review_stale()
        finally:
            self._timers.cancel_all()

    def _changed(self, subjects: Iterable[Subject]) -> None:
        for subject in subjects:
            # While nothing can be judged, the names of gangs that come and go must not pile up.
            if subject in self._findings or self.caches.has(subject):
                self._stale.add(subject)
            else:
                self._stale.discard(subject)
        if self._stale:
            self._debouncer.trigger()

    async def _review_stale(self) -> None:
        for subject in sorted(self._stale):
            if not self.caches.trusted:
                return
            self._stale.discard(subject)
            self._review(subject)
            # Judging needs no I/O, so thousands of gangs would otherwise hold up a taint.
            await asyncio.sleep(0)

    def _review(self, subject: Subject) -> None:
        before, now, around = self._findings.get(subject, {}), monotonic(), self.caches.surroundings
        after: dict[Finding, float] = {}
        for finding in (f for gang in self.caches.gangs(subject) for f in judge(gang, around)):
            due = before.get(finding, now if finding.reason == FABRIC_FAULT else now + self._settle)
            if _REPORTED < due <= now:
                due, self._unsent[finding] = _REPORTED, None
                self._has_unsent.set()
            after[finding] = due
        for finding in before.keys() - after.keys():
            self._unsent.pop(finding, None)
        if after:
            self._findings[subject] = after
        else:
            self._findings.pop(subject, None)
        waits = (due - now for due in after.values() if due != _REPORTED)
        self._timers.set(subject, min(waits, default=None))

    async def _send_events(self) -> None:
        """These have their own queue, so that thousands of them crowd out no other Event."""
        manager = self._manager
        backoff = Backoff(manager.env.random, _LONGEST_RETRY)
        while True:
            while not self._unsent:
                self._has_unsent.clear()
                await self._has_unsent.wait()
            finding = next(iter(self._unsent))
            about, notice = finding.about, finding.notice
            done = manager.is_leader() and await manager.recorder.record_once(about, notice)
            if done:
                self._unsent.pop(finding, None)
                backoff.reset()
                await asyncio.sleep(0)
                continue
            if finding in self._unsent:
                self._unsent[finding] = self._unsent.pop(finding)
            await asyncio.sleep(backoff.next())
