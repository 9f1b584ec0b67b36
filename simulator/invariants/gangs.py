"""Checks `gang-on-mesh`: after the delay, no new gang is placed across a known fault."""

from collections.abc import Collection, Iterator

from simulator.cluster.apiserver.storage import Change
from simulator.cluster.gangs import gang_of
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import fault_taint_of, is_closed, members_of, tainted_nodes
from simulator.cluster.training.capacity import is_cut_off
from simulator.cluster.training.jobs import node_of, owner_of
from simulator.invariants.faults import Fault, open_faults
from simulator.invariants.history import History
from simulator.invariants.journal import Journal, now
from simulator.invariants.outages import Outages
from simulator.invariants.taints import is_taken_off, most_tainted
from simulator.scenario.setup import Setup


class KnownFaults:
    """Tracks the faults that a SuperPod lists, and that quarantine has no excuse to leave open."""

    def __init__(
        self,
        cluster: InMemoryCluster,
        setup: Setup,
        history: History,
        outages: Outages,
        journal: Journal,
    ) -> None:
        self._storage, self._fabric = cluster.storage, cluster.fabric
        self._setup = setup
        self._history = history
        self._outages = outages
        self._journal = journal
        self._listed: dict[str, set[Fault]] = {}
        self._since: dict[Fault, float] = {}
        self._placed: dict[str, tuple[float, set[str]]] = {}
        """For each gang, this has the time at which pods were last bound, and their nodes."""
        cluster.storage.observers.append(self._changed)

    def observe(self) -> None:
        """Call this after each change of the hardware, or of the flags."""
        listed = set[Fault]().union(*self._listed.values())
        wanted = listed if self._history.quarantine.latest == "on" else set()
        self._since = {
            fault: self._since.get(fault, now())
            for fault in sorted(wanted)
            if self._breaks_mesh(fault) and not self._is_excused(fault, listed)
        }

    def exposed(self) -> Iterator[str]:
        """Describe each known fault that a new gang could be placed across."""
        nodes = self._storage.objects("nodes")
        for fault in self._since:
            if not any(fault_taint_of(nodes[name]) for name in fault[1:]):
                yield f"no taint keeps gangs off {' '.join(fault)}"

    def _changed(self, change: Change) -> None:
        if change.plural == "pods" and change.old and change.new:
            if (node := node_of(change.new)) != node_of(change.old):
                self._bound(gang_of(change.new) or owner_of(change.new) or "", change.name, node)
        elif change.plural == "superpods":
            self._listed.pop(change.name, None)
            if faults := open_faults(change.new):
                self._listed[change.name] = faults
        elif is_taken_off(change):
            self._since = {f: at for f, at in self._since.items() if change.name not in f[1:]}
        if change.plural in ("superpods", "nodes", "superpodconfigs"):
            self.observe()

    def _bound(self, gang: str, pod: str, node: str) -> None:
        at, nodes = self._placed.get(gang, (None, set()))
        overdue = [fault for fault, since in self._since.items() if self._is_overdue(since)]
        if at != now():
            nodes = set()
            self._journal.marks["gangsDuringFaults"] += bool(overdue)
        self._placed[gang] = now(), (nodes := nodes | {node})
        for fault in overdue:
            if node in fault[1:] and nodes >= set(fault[1:]):
                known = f"{' '.join(fault)}, known for {now() - self._since[fault]:.0f}s"
                self._journal.violate("gang-on-mesh", f"{pod} was placed across {known}")

    def _is_overdue(self, since: float) -> bool:
        """Tell whether the delay has passed, in a time in which the reports could confirm a fault.

        A taint that was due once stays due, whatever happens to the reports afterwards.
        """
        controller, reaction = self._setup.controller, self._outages.reaction
        needed = 2 * self._setup.agent.interval + controller.quarantine_delay + reaction
        horizon = self._outages.horizon(now())
        return any(
            not impaired and max(start, since) + needed <= min(end, horizon)
            for start, end, impaired in self._history.impaired.spans()
        )

    def _breaks_mesh(self, fault: Fault) -> bool:
        """Tell whether the fault is really there, on Ready nodes, and calls for a taint."""
        (reason, *names), fabric = fault, self._fabric
        ready = self._history.ready
        if not all(name in fabric.servers and ready[name].latest for name in names):
            return False
        server = fabric.servers[names[0]]
        if reason == "UrmaFault":
            # While all its ports are down, every device is called faulty, and that tells nothing.
            deserted = self._history.has_had_cables(server.name) and not fabric.linked(server.name)
            ports_down = is_cut_off(fabric, server) or (server.domain.meshed and deserted)
            return server.powered and server.has_dead_devices and not ports_down
        if reason != "LinkMissing" or not server.domain.meshed:
            return False
        if names[1:]:
            return not fabric.working_cables(*names)
        # A node whose peers are all out is a mesh of its own.
        peers = (p for p in server.domain.slots.values() if p != server.name and ready[p].latest)
        nodes = self._storage.objects("nodes")
        return not fabric.linked(server.name) and not all(fault_taint_of(nodes[p]) for p in peers)

    def _is_excused(self, fault: Fault, listed: Collection[Fault]) -> bool:
        """Tell whether an exemption or the limit leaves the fault's nodes in service."""
        names, nodes = fault[1:], self._storage.objects("nodes")
        exempt = [name for name in names if self._history.exempt[name].latest]
        if len(exempt) == len(names):
            return True
        # An end that is out of use, or that has further faults, is not spared at its peer's cost.
        grave = (f for f in listed if f != fault and f[0] in ("LinkMissing", "UrmaFault"))
        if exempt and (is_closed(nodes[exempt[0]]) or any(exempt[0] in f[1:] for f in grave)):
            return True
        return not any(fault_taint_of(nodes[name]) for name in names) and self._is_at_limit()

    def _is_at_limit(self) -> bool:
        ready = {name for name, timeline in self._history.ready.items() if timeline.latest}
        members = {n for s in self._storage.objects("superpods").values() for n in members_of(s)}
        tainted = ready.intersection(tainted_nodes(self._storage))
        return len(tainted) >= most_tainted(self._setup, len(ready & members))
