"""Places unlabelled nodes by the mesh that they are in.

The nodes of one mesh that report the same id, or none, go to one SuperPod. Two meshes share a
SuperPod only if they are parts of one domain that has fallen apart, or if labels say so.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Protocol

from superpod.topology.directory import Directory
from superpod.topology.membership.meshes import (
    IdOwner,
    Mesh,
    derived_ids,
    find_mesh,
    is_one_domain,
    may_join,
)
from superpod.topology.membership.placement import NO_ID, Placement
from superpod.topology.server import Server, View


class Placements(Protocol):
    """Describes the part of `Membership` that regrouping reads and changes."""

    def placement(self, name: str) -> Placement | None: ...
    def assign(self, name: str, placement: Placement | None) -> None: ...
    def names_in(self, superpod_id: str) -> list[str]: ...


def regroup(
    names: Iterable[str], arrived: Collection[str], directory: Directory, placements: Placements
) -> None:
    """Move each of these nodes to the SuperPod of its mesh, if it is not there yet.

    Those in `arrived` have only just been put where they are, which gives them no claim to it.
    """
    _Regrouping(arrived, directory, placements).run(names)


class _Regrouping:
    def __init__(self, arrived: Collection[str], directory: Directory, placements: Placements):
        self._arrived = set(arrived)
        self._directory = directory
        self._placements = placements
        self._meshes: dict[View, Mesh] = {}
        self._owners: dict[tuple[str, bool], IdOwner | None] = {}

    def run(self, names: Iterable[str]) -> None:
        found = filter(None, map(self._directory.servers.get, sorted(names)))
        servers = list(filter(self._follows_mesh, found))
        views = dict.fromkeys(server.view for server in servers if server.view)
        meshes = [mesh for mesh in map(self._mesh, views) if len(mesh.peers) > 1]
        for mesh in sorted(meshes, key=lambda mesh: (not mesh.steady, -len(mesh.peers))):
            groups = defaultdict[str | None, list[Server]](list)
            for server in filter(self._follows_mesh, mesh.servers):
                groups[server.reported_id].append(server)
            # Those with an id go first, since the others may join them.
            for reported in sorted(groups, key=lambda id_: (id_ is None, id_ == "0", id_)):
                self._place_group(mesh, reported, groups[reported])
        for server in servers:
            if not (server.view and len(self._mesh(server.view).peers) > 1):
                self._place_alone(server)

    def _follows_mesh(self, server: Server) -> bool:
        """Tell whether a server's peers decide its SuperPod. They do not while it is held."""
        placement = self._placements.placement(server.name)
        if server.topology is None or not server.shows_peers:
            return False
        return placement is None or (
            placement.by_hardware and server.reported_id in (placement.backing_id, None)
        )

    def _mesh(self, view: View) -> Mesh:
        if view not in self._meshes:
            self._meshes[view] = find_mesh(view, self._directory)
        return self._meshes[view]

    def _place_group(self, mesh: Mesh, reported: str | None, group: list[Server]) -> None:
        # A node that has been seen online with its peers moves only once its mesh is steady.
        moving = [
            server
            for server in group
            if server.view == mesh.view and (mesh.steady or not self._was_seen(server))
        ]
        if not moving:
            return
        home = self._home(mesh, reported, group)
        for server in moving:
            seen = mesh.steady and bool(server.current_view or self._was_seen(server))
            self._assign(server, home, seen=seen)

    def _assign(self, server: Server, home: str | None, *, seen: bool = False) -> None:
        reported, placement = server.reported_id, None
        slot = server.topology.slot_id if seen and server.topology else None
        if home == reported:
            placement = Placement(home, "report", mesh_slot=slot) if home else None
        elif home:
            placement = Placement(home, "peers", reported_id=reported, mesh_slot=slot)
        self._placements.assign(server.name, placement)
        self._arrived.discard(server.name)

    def _place_alone(self, server: Server) -> None:
        """Place a node that has yet to be seen with peers, because it starts or is cut off."""
        reported, placement = server.reported_id, self._placements.placement(server.name)
        if self._was_seen(server) or (placement and placement.held_since):
            return
        homes = {
            theirs.superpod_id
            for peer in map(
                self._directory.servers.__getitem__, self._directory.listers_of([server])
            )
            if peer.view
            and not peer.view.alone
            and (theirs := self._placements.placement(peer.name))
            if reported is None or (theirs.by_hardware and peer.reported_id == reported)
        }
        namesakes = self._directory.identified_as(server.identity) if server.identity else []
        if len(homes) == len(namesakes) == 1:
            self._assign(server, homes.pop())
        elif reported and (placement is None or server.name in self._arrived):
            owner = self._owner(reported, weak=reported in NO_ID)
            self._assign(server, reported if owner is None or may_join(server, owner) else None)

    def _home(self, mesh: Mesh, reported: str | None, group: list[Server]) -> str | None:
        """Choose the SuperPod for those servers of a mesh that report the same id, or none."""
        names = {server.name for server in group}
        fellows = (self._placements.placement(s.name) for s in mesh.servers if s.name not in names)
        others = list(filter(None, fellows))
        their_ids = sorted({placement.superpod_id for placement in others})
        anchors = {placement.superpod_id for placement in others if placement.source != "peers"}
        votes = Counter(filter(None, map(self._claim, group)))
        by_votes = sorted(votes, key=lambda id_: (-votes[id_], id_ != reported, id_))
        theirs = their_ids if len(their_ids) == 1 else []
        if reported:
            choices = [*by_votes, reported, *theirs]
        elif not votes and their_ids[1:]:
            return None
        else:
            choices = [*by_votes, *theirs] if votes.total() > 1 else [*theirs, *by_votes]
        weak = reported in NO_ID
        for choice in choices:
            owner = self._owner(choice, weak)
            seen = any(self._was_seen(s) and self._claim(s) == choice for s in group)
            if owner is None:
                self._owners[choice, weak] = IdOwner(mesh, seen)
            if owner is None or choice in anchors or is_one_domain(mesh, seen, owner):
                return choice
        return next(id_ for id_ in derived_ids(mesh) if not self._placements.names_in(id_))

    def _claim(self, server: Server) -> str | None:
        """Give the id of the SuperPod that a server was in already, unless it was recabled."""
        placement, topology = self._placements.placement(server.name), server.topology
        if placement is None or topology is None or server.name in self._arrived:
            return None
        return placement.superpod_id if placement.mesh_slot in (None, topology.slot_id) else None

    def _was_seen(self, server: Server) -> bool:
        """Tell whether a server has been online with its peers in its present SuperPod."""
        placement = self._placements.placement(server.name)
        return bool(placement and placement.mesh_slot is not None and self._claim(server))

    def _owner(self, superpod_id: str, weak: bool) -> IdOwner | None:
        """Return the owner of an id. `weak` means that the hardware gave no real id."""
        if (superpod_id, weak) not in self._owners:
            self._owners[superpod_id, weak] = self._find_owner(superpod_id, weak)
        return self._owners[superpod_id, weak]

    def _find_owner(self, superpod_id: str, weak: bool) -> IdOwner | None:
        """Find the mesh that has most of the members.

        Those that have been online in this SuperPod count first. Unless the hardware gave a real
        id, a domain that labels or MindCluster have put there goes before them all.
        """
        claims = defaultdict[View, list[Server]](list)
        declared = defaultdict[View | None, set[str]](set)
        for name in self._placements.names_in(superpod_id):
            server, placement = self._directory.servers[name], self._placements.placement(name)
            if server.view and placement and placement.by_hardware and self._claim(server):
                claims[server.view].append(server)
            elif weak and placement and not placement.by_hardware:
                if not server.shows_peers:
                    return IdOwner(None, seen_together=False)
                declared[server.current_view].add(name)
        for view, names in declared.items():
            if view and (mesh := self._mesh(view)).steady and len(names) == len(mesh.servers):
                return IdOwner(mesh, seen_together=True)
        seen = {view: sum(map(self._was_seen, servers)) for view, servers in claims.items()}
        for view in sorted(claims, key=lambda view: (-seen[view], -len(claims[view]))):
            mesh = self._mesh(view)
            if len(mesh.peers) > 1 or (seen[view] and mesh.peers):
                return IdOwner(mesh, bool(seen[view]))
        return None
