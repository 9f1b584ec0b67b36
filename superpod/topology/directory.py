"""Indexes all servers of the cluster, so that a peer in a report can be traced to its Node."""

from collections.abc import Collection, Iterable

from superpod.api.matrixmetric import Peer
from superpod.api.names import short_host
from superpod.topology.index import Index, MultiMap
from superpod.topology.server import Server


class Directory:
    """Holds every server by name, and finds servers by slot, host name or list of peers."""

    def __init__(self) -> None:
        self.servers: dict[str, Server] = {}
        self.unreported = set[str]()
        self._by_identity = Index[Peer]()
        self._by_host = Index[str]()
        self._by_peers = Index[frozenset[Peer]]()
        self._lists = MultiMap[Peer, frozenset[Peer]]()
        """This maps each peer to the lists of peers that hold it."""
        self._listed_by_host = MultiMap[str, Peer]()

    def put(self, name: str, server: Server | None) -> None:
        """Add or replace a server. None removes it."""
        old = self.servers.pop(name, None)
        self.unreported.discard(name)
        if server:
            self.servers[name] = server
            if server.report is None:
                self.unreported.add(name)
        if old and server and _keys(old) == _keys(server):
            return
        if old:
            self._remove(old)
        if server:
            self._add(server)

    def identified_as(self, peer: Peer) -> list[Server]:
        """Find the servers that report this slot and host name, or else could be that host.

        There can be several, because host names may repeat between domains.
        """
        found = [self.servers[name] for name in self._by_identity[peer]]
        if found:
            return [server for server in found if server.current] or found
        return [server for server in self._named(peer.host_name) if server.topology is None]

    def is_node(self, peer: Peer) -> bool:
        """Tell whether some Node of the cluster may be this peer."""
        return peer in self._by_identity or bool(self._named(peer.host_name))

    def listers_of(self, servers: Iterable[Server]) -> set[str]:
        """Name the servers that have any of these among their peers, online or not."""
        peers = set[Peer]()
        for server in servers:
            if server.identity:
                peers.add(server.identity)
                continue
            for host in _hosts(server):
                peers.update(
                    p for p in self._listed_by_host.get(host) if server.is_host(p.host_name)
                )
        lists = {found for peer in peers for found in self._lists.get(peer)}
        return {name for found in lists for name in self._by_peers[found]}

    def neighbours(self, servers: Collection[Server]) -> set[str]:
        """Name the servers that these list as peers, and those that list any of these."""
        peers = frozenset[Peer]().union(*{server.view.peers for server in servers if server.view})
        return self.listers_of(servers) | {
            s.name for peer in peers for s in self.identified_as(peer)
        }

    def _named(self, host: str) -> list[Server]:
        servers = (self.servers[name] for name in self._by_host[short_host(host)])
        return [server for server in servers if server.is_host(host)]

    def _add(self, server: Server) -> None:
        for host in _hosts(server):
            self._by_host.add(host, server.name)
        if identity := server.identity:
            self._by_identity.add(identity, server.name)
        if server.view:
            peers = server.view.peers
            for peer in () if peers in self._by_peers else peers:
                self._lists.add(peer, peers)
                self._listed_by_host.add(short_host(peer.host_name), peer)
            self._by_peers.add(peers, server.name)

    def _remove(self, server: Server) -> None:
        for host in _hosts(server):
            self._by_host.discard(host, server.name)
        if identity := server.identity:
            self._by_identity.discard(identity, server.name)
        if server.view:
            peers = server.view.peers
            self._by_peers.discard(peers, server.name)
            for peer in () if peers in self._by_peers else peers:
                self._lists.discard(peer, peers)
                if peer not in self._lists:
                    self._listed_by_host.discard(short_host(peer.host_name), peer)


def _keys(server: Server) -> object:
    """Return the fields by which a server is indexed."""
    return server.host_name, server.identity, server.view and server.view.peers


def _hosts(server: Server) -> set[str]:
    return {short_host(server.name), short_host(server.host_name)}
