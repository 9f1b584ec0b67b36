"""Checks the invariants of membership and ownership, which must hold after every write."""

from collections.abc import Callable

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.server import is_client
from simulator.cluster.apiserver.storage import Change
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import MANAGED, is_foreign, is_ours, is_vacant, members_of
from simulator.hardware.fabric import Server
from simulator.invariants.history import History, ReportSummary
from simulator.invariants.journal import Journal
from simulator.invariants.outages import Outages
from simulator.scenario.model import Scenario
from superpod.api.names import Pair
from superpod.runtime.environment import monotonic

# Stored times have whole seconds.
_ROUNDING = 1.0
_TOPOLOGY = "node_network_topology_info"

_Test = Callable[[ReportSummary], bool]


def _is_for(superpod_id: str | None, name: str) -> bool:
    return bool(superpod_id) and name in Pair.of_id(superpod_id or "")


class Safety:
    def __init__(
        self,
        cluster: InMemoryCluster,
        scenario: Scenario,
        history: History,
        outages: Outages,
        journal: Journal,
    ) -> None:
        self._cluster = cluster
        self._controller = scenario.controller
        self._history = history
        self._outages = outages
        self._violate = journal.violate
        # The controller answers only for the members that it wrote itself, not for hand edits.
        self._written: dict[tuple[str, str], set[str]] = {}
        self._ever_together: dict[str, set[str]] = {}
        self._holders: dict[str, set[str]] = {}
        cluster.storage.observers.append(self._changed)

    def _changed(self, change: Change) -> None:
        if change.plural == "matrixmetrics" and is_client(change.actor, "agent"):
            self._check_report(change)
        if change.plural == "nodes" and is_client(change.actor, "controller"):
            self._check_writer(change)
        if change.plural not in MANAGED:
            return
        key = change.plural, change.name
        before = self._written.pop(key, set())
        after = set(members_of(change.new)) & self._history.labels.keys()
        if not is_client(change.actor, "controller"):
            after &= before if change.new and is_ours(change.new) else set()
        elif change.old and change.new and change.old["spec"] == change.new["spec"]:
            self._check_writer(change)
            after &= before
        else:
            self._check_writer(change)
            self._check_members(change, before, after)
        self._written[key] = after
        for node in after if change.plural == "superpods" and after != before else ():
            earlier = self._ever_together.get(node, after)
            self._ever_together[node] = after if earlier <= after else earlier | after
        if change.plural == "hypernodes":
            for node in before - after:
                self._holders[node].discard(change.name)
            for node in after - before:
                self._holders.setdefault(node, set()).add(change.name)

    def _check_writer(self, change: Change) -> None:
        if change.old and is_foreign(change.old):
            self._violate("foreign-untouched", f"{change.actor} wrote to {change.name}")
        if self._controller.leader_elect:
            leases = self._cluster.storage.objects("leases").values()
            if change.actor not in (lease["spec"].get("holderIdentity") for lease in leases):
                self._violate("one-writer", f"{change.actor} wrote {change.name} without the Lease")

    def _check_members(self, change: Change, before: set[str], after: set[str]) -> None:
        name, since = change.name, self._outages.horizon(monotonic())
        if change.plural == "hypernodes":
            for node in sorted(after - set(members_of(change.old))):
                if others := sorted(self._holders.get(node, set()) - {name}):
                    self._violate("one-hypernode", f"{node} joined {name} while in {others[0]}")
            if (change.new is None or is_vacant(change.new)) and self._history.was_unlinked(since):
                return
        if change.plural == "superpods" and (pair := self._of_two_meshes(after, after - before)):
            self._violate(
                "one-mesh", f"{pair[0]} joined {name}, which has {pair[1]} of another mesh"
            )
        if change.new is None and self._always_labelled(name, since):
            self._violate(
                "update-in-place", f"{name} was deleted, although it had a node throughout"
            )
        for node in sorted(before - after):
            if not self._may_leave(node, name, since):
                self._violate(
                    "no-shrinking", f"{node} was taken out of {name} with no recent reason"
                )

    def _of_two_meshes(self, members: set[str], added: set[str]) -> tuple[str, str] | None:
        """Find a newcomer and a member that only their reports placed, each among its own peers."""
        history, servers = self._history, self._cluster.fabric.servers
        if history.recabled or len({servers[n].domain.name for n in members if n in servers}) < 2:
            return None
        meshed = sorted(n for n in members if self._has_unambiguous_mesh(servers[n]))
        pairs = ((n, other) for n in meshed if n in added for other in meshed)
        return next(((n, o) for n, o in pairs if servers[n].domain is not servers[o].domain), None)

    def _has_unambiguous_mesh(self, server: Server) -> bool:
        """Tell whether the server's domain has only ever shown one id and all of its peers."""
        history, names = self._history, list(server.domain.slots.values())
        said = [s for name in names for s in history.reports[name].between(0.0) if s.exists]
        return (
            len({s.superpod_id for s in said}) == 1
            and all(s.online == len(names) > 1 for s in said)
            and not any(any(history.labels[name].between(0.0)) for name in names)
            and server.domain.mind_cluster_id is None
        )

    def _always_labelled(self, name: str, since: float) -> bool:
        """Tell whether at every moment since then some Node has carried the object's id."""
        spans = (span for timeline in self._history.labels.values() for span in timeline.spans())
        for start, end in sorted((s, e) for s, e, label in spans if _is_for(label, name)):
            if start <= since:
                since = max(since, end)
        return since > monotonic()

    def _may_leave(self, node: str, name: str, since: float) -> bool:
        """Tell whether any view that the controller may have had puts the node somewhere else."""
        labels = self._history.labels[node].between(since)
        if any(label is None or (label and not _is_for(label, name)) for label in labels):
            return True
        if all(labels):
            return False
        if len(set(self._history.mindcluster[node].between(since))) > 1:
            return True
        mindcluster = self._history.mindcluster[node].latest
        if (mindcluster and not _is_for(mindcluster, name)) or self._may_follow_peers(
            node, name, since
        ):
            return True
        reports = self._history.reports[node]
        others = [said for said in reports.between(since) if not _is_for(said.superpod_id, name)]
        if others and any(labels):
            return True  # its label was removed, and nothing else keeps it here
        if any(said.superpod_id not in (None, "0") for said in others):
            return True

        def lost(said: ReportSummary) -> bool:
            no_id = said.superpod_id in (None, "0") and not _is_for(said.superpod_id, name)
            return no_id and said.exists == said.answered

        if self._hold_is_over(node, since, lambda said: _is_for(said.superpod_id, name), lost):
            return True
        # Any report keeps a node where its peers have put it, so only a deletion starts its hold.
        return self._goes_by_peers(node) and self._hold_is_over(
            node, since, lambda said: said.exists, lambda said: not said.exists
        )

    def _hold_is_over(self, node: str, since: float, backs: _Test, lost: _Test) -> bool:
        """Tell whether the report that backed the node's place may seem lost for long enough."""
        reports, now = self._history.reports[node], monotonic()
        # A hold counts from the last such report that the controller cannot have missed.
        backed = [(s, e) for s, e, said in reports.spans() if backs(said)]
        seen = [end for start, end in backed if end <= now and self._outages.horizon(end) >= start]
        earliest = max(seen, default=backed[0][1] if backed else now)
        latest = now - self._controller.stale_after + _ROUNDING
        began = reports.between(earliest, latest) if earliest <= latest else []
        return any(map(lost, reports.between(since))) and any(map(lost, began))

    def _goes_by_peers(self, node: str) -> bool:
        reports = self._history.reports[node].between(0.0)
        return any(s.place and self._history.may_go_by_peers(s.superpod_id) for s in reports)

    def _may_follow_peers(self, node: str, name: str, since: float) -> bool:
        """Tell whether the node may have moved to leave another mesh, or to join its peers."""
        history, reports = self._history, self._history.reports[node].between(0.0)
        if not self._goes_by_peers(node):
            return False
        if history.recabled or any(history.labels[node].between(since)):
            return True
        # While the id of this SuperPod has turned to 0, the node is held, whatever its peers do.
        own = {said.superpod_id for said in reports if said.place}
        recent = {said.superpod_id for said in history.reports[node].between(since)}
        real = [id_ for id_ in own - {"0"} if id_ and not history.was_contested(id_)]
        if "0" in recent and len(own) == 2 and any(_is_for(id_, name) for id_ in real):
            return False
        fabric = self._cluster.fabric
        peers = set(fabric.servers[node].domain.slots.values())
        fellows = self._ever_together.get(node, set()) | peers
        ids = {said.superpod_id for n in fellows for said in history.reports[n].between(0.0)}
        labelled = any(any(history.labels[n].between(0.0)) for n in fellows)
        return fellows != peers or len(ids) > 1 or labelled or history.was_split

    def _check_report(self, change: Change) -> None:
        """A failed or empty read must not replace what was known."""
        old: Json = change.old.get("spec", {}) if change.old else {}
        new: Json = change.new.get("spec", {}) if change.new else {}
        if new.get("mode") in ("clos", "ai") or old.get("mode") == "ai":
            return  # these modes show less
        dropped = sorted(old.keys() - new.keys() - {"failedReads"})
        before, after = old.get(_TOPOLOGY, {}), new.get(_TOPOLOGY, {})
        if before.get("slotId") == after.get("slotId") and before.get("peers"):
            dropped += [] if after.get("peers") else ["peers"]
        if dropped:
            self._violate("no-shrinking", f"the report of {change.name} lost {', '.join(dropped)}")
