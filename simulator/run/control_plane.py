"""Carries out the steps that act on the simulated control plane."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable, Iterator

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.errors import StatusError
from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.gangs import GangScheduler
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import parent_object
from simulator.invariants.journal import Entry, Journal, now
from simulator.invariants.outages import Outages
from simulator.run.etcd import take_snapshot
from simulator.run.replicas import ControllerReplicas
from simulator.scenario.target import NoEffectError

_RESTORE_TIME = 15.0


@contextlib.contextmanager
def _if_possible() -> Iterator[None]:
    try:
        yield
    except StatusError as error:
        raise NoEffectError(str(error)) from None


class ControlPlane:
    def __init__(
        self,
        cluster: InMemoryCluster,
        replicas: ControllerReplicas,
        journal: Journal,
        outages: Outages,
    ) -> None:
        self.replicas = replicas
        self.gangs = GangScheduler(cluster.storage)
        self._cluster = cluster
        self._api = cluster.api
        self._journal = journal
        self._outages = outages
        self._missing: dict[str, Callable[[], None]] = {}

    def create(self, plural: str, obj: Json) -> None:
        with _if_possible():
            self._cluster.storage.create(plural, obj)

    def edit(self, plural: str, name: str, change: Callable[[Json], None]) -> None:
        with _if_possible():
            self._cluster.storage.edit(plural, name, change)

    def delete(self, plural: str, name: str) -> None:
        with _if_possible():
            self._cluster.storage.delete(plural, name)

    def add_parent(self, name: str, children: Iterable[str]) -> Callable[[], None]:
        """Create a tier-2 HyperNode, and return a function that deletes it if it is still there."""
        present = [c for c in children if c in self._cluster.storage.objects("hypernodes")]
        if not present:
            raise NoEffectError("none of the children exists")
        self.create("hypernodes", parent_object(name, present))

        def delete() -> None:
            with contextlib.suppress(NoEffectError):
                self.delete("hypernodes", name)

        return delete

    def submit_gang(self, name: str, size: int, tier: int) -> Callable[[], None]:
        if "podgroups" not in self._cluster.storage.collections:
            raise NoEffectError("Volcano is not installed")
        with _if_possible():
            self.gangs.submit(name, size, tier)
        return lambda: self.gangs.delete(name)

    def install_crd(self, plural: str) -> None:
        self._cluster.install_crd(plural)
        if plural == "hypernodes":
            self._cluster.install_gang_crds()
        (self._missing.pop(plural, None) or self._outages.begin())()

    def remove_crd(self, plural: str) -> None:
        with _if_possible():
            self._cluster.remove_crd(plural)
        self.note_missing(plural)

    def note_missing(self, plural: str) -> None:
        """Note that a CRD is missing.

        That is an outage if it is one of ours. The controller must work without Volcano's.
        """
        end = self._outages.begin()
        if plural == "hypernodes":
            end()
        else:
            self._missing[plural] = end

    def end_faults(self) -> None:
        self.replicas.disarm()
        for plural in list(self._missing):
            self.install_crd(plural)
            self._journal.add(Entry(now(), "end", f"the CRD of {plural} is installed"))

    def inject(self, fault: ApiFault) -> Callable[[], None]:
        self._api.inject(fault)
        end_outage = self._begin_outage(fault.client)

        def end() -> None:
            self._api.clear(fault)
            end_outage()
            if not fault.fired:
                self._journal.add(Entry(now(), "skipped", "that fault met no request"))

        return end

    def restart_api(self) -> Callable[[], None]:
        end = self.inject(ApiFault("unreachable"))
        self._cluster.storage.compact()
        return end

    def snapshot_etcd(self) -> Callable[[], None]:
        """Take a snapshot, and return a function that stops the API server and restores it."""
        restore = take_snapshot(self._cluster.storage)

        def stop_and_restore() -> None:
            asyncio.get_running_loop().call_later(_RESTORE_TIME, self.restart_api())
            restore()

        return stop_and_restore

    def expire_watches(self, client: str, plural: str) -> None:
        self._api.expire_watches(client, plural)
        # The history is gone for every client, whoever's watches were cut.
        self._begin_outage("")()

    def silence_watches(self, client: str, plural: str) -> None:
        for watch in self._api.watches(client, plural):
            watch.silent = True
        self._begin_outage(client)()

    def _begin_outage(self, client: str) -> Callable[[], None]:
        return self._outages.begin() if client in ("", "controller") else lambda: None
