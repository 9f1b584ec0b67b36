"""Works out what one server's UBS Engine answers to each call."""

import functools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from simulator.hardware.fabric import Fabric
from simulator.hardware.ubse import master_lists, memory, wire
from simulator.hardware.ubse.daemons import Daemons, clock
from simulator.hardware.ubse.election import Cluster, Daemon
from superpod.ubse import records
from superpod.ubse.codec import Call
from superpod.ubse.errors import Status, UbseStatusError

# These are seconds from a daemon's start.
SOCKET_OPENS = 1.0
LOCAL_CALLS_WORK = 1.5

_LOCAL_CALLS = (Call.LOCAL_NODE, Call.URMA_DEVICES, Call.NPU_PROBE)
_GENERAL_ERROR = 10000


@dataclass
class FabricAnswers:
    fabric: Fabric
    daemons: Daemons
    name: str
    has_master: bool = True
    """If this is False, the daemon answers as if it had no master, whatever the election says."""

    def until_socket_opens(self) -> float:
        """Return the seconds for which a starting daemon will still have no socket."""
        daemon = self.daemons.latest.get(self.name)
        if daemon is None or daemon.started == -math.inf:
            return 0.0
        return max(0.0, daemon.started + SOCKET_OPENS - clock())

    def goes_to_silent_master(self, call: Call) -> bool:
        if call in _LOCAL_CALLS or not self.has_master or self.name not in self.daemons.latest:
            return False
        daemon = self.daemons.current(self.name)
        cluster = daemon.cluster
        return bool(cluster and not daemon.in_contact and not daemon.saw_exit_of(cluster.master))

    def after_silence(self, call: Call, slot_id: int | None) -> bytes:
        """Return the reply's body, once the wait for a silent master is over."""
        return self._without_master(self._daemon(), call, slot_id, Status.MASTER_SILENT)

    def __call__(self, call: Call, slot_id: int | None) -> bytes:
        """Return the reply's body, or raise `UbseStatusError` for an error status."""
        with self.daemons.lock:
            daemon = self._daemon()
            domain, cluster = daemon.server.domain, daemon.cluster
            if call in _LOCAL_CALLS:
                return self._local(daemon, call)
            if domain.ai:
                raise UbseStatusError(Status.NOT_READY)
            of_a_slot = call is Call.NODE_STATE and slot_id is not None
            if domain.clos and (call is Call.CABLE_LIST or of_a_slot):
                raise UbseStatusError(Status.NOT_SUPPORTED)
            if cluster is None or not self.has_master:
                return self._without_master(daemon, call, slot_id, None)
            if not daemon.in_contact:
                return self._without_master(daemon, call, slot_id, Status.MASTER_GONE)
            return self._from_master(daemon, cluster, call, slot_id)

    def _daemon(self) -> Daemon:
        if self.name not in self.daemons.latest:
            raise UbseStatusError(Status.NOT_READY)
        return self.daemons.current(self.name)

    def _local(self, daemon: Daemon, call: Call) -> bytes:
        server = daemon.server
        starting = daemon.starting and clock() < daemon.started + LOCAL_CALLS_WORK
        if starting or server.domain.ai != (call is Call.NPU_PROBE):
            raise UbseStatusError(Status.NOT_READY)
        if call is Call.NPU_PROBE:
            raise UbseStatusError(Status.SHORT_REQUEST)
        if call is Call.LOCAL_NODE:
            return wire.local_node(master_lists.node_info(server, daemon.slot, server.reported_id))
        return wire.urma_devices(
            [
                records.UrmaDevice(name, 0 if usable else 1, server.urma[name].hw_res_id)
                for name, usable in self.fabric.urma_usable(server.name).items()
            ]
        )

    def _without_master(
        self, daemon: Daemon, call: Call, slot_id: int | None, failure: Status | None
    ) -> bytes:
        """Answer without a master: the lists are empty, and the other calls fail.

        If a request was sent to the master, `failure` is how it ended.
        """
        match call:
            case Call.NODE_LIST:
                return wire.node_list([], daemon.server.reported_id)
            case Call.LINK_LIST:
                return wire.link_list([])
            case Call.CLUSTER_INFO:
                return wire.cluster_info([])
            case Call.CABLE_LIST:
                return wire.cable_list([])
            case Call.NODE_STATE:
                return _node_state(daemon, None, slot_id)
            case Call.NUMA_STATS:
                raise UbseStatusError(Status.UNKNOWN_SLOT)
            case Call.SHM_LIST:
                raise UbseStatusError(failure or _GENERAL_ERROR)
        raise UbseStatusError(failure or Status.NOT_READY)

    def _from_master(
        self, daemon: Daemon, cluster: Cluster, call: Call, slot_id: int | None
    ) -> bytes:
        kept = functools.partial(_kept, daemon, cluster)
        server, listed = daemon.server, daemon.listed
        match call:
            case Call.NODE_LIST:
                tail = server.reported_id
                return kept((call, tail), lambda: wire.node_list(master_lists.nodes(cluster), tail))
            case Call.LINK_LIST:
                return kept(call, lambda: wire.link_list(master_lists.links(cluster)))
            case Call.CLUSTER_INFO:
                return kept(
                    (call, listed), lambda: wire.cluster_info(master_lists.rows(cluster, listed))
                )
            case Call.CABLE_LIST:
                return kept(call, lambda: wire.cable_list(master_lists.cables(cluster)))
            case Call.NODE_STATE:
                return _node_state(daemon, cluster, slot_id)
            case Call.NUMA_STATS:
                return wire.numa_stats(self._numa_stats(cluster, slot_id))
            case Call.NUMA_BORROWS:
                return wire.numa_borrows(memory.numa_borrows(self.fabric, server))
            case Call.FD_BORROWS:
                return wire.fd_borrows(memory.fd_borrows(self.fabric, server))
        return wire.shm_list(memory.regions(self.fabric, server))

    def _numa_stats(self, cluster: Cluster, slot_id: int | None) -> list[records.NumaStat]:
        if slot_id is None or slot_id not in cluster.members:
            raise UbseStatusError(Status.UNKNOWN_SLOT)
        if not cluster.members[slot_id].online:
            raise UbseStatusError(Status.NODE_FAULT)
        asked = cluster.members[slot_id].daemon
        sizes = asked.numa if asked.election.domain.clos else asked.server.numa
        return memory.numa_stats(self.fabric, asked.server, slot_id, sizes)


def _kept(daemon: Daemon, cluster: Cluster, key: Hashable, pack: Callable[[], bytes]) -> bytes:
    if (reply := cluster.replies.get(key)) is None:
        daemon.election.collect_reports()
        reply = cluster.replies[key] = pack()
    return reply


def _node_state(daemon: Daemon, cluster: Cluster | None, slot_id: int | None) -> bytes:
    slot = daemon.slot if slot_id is None else slot_id
    return wire.node_state(master_lists.node_state(cluster, daemon.listed, slot))
