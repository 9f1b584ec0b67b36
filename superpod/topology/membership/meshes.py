"""Finds the Nodes that one view joins in a mesh, and whether two meshes may share a SuperPod."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from superpod.api.matrixmetric import Peer
from superpod.api.names import DERIVED_ID_PREFIX
from superpod.topology.directory import Directory
from superpod.topology.membership.placement import NO_ID
from superpod.topology.server import Server, View

# With the prefix and a number, an id has to fit into the 63 characters of a label value.
_LONGEST_HOST = 54


@dataclass(frozen=True)
class Mesh:
    """Holds the servers that are online together according to one view."""

    view: View
    peers: frozenset[Peer]
    """These are online in the view, less any whose own report puts them in another mesh."""
    servers: list[Server]
    steady: bool
    """This is true if the mesh has two or more peers, and all its current reports agree."""


@dataclass(frozen=True)
class IdOwner:
    """Names the mesh that has the first claim to a SuperPod's id."""

    mesh: Mesh | None
    """None stands for a Clos network, or for nodes in AI mode."""
    seen_together: bool


def find_mesh(view: View, directory: Directory) -> Mesh:
    peers, servers = set(view.online), []
    for peer in sorted(view.online):
        found = directory.identified_as(peer)
        inside = [server for server in found if _is_inside(server, view)]
        if inside[1:]:
            # With equal host names in two racks, there is no telling who is whose peer.
            return Mesh(view, frozenset(), [], steady=False)
        if found and not inside:
            peers.remove(peer)
        servers += inside
    reported = {seen.online for server in servers if (seen := server.current_view)}
    return Mesh(view, frozenset(peers), servers, len(peers) > 1 and reported == {view.online})


def _is_inside(server: Server, view: View) -> bool:
    """Tell whether a server that the view lists has no report that contradicts it."""
    if server.view is None:
        return server.shows_peers
    return server.view.online == view.online or len(server.view.online & view.online) > 1


def is_one_domain(mesh: Mesh, seen_together: bool, owner: IdOwner) -> bool:
    """Tell whether this mesh and the owner of an id are parts of one domain.

    No reply of UBS Engine tells a split domain from two partly filled ones, so both meshes must
    have been seen online in that SuperPod before.
    """
    if (other := owner.mesh) is None:
        return False
    if mesh.peers & other.peers:
        return True
    ours, theirs = ({peer.slot_id for peer in m.peers} for m in (mesh, other))
    if ours & theirs or not (seen_together and owner.seen_together):
        return False
    both_checked = mesh.view.checked and other.view.checked
    return not both_checked or bool(
        ours & other.view.offline_slots or theirs & mesh.view.offline_slots
    )


def may_join(server: Server, owner: IdOwner) -> bool:
    """Tell whether a node without peers may have an id that a mesh holds. Else it has to wait."""
    view, slot = server.view, server.topology.slot_id if server.topology else None
    if view and not view.offline_slots:
        return True  # it stands by itself, and is no part of any other mesh
    if owner.mesh is None or any(peer.slot_id == slot for peer in owner.mesh.peers):
        return owner.mesh is not None and server.identity in owner.mesh.peers
    return server.reported_id not in NO_ID or bool(view and slot in owner.mesh.view.offline_slots)


def derived_ids(mesh: Mesh) -> Iterator[str]:
    """Offer an id for each host name, by slot, and then numbered ones."""
    hosts = [re.sub("[^a-z0-9]+", "-", peer.host_name.lower()) for peer in sorted(mesh.peers)]
    ids = [DERIVED_ID_PREFIX + (host[:_LONGEST_HOST].strip("-") or "node") for host in hosts]
    yield from ids
    yield from (f"{ids[0]}-{number}" for number in itertools.count(2))
