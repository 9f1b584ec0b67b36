"""MatrixMetric: what one node's agent has read from UBS Engine."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from superpod.api.meta import Model, ObjectMeta, Time
from superpod.api.names import LABEL_VALUE_PATTERN

Count = Annotated[int, msgspec.Meta(ge=0)]
Mode = Literal["mesh", "clos", "ai"]
PEERLESS_MODES = ("clos", "ai")

# The values of `FailedRead.call`.
LOCAL_NODE = "local_node"
NODE_LIST = "node_list"
LINK_LIST = "link_list"
NUMA_STATS = "numa_stats"
URMA_DEVICES = "urma_devices"
CLUSTER_INFO = "cluster_info"
CABLE_LIST = "cable_list"
STATE_CALLS = (CLUSTER_INFO, CABLE_LIST)
# A state call that fails for one of these reasons is not on offer, and the lists stand in for it.
REFUSALS = ("PermissionDenied", "NotReady", "BrokenReply")


class Peer(Model, frozen=True, order=True, gc=False):
    slot_id: Count
    host_name: str


class OwnLink(Model, frozen=True, order=True, gc=False):
    """One cable, seen from the reporting node."""

    peer_slot_id: Count
    socket_id: Count
    port_id: Count
    peer_socket_id: Count
    peer_port_id: Count


class Topology(Model, frozen=True, gc=False):
    read_at: Time
    slot_id: Count
    host_name: str
    super_pod_id: Annotated[str, msgspec.Meta(pattern=LABEL_VALUE_PATTERN)] | None = None
    # The whole UB domain, this node included, so that all its nodes report one and the same set.
    peers: frozenset[Peer] | None = None
    peers_read_at: Time | None = None
    links: tuple[OwnLink, ...] | None = None
    links_read_at: Time | None = None
    # None from an agent that does not ask, whose peers may therefore be long dead.
    offline_slots: tuple[Count, ...] | None = None
    cut_off_slots: tuple[Count, ...] = ()
    down_links: tuple[OwnLink, ...] = ()

    @property
    def identity(self) -> Peer:
        """This node as its peers list it."""
        return Peer(self.slot_id, self.host_name)


class NumaNode(Model, frozen=True, order=True, gc=False):
    numa_id: Count
    socket_id: Count
    total_bytes: Count
    free_bytes: Count | None = None


class NumaMemory(Model, frozen=True, gc=False):
    read_at: Time
    numa_nodes: tuple[NumaNode, ...]

    @property
    def total(self) -> int:
        return sum(numa.total_bytes for numa in self.numa_nodes)

    @property
    def used(self) -> int | None:
        """The bytes in use, or None where UBS Engine does not keep its figures current."""
        used = 0
        for numa in self.numa_nodes:
            if numa.free_bytes is None:
                return None
            used += max(0, numa.total_bytes - numa.free_bytes)
        return used


class DeviceHealth(Model, frozen=True, order=True, gc=False):
    name: str
    healthy: bool


class UrmaHealth(Model, frozen=True, gc=False):
    read_at: Time
    devices: tuple[DeviceHealth, ...]


def all_faulty(devices: tuple[DeviceHealth, ...] | None) -> bool:
    """Tell whether there are devices, and none of them works."""
    return bool(devices) and not any(device.healthy for device in devices or ())


class FailedRead(Model, frozen=True, order=True):
    call: str
    reason: str
    message: str


class Report(Model, frozen=True, gc=False):
    topology: Topology | None = msgspec.field(default=None, name="node_network_topology_info")
    memory: NumaMemory | None = msgspec.field(default=None, name="node_numa_memory_info")
    urma: UrmaHealth | None = msgspec.field(default=None, name="node_urma_device_info")
    failed_reads: tuple[FailedRead, ...] = ()
    mode: Mode | None = None
    mode_read_at: Time | None = None

    @property
    def read_at(self) -> datetime | None:
        """When the daemon last answered, by the node's clock."""
        return self.topology.read_at if self.topology else self.mode_read_at

    @property
    def topology_facts(self) -> object:
        """What it says of the fabric, without the times of reading. It serves for comparing."""
        topology = self.topology
        return self.mode, topology and (
            (topology.super_pod_id, topology.identity, topology.peers, topology.offline_slots),
            (topology.cut_off_slots, topology.links, topology.down_links),
        )

    @property
    def health_facts(self) -> object:
        """The same for its URMA devices and its failed calls."""
        failures = [(failure.call, failure.reason) for failure in self.failed_reads]
        return self.urma and self.urma.devices, failures

    def failed(self, call: str) -> bool:
        return bool(self.failed_reads) and any(f.call == call for f in self.failed_reads)


class _Nothing(Model, frozen=True, gc=False):
    pass


class _OwnedFields(Model, frozen=True, gc=False):
    spec: _Nothing | None = msgspec.field(default=None, name="f:spec")


class ManagedFields(Model, frozen=True, gc=False):
    time: Time | None = None
    fields_v1: _OwnedFields = _OwnedFields()


class ReportMeta(ObjectMeta, frozen=True):
    managed_fields: tuple[ManagedFields, ...] = ()
    """Only a part of each entry is read, so an update has to leave them out."""


class MatrixMetric(Model, frozen=True):
    metadata: ReportMeta
    spec: Report = Report()

    @property
    def written_at(self) -> float | None:
        """When the report last changed, by the API server's clock.

        The node's own time has to do only if somebody has stripped the managed fields.
        """
        times = [e.time for e in self.metadata.managed_fields if e.time and e.fields_v1.spec]
        time = max(times, default=self.spec.read_at)
        return time.timestamp() if time else None
