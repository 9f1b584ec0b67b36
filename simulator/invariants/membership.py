"""Works out from the fabric which SuperPod each Node must be in, once nothing changes any more.

A label, MindCluster's id and an id that only one mesh reports decide the place outright. An id that
we derive depends on the order of events, so for those nodes the rules are checked instead: one mesh
stays together, and two meshes stay apart.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import members_of
from simulator.hardware.fabric import Server
from simulator.invariants.history import History


class ExpectedMembership:
    def __init__(self, cluster: InMemoryCluster, history: History) -> None:
        self._hardware, self._servers = cluster.hardware, cluster.fabric.servers
        self._history = history
        self._meshes: dict[str, set[str]] = {}
        self._nodes = cluster.storage.objects("nodes")
        self._stored: dict[str, str] = {
            node: obj["spec"]["superPodId"]
            for obj in cluster.storage.objects("superpods").values()
            for node in members_of(obj)
        }
        places = {name: self._place(self._servers[name]) for name in sorted(self._nodes)}
        self.ids = {name: superpod_id for name, superpod_id in places.items() if superpod_id}
        """This has the SuperPod id of each node that must have one."""

    def problems(self) -> Iterator[str]:
        meshed = [s for name, s in sorted(self._servers.items()) if self._goes_by_mesh(s)]
        by_id = defaultdict[str, list[Server]](list)
        for server in meshed:
            yield from self._check_in_mesh(server)
            if server.name in self.ids:
                by_id[self.ids[server.name]].append(server)
        for servers in by_id.values():
            for one, other in itertools.combinations(servers, 2):
                if self._must_be_apart(one, other):
                    yield f"{one.name} and {other.name} are in separate meshes, but in one SuperPod"

    def _place(self, server: Server) -> str | None:
        name, stored, reported = server.name, self._stored.get(server.name), _reported(server)
        if label := self._history.labels[name].latest:
            return label
        if not server.powered:
            return self._place_dead(name)
        if reported in (None, "0") and (mindcluster := self._history.mindcluster[name].latest):
            return mindcluster
        if not server.domain.meshed or (reported and not self._history.was_contested(reported)):
            return reported
        # A node that is cut off waits outside, if its id is another mesh's and nobody names it.
        waits = len(self._mesh(server)) < min(2, len(server.domain.slots)) or (
            self._history.recabled and len(self._mesh(server)) < 2
        )
        return stored or (None if waits else reported)

    def _place_dead(self, name: str) -> str | None:
        """Place a node without power, which stays where its last report put it.

        Each removal of such a node was already checked when it was written.
        """
        reports, stored = self._history.reports[name], self._stored.get(name)
        said, ever = reports.latest, reports.between(0.0)
        mindcluster = self._history.mindcluster[name].latest
        by_peers = any(s.place and self._history.may_go_by_peers(s.superpod_id) for s in ever)
        if said.exists and stored and (by_peers or stored in {s.superpod_id for s in ever}):
            return stored
        if mindcluster and said.superpod_id in (None, "0"):
            return mindcluster
        waits = (
            said.online < 2 and said.superpod_id and self._history.was_contested(said.superpod_id)
        )
        return None if waits and not stored else said.superpod_id

    def _mesh(self, server: Server) -> set[str]:
        if server.name not in self._meshes:
            meshed = server.domain.meshed
            self._meshes[server.name] = self._hardware.online_with(server.name) if meshed else set()
        return self._meshes[server.name]

    def _goes_by_mesh(self, server: Server) -> bool:
        name = server.name
        if name not in self._nodes or self._history.labels[name].latest:
            return False
        by_mindcluster = _reported(server) in (None, "0") and self._history.mindcluster[name].latest
        return len(self._mesh(server)) > 1 and not by_mindcluster

    def _check_in_mesh(self, server: Server) -> Iterator[str]:
        name, found = server.name, self.ids.get(server.name)
        for peer in (self._servers[peer] for peer in sorted(self._mesh(server))):
            alike = self._goes_by_mesh(peer) and _reported(peer) == _reported(server)
            if alike and self.ids.get(peer.name) != found:
                yield f"{name} and {peer.name} are peers, but in different SuperPods"
        theirs = {self.ids[peer] for peer in self._mesh(server) - {name} if peer in self.ids}
        if _reported(server) is not None:
            return
        if found is None and len(theirs) < 2:
            yield f"{name} is in no SuperPod, although its peers say where it belongs"
        elif len(theirs) == 1 and found not in theirs:
            yield f"{name} is in {found}, and its peers are in {min(theirs)}"

    def _must_be_apart(self, one: Server, other: Server) -> bool:
        if one.domain is other.domain:
            return False
        meshes = [[self._servers[name] for name in self._mesh(s)] for s in (one, other)]
        for server, mesh in zip((one, other), meshes, strict=True):
            # A node follows a peer that a label, MindCluster or another id has put there.
            there = [peer for peer in mesh if self.ids.get(peer.name) == self.ids[server.name]]
            if any(not self._goes_by_mesh(p) or _reported(p) != _reported(server) for p in there):
                return False
        ours, theirs = ({server.slot for server in mesh} for mesh in meshes)
        # Recabled into slots that their old domain lacks, nodes look like a part of it.
        return bool(ours & theirs) or not self._history.recabled


def _reported(server: Server) -> str | None:
    return None if server.domain.ai or server.reported_id is None else str(server.reported_id)
