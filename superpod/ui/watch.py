"""Keeps the objects that `status` and `doctor` read up to date, and knows when they are not."""

import asyncio
from datetime import datetime
from functools import partial
from random import Random
from typing import Any, NamedTuple

from superpod.api.elastic import Obstacle, no_obstacle
from superpod.api.meta import to_time
from superpod.doctor.cluster import Cluster, Read
from superpod.doctor.installation import Installation, read_installation
from superpod.doctor.reading import KINDS, SELECTORS, what_is
from superpod.kube.api import Api
from superpod.kube.informer import Informers, State
from superpod.kube.transport import ApiError

_WATCH_TIMEOUT = 60.0
_LONGEST_RETRY = 8.0
_INSTALLATION_INTERVAL = 10.0
# A watch that expires is listed afresh at once, which is no outage.
_GRACE = 2.0


class Outage(NamedTuple):
    """Says since when, and why, some of the objects have not been followed."""

    kinds: tuple[str, ...]
    """This is empty if the whole cluster is out of reach."""
    since: datetime
    cause: str


class Watch:
    """Watches each kind of `Cluster`.

    The few named objects of `Installation` are read at intervals instead. That also finds out
    about a server which has fallen silent, as a watch cannot.
    """

    def __init__(
        self,
        api: Api,
        random: Random,
        stale_after: float,
        scheduler_config: str | None = None,
        elastic_obstacle: Obstacle = no_obstacle,
    ) -> None:
        self.now = api.now
        self.revision = 0
        """This grows whenever `snapshot` may have changed."""
        self._api = api
        self._stale_after = stale_after
        self._scheduler_config = scheduler_config
        self._elastic_obstacle = elastic_obstacle
        self._installation: Installation | None = None
        self._installation_read_at = 0.0
        self._unreachable: str | None = None
        self._listed = set[str]()
        self._absent = set[str]()
        """The kinds whose CRD was missing when the server last answered."""
        self._failures: dict[str, float] = {}
        """For each kind whose watch is broken, since when it has been."""
        self._all = Informers(api, random, _WATCH_TIMEOUT, _LONGEST_RETRY)
        self._informers = {
            field: self._all.watch(
                kind,
                self._changed,
                partial(self._state_changed, field),
                selector=SELECTORS.get(field),
                optional=True,
            )
            for field, kind in KINDS.items()
        }

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._all.run())
            tasks.create_task(self._follow_installation())

    def outage(self) -> Outage | None:
        overdue = self.now() - _GRACE
        failures = {field: since for field, since in self._failures.items() if since <= overdue}
        if self._unreachable or "nodes" in failures:
            cause = self._unreachable or self._informers["nodes"].cause
            return Outage((), to_time(self._known_until()), cause)
        if "pods" in failures:
            failures.pop("clusterd_pods", None)
        if stale := sorted(failures.keys() & self._listed, key=lambda f: (failures[f], f)):
            since, cause = failures[stale[0]], self._informers[stale[0]].cause
            return Outage(tuple(what_is(KINDS[field]) for field in stale), to_time(since), cause)
        return None

    def snapshot(self) -> tuple[Cluster, Installation] | None:
        """Copy what is known. None means that the first lists have yet to arrive."""
        starting = {
            f for f, informer in self._informers.items() if informer.state is State.STARTING
        }
        if self._installation is None or starting - self._listed:
            return None
        reads: dict[str, Any] = {field: self._read(field) for field in KINDS}
        reads["elastic_obstacle"] = self._elastic_obstacle
        return Cluster(self._known_until(), self._stale_after, **reads), self._installation

    def _known_until(self) -> float:
        """Stop the clock during an outage, or every report and the Lease would seem to expire."""
        times = [self._failures[f] for f in ("nodes", "reports") if f in self._failures]
        if self._unreachable and self._installation:
            times.append(self._installation_read_at)
        return min(times, default=self.now())

    def _read(self, field: str) -> Read[Any]:
        informer, what = self._informers[field], what_is(KINDS[field])
        if field in self._listed:
            return Read(what, dict(informer.items), dict(informer.problems))
        if field in self._absent and informer.resource.group:
            return Read(what, absent=True)
        return Read(what, failure=informer.cause)

    def _changed(self, *_: object) -> None:
        self.revision += 1

    def _state_changed(self, field: str) -> None:
        informer = self._informers[field]
        self.revision += 1
        if informer.state is State.NO_CRD:
            self._absent.add(field)
        elif informer.current or informer.forbidden:
            self._absent.discard(field)
        if informer.current:
            self._listed.add(field)
            self._failures.pop(field, None)
        elif informer.done_without:
            self._listed.discard(field)
            self._failures.pop(field, None)
        else:
            self._failures.setdefault(field, self.now())

    async def _follow_installation(self) -> None:
        while True:
            try:
                self._installation = await read_installation(self._api, self._scheduler_config)
            except ApiError as error:
                self._unreachable = str(error)
            else:
                if self._unreachable:
                    # The watches may be on connections that have died without a word.
                    for informer in self._informers.values():
                        if informer.current:
                            informer.relist()
                self._unreachable, self._installation_read_at = None, self.now()
                self.revision += 1
            await asyncio.sleep(_GRACE if self._unreachable else _INSTALLATION_INTERVAL)
