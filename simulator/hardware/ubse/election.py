"""Models how the daemons of one UB domain choose masters, and what each master knows.

There is no quorum, so each group of daemons that reach each other ends up with a master. Nothing
here runs by itself: each state implies what happens next and when, and `advance` catches up.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial

from simulator.hardware.fabric import Domain, Fabric, Numa, Port, Server

# These are seconds, as measured on complete daemons with their default timers.
EXIT_NOTICED = 0.5
SILENCE_NOTICED = 7.0
STANDBY_LEADS = 5.0
LONE_STANDBY_LEADS = 12.0
AGENT_LEADS = 80.0
FIRST_REPORT = 2.0
REJOINS = 12.0
MASTERS_MERGE = 30.0
FIRST_ELECTION = 2.0
FIRST_REPORT_AFTER_START = 6.0

_Action = Callable[[], None]
_Pending = Iterator[tuple[Hashable, float, _Action]]
"""These things happen unless the state changes first. Each has a key, a delay and an effect."""


@dataclass(eq=False)
class Daemon:
    """Stands for one run of UBS Engine on one server. A restart makes a new one."""

    election: "Election"
    server: Server
    slot: int
    started: float
    listed: frozenset[int]
    """These are the slots that its fabric manager listed at its start."""
    numa: list[Numa] = field(default_factory=list)
    """These are the sizes at its start or last port notice. Only a Clos daemon answers them."""
    cluster: "Cluster | None" = None
    starting: bool = True
    standby: bool = False
    hung: bool = False
    stopped: bool = False
    exited: bool = False
    """This is set if it stopped with its host still up, so that its connections were closed."""
    report_delay: float = FIRST_REPORT

    @property
    def responsive(self) -> bool:
        return self.server.powered and not (self.stopped or self.hung)

    @property
    def in_contact(self) -> bool:
        """Tell whether this daemon leads, or reaches a master that still does."""
        if self.cluster is None:
            return False
        master = self.cluster.master
        return master is self or (master.cluster is self.cluster and self.reaches(master))

    def reaches(self, other: "Daemon") -> bool:
        return self.responsive and other.responsive and self.shares_network(other)

    def shares_network(self, other: "Daemon") -> bool:
        return self.server.network_cuts == other.server.network_cuts

    def saw_exit_of(self, other: "Daemon") -> bool:
        return other.exited and self.shares_network(other)


@dataclass(eq=False)
class Member:
    """Holds a node's last report, which its master keeps for as long as it leads."""

    daemon: Daemon
    online: bool = True
    ports: frozenset[Port] = frozenset()


@dataclass(eq=False)
class Cluster:
    """Holds a master, and the nodes that it has heard from, by slot."""

    master: Daemon
    standby: Daemon | None = None
    members: dict[int, Member] = field(default_factory=dict)
    replies: dict[Hashable, bytes] = field(default_factory=dict)
    """Packed replies are kept here until something changes."""

    def reporting(self) -> Iterator[Member]:
        for member in self.members.values():
            if member.online and member.daemon.cluster is self and member.daemon.in_contact:
                yield member


class Election:
    """Tracks who leads among the daemons of one domain.

    Call `advance` before any change to a daemon or the fabric, and `review` after it.
    """

    def __init__(self, fabric: Fabric, domain: Domain) -> None:
        self.domain = domain
        self._fabric = fabric
        self._daemons: list[Daemon] = []
        self._due: dict[Hashable, tuple[float, _Action]] = {}
        self._next = math.inf
        self._reports_are_current = False

    def add(self, daemon: Daemon, *, settled: bool) -> None:
        """A settled daemon is online at once, as if it had started with the others long ago."""
        if settled:
            for other in self._daemons:
                other.listed |= {daemon.slot}
            if cluster := self._leading().get(daemon.server.network_cuts):
                self._follow(daemon, cluster)
                self._hear(daemon, cluster)
            else:
                self._lead(daemon)
        self._daemons.append(daemon)
        self._daemons.sort(key=lambda daemon: daemon.slot)

    @property
    def settled(self) -> bool:
        """Tell whether nothing will happen until something changes."""
        return not self._due

    def advance(self, now: float) -> None:
        while (at := self._next) <= now:
            key = next(key for key, (due, _) in self._due.items() if due == at)
            self._due.pop(key)[1]()
            self.review(at)

    def review(self, now: float) -> None:
        """Work out what happens next. What was already under way keeps its time."""
        self._daemons = [daemon for daemon in self._daemons if not daemon.stopped]
        self._reports_are_current = False
        for cluster in self._clusters():
            cluster.replies.clear()
            self._appoint_standby(cluster)
        self._due = {
            key: (self._due[key][0] if key in self._due else now + delay, action)
            for key, delay, action in self._pending()
        }
        self._next = min((due for due, _ in self._due.values()), default=math.inf)

    def collect_reports(self) -> None:
        """Update each master's copy of its members' ports.

        Call this before the reports are read, and before a master may lose a node.
        """
        if not self._reports_are_current:
            self._reports_are_current = True
            for cluster in self._clusters():
                for member in cluster.reporting():
                    member.ports = self._fabric.ports_up(member.daemon.server.name)

    def _clusters(self) -> list[Cluster]:
        return [d.cluster for d in self._daemons if d.cluster and d.cluster.master is d]

    def _leading(self) -> dict[frozenset[int], Cluster]:
        """Find the cluster that prevails in each part of the network.

        That is the largest one, and among equals the one whose master has the lowest slot.
        """
        clusters = [cluster for cluster in self._clusters() if cluster.master.responsive]
        if len(clusters) > 1:
            clusters.sort(key=lambda c: (len(list(c.reporting())), -c.master.slot))
        return {cluster.master.server.network_cuts: cluster for cluster in clusters}

    def _pending(self) -> _Pending:
        leading = self._leading()
        for daemon in self._daemons:
            cluster = daemon.cluster
            found = leading.get(daemon.server.network_cuts) if daemon.responsive else None
            if cluster and cluster.master is daemon:
                yield from self._pending_for_master(cluster, found)
            elif cluster and daemon.in_contact:
                member = cluster.members.get(daemon.slot)
                if not (member and member.online and member.daemon is daemon):
                    hear = partial(self._hear, daemon, cluster)
                    yield ("report", daemon, cluster), daemon.report_delay, hear
            else:
                yield from self._pending_without_master(daemon, found)

    def _pending_for_master(self, cluster: Cluster, found: Cluster | None) -> _Pending:
        for member in cluster.members.values():
            daemon = member.daemon
            if member.online and not (daemon.cluster is cluster and daemon.in_contact):
                delay = EXIT_NOTICED if cluster.master.saw_exit_of(daemon) else SILENCE_NOTICED
                yield ("lose", member), delay, partial(self._lose, member, cluster)
        if found and found is not cluster:
            yield ("merge", cluster), MASTERS_MERGE, partial(self._merge, cluster, found)

    def _pending_without_master(self, daemon: Daemon, found: Cluster | None) -> _Pending:
        if daemon.cluster:
            yield ("give up", daemon), SILENCE_NOTICED, partial(setattr, daemon, "cluster", None)
        if not daemon.responsive:
            return
        act = partial(self._follow, daemon, found) if found else partial(self._lead, daemon)
        if daemon.starting:
            yield ("start", daemon), FIRST_ELECTION, act
        elif found:
            yield ("rejoin", daemon), REJOINS, act
        elif daemon.standby:
            alone = not any(daemon.reaches(other) for other in self._daemons if other is not daemon)
            certain = not alone or (daemon.cluster and daemon.saw_exit_of(daemon.cluster.master))
            yield ("lead", daemon), STANDBY_LEADS if certain else LONE_STANDBY_LEADS, act
        else:
            yield ("lead", daemon), AGENT_LEADS, act

    def _lead(self, daemon: Daemon) -> None:
        cluster = Cluster(daemon)
        self._follow(daemon, cluster)
        self._hear(daemon, cluster)
        for other in self._daemons:
            if not (other.starting or other.in_contact) and other.reaches(daemon):
                self._follow(other, cluster)

    def _follow(self, daemon: Daemon, cluster: Cluster) -> None:
        daemon.report_delay = FIRST_REPORT_AFTER_START if daemon.starting else FIRST_REPORT
        daemon.cluster, daemon.starting, daemon.standby = cluster, False, False

    def _hear(self, daemon: Daemon, cluster: Cluster) -> None:
        if former := cluster.members.get(daemon.slot):
            self._lose(former, cluster)
        cluster.members[daemon.slot] = Member(daemon)
        daemon.standby = False

    def _lose(self, member: Member, cluster: Cluster) -> None:
        member.online = False
        if cluster.standby is member.daemon:
            cluster.standby = None

    def _merge(self, cluster: Cluster, into: Cluster) -> None:
        for daemon in [d for d in self._daemons if d.cluster is cluster and d.in_contact]:
            self._follow(daemon, into)

    def _appoint_standby(self, cluster: Cluster) -> None:
        if cluster.standby is None:
            agents = [m.daemon for m in cluster.reporting() if m.daemon is not cluster.master]
            if agents:
                cluster.standby = min(agents, key=lambda daemon: daemon.slot)
                cluster.standby.standby = True
