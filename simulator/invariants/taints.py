"""Checks `node-untouched`, `taint-needed` and `taint-limit` at each write to a Node."""

import itertools
from collections import defaultdict

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.server import is_client
from simulator.cluster.apiserver.storage import Change
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import (
    conditions_of,
    fault_taint_of,
    members_of,
    tainted_nodes,
    taints_of,
)
from simulator.hardware.fabric import Server
from simulator.invariants.history import History, Timeline
from simulator.invariants.journal import Journal
from simulator.invariants.outages import Outages
from simulator.scenario.setup import Setup
from superpod.runtime.environment import monotonic

# Daemons that were parted are one cluster again, and have heard from each other, within this time.
_ELECTION = 45.0
# No controller has seen the cluster as it was before this time, without its Nodes.
_BUILT = 0.001


def most_tainted(setup: Setup, ready: int) -> int:
    """Work out `--quarantine-max` for a cluster with this many Ready members."""
    amount, percent = setup.controller.quarantine_max
    return max(2, ready * amount // 100) if percent else amount


def is_taken_off(change: Change) -> bool:
    """Tell whether somebody other than a controller has removed the taint, or its Node."""
    lost = (
        change.plural == "nodes" and fault_taint_of(change.old) and not fault_taint_of(change.new)
    )
    return bool(lost) and not is_client(change.actor, "controller")


class TaintSafety:
    def __init__(
        self,
        cluster: InMemoryCluster,
        setup: Setup,
        history: History,
        outages: Outages,
        journal: Journal,
    ) -> None:
        self._cluster = cluster
        self._setup = setup
        self._history = history
        self._outages = outages
        self._violate = journal.violate
        self._blamed: dict[str, Timeline[bool]] = {}
        self._hidden: dict[str, set[str]] = {}
        self._missed = defaultdict[str, set[int]](set)
        """For each node, this has the slots that it has ever reported as offline."""
        self._taken_off = set[str]()
        """Somebody else has removed the taint of these nodes, so it is not new if it returns."""
        cluster.storage.observers.append(self._changed)

    def observe(self) -> None:
        """Call this at the start, and after each change of the hardware."""
        servers = self._cluster.fabric.servers
        for name in servers.keys() | self._blamed.keys():
            blamed = name not in servers or self._may_be_blamed(servers[name])
            timeline = self._blamed.setdefault(name, Timeline(False))
            hidden = self._hidden_losses(servers[name]) if name in servers else set()
            # This reason counts for an instant, and so only until all reports can have arrived.
            timeline.set(blamed or not hidden <= self._hidden.get(name, set()))
            timeline.set(blamed)
            self._hidden[name] = hidden

    def _hidden_losses(self, server: Server) -> set[str]:
        """Name the running peers that have lost every link, if this server's master cannot see so.

        Until the daemons under other masters report, only the link to this server seems to be cut.
        """
        fabric, name = self._cluster.fabric, server.name
        online = self._cluster.hardware.online_with(name)
        if all(peer.name in online for peer in fabric.linked(name)):
            return set()
        running = (peer.name for peer in fabric.members(server.domain) if peer.powered)
        return {peer for peer in running if not fabric.linked(peer)}

    def _may_be_blamed(self, server: Server) -> bool:
        """Tell whether the hardware gives a reason to take this server out.

        A lost link is no reason if the server at its far end is off or booting, or if that server
        has lost every link and this one has not.
        """
        fabric, name = self._cluster.fabric, server.name
        if server.has_dead_devices or self._stands_in_for_its_peer(server):
            return True
        peers = (
            [p for p in fabric.members(server.domain) if p is not server]
            if server.domain.meshed
            else []
        )
        lost = [peer for peer in peers if not fabric.working_cables(name, peer.name)]
        if server.booting or not (lost and server.powered):
            return bool(lost)
        if fabric.linked(name):
            return any(fabric.linked(peer.name) for peer in lost)
        # Ports that no report has shown up look like dead devices.
        if not self._history.has_had_cables(name):
            return True
        # Without a third node, only the readiness of its Node tells which end is rebooting.
        return any(peer.powered and (peer.reboots_unseen or not peer.booting) for peer in lost)

    def _stands_in_for_its_peer(self, server: Server) -> bool:
        """In a mesh of two, only this server can be taken out while an exempt peer boots."""
        members, exempt = self._cluster.fabric.members(server.domain), self._history.exempt
        booting = (s.name for s in members if s is not server and s.powered and s.booting)
        pair = server.domain.meshed and len(members) == 2
        return pair and any(n in exempt and exempt[n].latest for n in booting)

    def _changed(self, change: Change) -> None:
        if change.plural == "matrixmetrics" and change.new:
            topology = change.new.get("spec", {}).get("node_network_topology_info", {})
            self._missed[change.name].update(topology.get("offlineSlots", ()))
        if change.plural != "nodes":
            return
        name, had, has = change.name, fault_taint_of(change.old), fault_taint_of(change.new)
        if not is_client(change.actor, "controller"):
            self._taken_off.update([name] if is_taken_off(change) else [])
            return
        before, after = _of_others(change.old), _of_others(change.new)
        if touched := [part for part in before | after if before.get(part) != after.get(part)]:
            self._violate("node-untouched", f"{change.actor} changed the {touched[0]} of {name}")
        if has and not had and name not in self._taken_off:
            since = max(self._outages.horizon(monotonic()), _BUILT)
            self._check_needed(name, since)
            self._check_limit(name, since)
        if has:
            self._taken_off.discard(name)

    def _check_needed(self, name: str, since: float) -> None:
        history, cause = self._history, None
        if "on" not in history.quarantine.between(since):
            cause = "quarantine is not on"
        elif all(history.exempt[name].between(since)):
            cause = "it is exempt"
        elif not any(history.ready[name].between(since)):
            cause = "it is not Ready"
        elif not any(self._blamed[name].between(self._oldest_news(since))):
            cause = None if self._is_among_strangers(name) else "the hardware gives no reason"
        if cause:
            self._violate("taint-needed", f"{name} was tainted, although {cause}")

    def _is_among_strangers(self, name: str) -> bool:
        """Tell whether the node may be taken for a part of another UB domain in its SuperPod.

        That is so if it has no peer there, or if the two domains look like one that has split.
        """
        superpods = map(members_of, self._cluster.storage.objects("superpods").values())
        others = {other for members in superpods if name in members for other in members} - {name}
        servers, domains = self._cluster.fabric.servers, defaultdict[str, list[Server]](list)
        for server in (servers[n] for n in others if n in servers):
            domains[server.domain.name].append(server)
        peers = domains.pop(servers[name].domain.name, [])
        own = [servers[name], *peers]
        return bool(others and not peers) or any(self._look_split(own, d) for d in domains.values())

    def _look_split(self, one: list[Server], other: list[Server]) -> bool:
        """Tell whether two groups run in different slots, and one missed a slot of the other."""
        ours, theirs = ({s.slot for s in group if s.powered} for group in (one, other))
        pairs = (*itertools.product(one, other), *itertools.product(other, one))
        missed = any(far.slot in self._missed[near.name] for near, far in pairs)
        return missed and bool(theirs) and ours.isdisjoint(theirs)

    def _oldest_news(self, since: float) -> float:
        """Return the earliest time whose hardware the reports may still have shown at `since`."""
        oldest = since - _ELECTION - 2 * self._setup.agent.interval
        impaired = any(self._history.impaired.between(oldest))
        return oldest - self._setup.controller.stale_after if impaired else oldest

    def _check_limit(self, name: str, since: float) -> None:
        ready = {node: timeline.between(since) for node, timeline in self._history.ready.items()}
        limit = most_tainted(self._setup, sum(map(any, ready.values())))
        tainted = [node for node in tainted_nodes(self._cluster.storage) if all(ready[node])]
        if len(tainted) > limit:
            cause = f"{name} was tainted as one of {len(tainted)} Ready nodes; the limit is {limit}"
            self._violate("taint-limit", cause)


def _of_others(node: Json | None) -> dict[str, object]:
    """Select all of a Node that is not the controller's to write."""
    if node is None:
        return {}
    meta = node["metadata"]
    return {
        "existence": meta["uid"],
        "taints": [taint for taint in taints_of(node) if taint != fault_taint_of(node)],
        "conditions": conditions_of(node) | {"UBFabricFault": None},
        "labels": meta.get("labels", {}) | {"matrix.openfuyao.cn/superpod": None},
        "annotations": meta.get("annotations"),
        "spec": node.get("spec", {}) | {"taints": None},
        "status": node["status"] | {"conditions": None},
    }
