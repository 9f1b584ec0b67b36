"""Evicts pods from faulty hardware, as MindCluster's plugin for Volcano does."""

from collections.abc import Mapping

from simulator.cluster.training.capacity import schedulable_chips
from simulator.hardware.fabric import Server
from simulator.workloads.client import Client
from simulator.workloads.objects import PODGROUPS, PODS, Pod
from superpod.api.mindcluster import DEFAULT_GRACE, read_grace
from superpod.runtime.environment import monotonic
from superpod.scheduling.npus import chips_of

EVICTION_DELAY = 10.0
_LABEL = "fault-scheduling"


class Rescheduler:
    """Acts on the pods whose PodGroup asks for it with a label, which a Job passes on to it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._groups = client.watch(PODGROUPS, optional=True)
        self._config = client.watch_scheduler_config()
        self._hit_at: dict[str, float] = {}
        self._were_well = set[str]()

    async def sync(self, pods: list[Pod], servers: Mapping[str, Server]) -> None:
        running = {pod.metadata.uid: pod for pod in pods if pod.status.phase == "Running"}
        faults = {
            uid: fault
            for uid, pod in running.items()
            if (fault := self._fault_of(pod, servers[pod.spec.node_name]))
        }
        self._were_well = (self._were_well & running.keys()) | (running.keys() - faults.keys())
        self._hit_at = {uid: self._hit_at.get(uid, monotonic()) for uid in faults}

        async def handle(uid: str) -> None:
            await self._handle(running[uid], faults[uid], servers[running[uid].spec.node_name])

        await self._client.for_each(faults, handle)

    def _fault_of(self, pod: Pod, server: Server) -> str | None:
        if all(npu.fault is None for npu in server.npus) and server.ready:
            return None
        if not (held := chips_of(pod)):
            return None
        if not server.ready:
            return f"{server.name} is not ready"
        group = self._groups.get(pod.group or "")
        usable = schedulable_chips(server, group.spec.min_member if group else 1)
        lost = [str(n) for n, npu in enumerate(server.npus) if npu.fault and n not in usable]
        named = ", ".join(chip for chip in lost if chip in held)
        return f"NPU {named} of {server.name} is faulty" if named else None

    async def _handle(self, pod: Pod, fault: str, server: Server) -> None:
        client, meta, group = self._client, pod.metadata, self._groups.get(pod.group or "")
        mode = (meta.labels | (group.metadata.labels if group else {})).get(_LABEL)
        lasted = monotonic() - self._hit_at[meta.uid]
        if mode not in ("grace", "force"):
            cure = f"MindCluster evicts it only with the label {_LABEL}=grace or force on its gang"
            client.say(PODS, meta, "HardwareFault", f"{fault}. The pod stays: {cure}.")
        elif meta.uid not in self._were_well and _lacks_only_network(pod, server):
            # Without MindCluster's plugin the scheduler would put it back here again and again.
            cause = "the scheduler has put it there during the fault, and could do so again"
            client.say(PODS, meta, "HardwareFault", f"{fault}. The pod stays: {cause}.")
        elif lasted >= EVICTION_DELAY:
            force = mode == "force" or lasted >= EVICTION_DELAY + self._grace()
            if force or not meta.deletion_timestamp:
                await client.delete(PODS, meta, grace=0 if force else None)
                client.say(PODS, meta, "Evict", f"{fault}, so MindCluster evicts the pod.")

    def _grace(self) -> int:
        config = self._config()
        return (read_grace(config.data) if config else None) or DEFAULT_GRACE


def _lacks_only_network(pod: Pod, server: Server) -> bool:
    """Tell whether the pod's faults are all of the kind that leaves a chip allocatable."""
    faults = {npu.fault for chip, npu in enumerate(server.npus) if str(chip) in chips_of(pod)}
    return server.ready and "chip" not in faults
