"""What the objects must show once nothing changes any more, worked out from the fabric."""

import hashlib
import itertools
from collections.abc import Iterator

from simulator.apiserver.collection import Json
from simulator.fabric import Server
from simulator.invariants.history import History
from simulator.objects import conditions_of, is_foreign, members_of, our_hypernodes
from simulator.world import World
from superpod.api.names import Pair
from superpod.api.quantity import format_bytes


class Truth:
    def __init__(self, world: World, history: History) -> None:
        self._fabric = world.fabric
        self._storage = world.storage
        self._history = history
        self.places: dict[str, str] = {}
        """The id of each node that has one."""
        self._members: dict[str, list[Server]] = {}
        stored = {
            node: obj["spec"]["superPodId"]
            for obj in self._storage.objects("superpods").values()
            for node in members_of(obj)
        }
        for name, server in sorted(self._fabric.servers.items()):
            if superpod_id := self._place(server, stored.get(name)):
                self.places[name] = superpod_id
                self._members.setdefault(superpod_id, []).append(server)

    def _place(self, server: Server, stored: str | None) -> str | None:
        if label := self._history.labels[server.name].latest:
            return label
        if server.powered:
            return None if server.reported_id is None else str(server.reported_id)
        # A dead node stays wherever its last words put it. That it was not taken out of there
        # without a reason has been checked at each write.
        reports = self._history.reports[server.name]
        ever = {said.superpod_id for said in reports.between(0.0)}
        return (
            stored
            if reports.latest.exists and stored and stored in ever
            else reports.latest.superpod_id
        )

    def problems(self) -> Iterator[str]:
        superpods, hypernodes = self._storage.objects("superpods"), our_hypernodes(self._storage)
        wanted: set[str] = set()
        for superpod_id, servers in self._members.items():
            pair = Pair.of_id(superpod_id)
            linked = self._linkage(pair) == "InSync"
            wanted.update(pair if linked else [pair.superpod])
            if linked:
                yield from self._hypernode(pair.hypernode, hypernodes.get(pair.hypernode), servers)
            if pair.superpod in superpods:
                yield from self._superpod(superpod_id, superpods[pair.superpod], servers)
            else:
                yield f"{pair.superpod} is missing"
        for name in sorted((superpods.keys() | hypernodes.keys()) - wanted):
            yield f"{name} should not exist"

    def _linkage(self, pair: Pair) -> str | None:
        """The reason that HyperNodeReady must give."""
        if not self._history.linkage.latest:
            return None
        if "hypernodes" not in self._storage.collections:
            return "CRDMissing"
        stored = self._storage.objects("hypernodes").get(pair.hypernode)
        return "NameClash" if stored and is_foreign(stored) else "InSync"

    def _hypernode(self, name: str, stored: Json | None, servers: list[Server]) -> Iterator[str]:
        if stored is None:
            yield f"{name} is missing"
            return
        schema = self._storage.collections["hypernodes"].schema or {}
        named = "tierName" in schema["properties"]["spec"]["properties"]
        yield from _differences(
            name,
            members=(members_of(stored), [server.name for server in servers]),
            tier=(stored["spec"]["tier"], 1),
            tierName=(stored["spec"].get("tierName"), "superpod" if named else None),
        )

    def _superpod(self, superpod_id: str, stored: Json, servers: list[Server]) -> Iterator[str]:
        pair, names = Pair.of_id(superpod_id), [server.name for server in servers]
        spec, (group,) = stored["spec"], stored["spec"]["groups"]
        reference = pair.hypernode if self._linkage(pair) == "InSync" else None
        conditions = conditions_of(stored)
        annotations = stored["metadata"].get("annotations", {})
        yield from _differences(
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
                conditions.get("HyperNodeReady", {}).get("reason"),
                self._linkage(pair),
            ),
        )
        for kind, allowed in self._conditions(superpod_id, servers).items():
            if (status := conditions.get(kind, {}).get("status")) not in allowed:
                yield f"{pair.superpod}: {kind} is {status}, not {' or '.join(allowed)}"
        for node, server in zip(group["nodes"], servers, strict=False):
            memory = {
                "total": format_bytes(server.memory_total),
                "used": format_bytes(server.memory_used),
            }
            yield from _differences(
                f"{server.name} in {pair.superpod}",
                ip=(node.get("ip"), server.ip),
                memory=(node.get("memory"), memory if server.powered else node.get("memory")),
            )

    def _conditions(self, superpod_id: str, servers: list[Server]) -> dict[str, list[str]]:
        """The statuses allowed, for those conditions that the fabric decides beyond doubt."""
        if not all(server.powered for server in servers):
            return {"ReportsCurrent": ["False"]}
        fabric, domain = self._fabric, servers[0].domain
        faulty = any(not all(fabric.urma_usable(server.name).values()) for server in servers)
        allowed = {"FabricHealthy": ["False"]} if faulty else {}
        if any(server.domain is not domain for server in servers):
            unambiguous = self._host_names_are_unique()
            return allowed | ({"MembershipConsistent": ["False"]} if unambiguous else {})

        peers = fabric.members(domain)
        parted = any(
            p.powered and self.places.get(p.name, superpod_id) != superpod_id for p in peers
        )
        if len(peers) == len(servers):
            allowed["MembershipConsistent"] = ["True"]
        elif parted and self._host_names_are_unique():
            allowed["MembershipConsistent"] = ["False"]
        allowed["ReportsCurrent"] = ["True"]
        if len(peers) == 1 or any(fabric.linked(peer.name) for peer in peers):
            linked = {s.name: {peer.name for peer in fabric.linked(s.name)} for s in servers}
            whole = all(b in linked[a] for a, b in itertools.combinations(linked, 2))
            allowed.setdefault("FabricHealthy", [str(whole)])
        else:  # UBS Engine lists no link at all
            allowed.setdefault("FabricHealthy", ["Unknown"])
        return allowed

    def _host_names_are_unique(self) -> bool:
        servers = self._fabric.servers.values()
        return len({server.host_name for server in servers}) == len(servers)


def _differences(subject: str, **fields: tuple[object, object]) -> Iterator[str]:
    for field, (found, wanted) in fields.items():
        if found != wanted:
            yield f"{subject}: {field} is {str(found)[:200]}, not {str(wanted)[:200]}"
