"""All servers of the cluster, and the way from a peer in a report to its Node."""

from collections.abc import Iterable

from superpod.api.matrixmetric import Peer
from superpod.api.names import same_host, short_host
from superpod.topology.index import Index
from superpod.topology.server import Server


class Directory:
    def __init__(self) -> None:
        self.servers: dict[str, Server] = {}
        self._by_identity = Index[Peer]()
        self._by_host = Index[str]()
        self._by_peers = Index[frozenset[Peer]]()
        self._lists: dict[str, set[frozenset[Peer]]] = {}
        """For a short host name, the peer lists that hold it."""

    def put(self, name: str, server: Server | None) -> None:
        old = self.servers.pop(name, None)
        if server:
            self.servers[name] = server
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
        return peer in self._by_identity or bool(self._named(peer.host_name))

    def neighbours(self, servers: Iterable[Server]) -> frozenset[str]:
        """Name the servers that these list as peers, and those that list any of these."""
        listed, hosts = set[frozenset[Peer]](), set[str]()
        for server in servers:
            hosts |= _hosts(server)
            if server.view:
                listed.add(server.view.peers)
        listing = {peers for host in hosts for peers in self._lists.get(host, ())}
        peers = frozenset[Peer]().union(*listed)
        return frozenset(
            [name for peers in listing for name in self._by_peers[peers]]
            + [server.name for peer in peers for server in self.identified_as(peer)]
        )

    def _named(self, host: str) -> list[Server]:
        servers = (self.servers[name] for name in self._by_host[short_host(host)])
        return [s for s in servers if same_host(host, s.name) or same_host(host, s.host_name)]

    def _add(self, server: Server) -> None:
        for host in _hosts(server):
            self._by_host.add(host, server.name)
        if identity := server.identity:
            self._by_identity.add(identity, server.name)
        if server.view:
            peers = server.view.peers
            if peers not in self._by_peers:
                for peer in peers:
                    self._lists.setdefault(short_host(peer.host_name), set()).add(peers)
            self._by_peers.add(peers, server.name)

    def _remove(self, server: Server) -> None:
        for host in _hosts(server):
            self._by_host.discard(host, server.name)
        if identity := server.identity:
            self._by_identity.discard(identity, server.name)
        if server.view:
            peers = server.view.peers
            self._by_peers.discard(peers, server.name)
            if peers not in self._by_peers:
                for host in {short_host(peer.host_name) for peer in peers}:
                    self._lists[host].discard(peers)
                    if not self._lists[host]:
                        del self._lists[host]


def _keys(server: Server) -> object:
    return server.host_name, server.identity, server.view and server.view.peers


def _hosts(server: Server) -> set[str]:
    reported = [server.topology.host_name] if server.topology else []
    return set(map(short_host, (server.name, server.host_name, *reported)))
