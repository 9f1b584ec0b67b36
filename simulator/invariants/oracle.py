"""Works out from the fabric what the stored objects must show, once nothing changes any more."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import (
    children_of,
    conditions_of,
    is_foreign,
    is_vacant,
    keeps_tier_name,
    members_of,
    our_hypernodes,
)
from simulator.hardware.fabric import Server
from simulator.invariants.differences import differences
from simulator.invariants.expected_tree import ExpectedTree
from simulator.invariants.faults import Fault, SettledFaults, open_faults, separate_meshes
from simulator.invariants.history import History
from simulator.invariants.membership import ExpectedMembership
from superpod.api.names import Pair
from superpod.api.quantity import format_bytes


class Oracle:
    def __init__(self, cluster: InMemoryCluster, history: History) -> None:
        self._cluster = cluster
        self._fabric = cluster.fabric
        self._storage = cluster.storage
        self._history = history
        self._places = ExpectedMembership(cluster, history)
        self._tree = ExpectedTree(cluster.storage, history)
        self.places = self._places.ids
        self.members: dict[str, list[Server]] = {}
        for name, superpod_id in self.places.items():
            self.members.setdefault(superpod_id, []).append(self._fabric.servers[name])
        self._last_places = defaultdict[str, list[str]](list)
        """For each domain, this has the servers without power that last reported from it."""
        for name, server in self._fabric.servers.items():
            if not server.powered and (place := history.reports[name].latest.place):
                self._last_places[place[0]].append(name)

    def problems(self) -> Iterator[str]:
        yield from self._places.problems()
        for name, node in sorted(self._storage.objects("nodes").items()):
            label = node["metadata"].get("labels", {}).get("matrix.openfuyao.cn/superpod")
            yield from differences(name, outputLabel=(label, self.places.get(name)))
        superpods, hypernodes = self._storage.objects("superpods"), our_hypernodes(self._storage)
        wanted: set[str] = set()
        for superpod_id, servers in self.members.items():
            pair = Pair.of_id(superpod_id)
            linked = self._linkage(pair) == "InSync"
            wanted.update(pair if linked else [pair.superpod])
            if linked:
                yield from self._hypernode(pair.hypernode, hypernodes.get(pair.hypernode), servers)
            if pair.superpod in superpods:
                yield from self._superpod(superpod_id, superpods[pair.superpod], servers)
            else:
                yield f"{pair.superpod} is missing"
        named = {c for h in self._storage.objects("hypernodes").values() for c in children_of(h)}
        leaves = {name for name in hypernodes if name.startswith("hn-t1-")}
        for name in sorted((superpods.keys() | leaves) - wanted):
            if name not in named:
                yield f"{name} should not exist"
            elif not is_vacant(hypernodes[name]):
                yield f"{name} should be vacant"
        yield from self._tree.problems()

    def _linkage(self, pair: Pair) -> str | None:
        """Return the reason that the condition HyperNodeReady must give, but for the tiers."""
        if not self._history.linkage:
            return None
        if "hypernodes" not in self._storage.collections:
            return "CRDMissing"
        stored = self._storage.objects("hypernodes").get(pair.hypernode)
        return "NameClash" if stored and is_foreign(stored) else "InSync"

    def _hypernode(self, name: str, stored: Json | None, servers: list[Server]) -> Iterator[str]:
        if stored is None:
            yield f"{name} is missing"
            return
        named = keeps_tier_name(self._storage)
        yield from differences(
            name,
            members=(members_of(stored), [server.name for server in servers]),
            tier=(stored["spec"]["tier"], 1),
            tierName=(stored["spec"].get("tierName"), "superpod" if named else None),
        )

    def _superpod(self, superpod_id: str, stored: Json, servers: list[Server]) -> Iterator[str]:
        pair, names = Pair.of_id(superpod_id), [server.name for server in servers]
        spec, (group,) = stored["spec"], stored["spec"]["groups"]
        linkage, conditions = self._linkage(pair), conditions_of(stored)
        reference = pair.hypernode if linkage == "InSync" else None
        obstacles = self._tree.obstacles(pair.superpod) if reference else set()
        ready = conditions.get("HyperNodeReady", {}).get("reason")
        annotations = stored["metadata"].get("annotations", {})
        yield from differences(
            pair.superpod,
            members=(members_of(stored), names),
            superPodId=(spec["superPodId"], superpod_id),
            tier=([spec["tier"], group["tier"]], [1, 1]),
            hyperNodeRef=([spec.get("hyperNodeRef"), group.get("hyperNodeRef")], [reference] * 2),
            nodeCount=(stored.get("status", {}).get("nodeCount"), len(names)),
            hash=(
                annotations.get("superpod.matrix.huawei.com/node-hash"),
                hashlib.sha256(",".join(names).encode()).hexdigest()[:8],
            ),
            HyperNodeReady=(
                ready,
                ready if ready in obstacles else min(obstacles, default=linkage),
            ),
        )
        faults, listed = SettledFaults(self._cluster, self._history, servers), open_faults(stored)
        for problem in faults.problems(listed):
            yield f"{pair.superpod} {problem}"
        allowed = {
            "ReportsCurrent": [str(all(server.powered for server in servers))],
            "FabricHealthy": self._health(servers, faults, listed),
            "MembershipConsistent": self._consistency(superpod_id, servers),
            "NodesLabelled": ["absent"],
            "NodesTainted": ["absent"],
            "UpToDate": ["absent"],
        }
        for kind, statuses in allowed.items():
            if (status := conditions.get(kind, {}).get("status", "absent")) not in statuses:
                yield f"{pair.superpod}: {kind} is {status}, not {' or '.join(statuses)}"
        meshed = all(s.domain.meshed and s.domain is servers[0].domain for s in servers)
        if "all members are linked" in conditions.get("FabricHealthy", {}).get("message", ""):
            yield from () if meshed else [f"{pair.superpod} claims links that it cannot have"]
        for node, server in zip(group["nodes"], servers, strict=False):
            yield from differences(
                f"{server.name} in {pair.superpod}",
                ip=(node.get("ip"), server.ip),
                memory=(
                    node.get("memory"),
                    _memory(server) if server.powered else node.get("memory"),
                ),
            )

    def _health(
        self, servers: list[Server], faults: SettledFaults, listed: set[Fault]
    ) -> list[str]:
        """Give the statuses that FabricHealthy may have. The faults are checked by themselves."""
        if any(faults.required()):
            return ["False"]
        if listed:
            return ["False", "Unknown"]
        if all(server.domain.ai for server in servers if server.powered):
            return ["Unknown"]
        shown = [server for server in servers if not server.domain.ai]
        linked = all(
            self._fabric.working_cables(one.name, other.name)
            for one, other in itertools.combinations(shown, 2)
            if one.domain.meshed
        )
        usable = all(all(self._fabric.urma_usable(s.name).values()) for s in shown)
        if faults.whole and linked and usable:
            return ["True"] if all(server.powered for server in servers) else ["True", "Unknown"]
        return ["Unknown"]

    def _consistency(self, superpod_id: str, servers: list[Server]) -> list[str]:
        """Give the statuses that MembershipConsistent may have."""
        hardware, domain = self._cluster.hardware, servers[0].domain
        parted = any(
            self.places.get(peer, superpod_id) != superpod_id
            and (self._history.labels[peer].latest or self._history.labels[server.name].latest)
            for server in servers
            if server.domain.meshed
            for peer in hardware.online_with(server.name)
        )
        if self._host_names_are_unique() and (parted or separate_meshes(hardware, servers)):
            return ["False"]
        # Nobody can tell that a server has been taken away while it had no power.
        last_seen_here = self._last_places[domain.name]
        elsewhere = any(
            self.places.get(n, superpod_id) != superpod_id
            for n in (*domain.slots.values(), *last_seen_here)
        )
        if elsewhere or any(server.domain is not domain for server in servers):
            return ["True", "False", "Unknown"]
        if all(server.powered for server in servers):
            return ["True" if domain.meshed else "Unknown"]
        return ["True", "Unknown"]

    def _host_names_are_unique(self) -> bool:
        servers = self._fabric.servers.values()
        return len({server.host_name for server in servers}) == len(servers)


def _memory(server: Server) -> Json | None:
    """Return the memory that the SuperPod must show for a server.

    Only a mesh keeps its used memory current, and AI mode shows none at all.
    """
    used = {"used": format_bytes(server.memory_used)} if server.domain.meshed else {}
    return None if server.domain.ai else {"total": format_bytes(server.memory_total), **used}
