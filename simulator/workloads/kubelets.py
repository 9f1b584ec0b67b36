"""Simulates the kubelet and the NPU device plugin of every server. No container really runs."""

import ipaddress
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.nodes import NPU
from simulator.cluster.training.devices import chip_names
from simulator.cluster.training.jobs import CHIPS
from simulator.hardware.fabric import Server
from simulator.workloads import pod_status
from simulator.workloads.client import Client
from simulator.workloads.objects import PODS, Pod, timestamp
from simulator.workloads.rescheduling import Rescheduler
from superpod.kube.transport import Transport
from superpod.runtime.environment import monotonic
from superpod.runtime.settings import parse_duration
from superpod.scheduling.npus import chips_of
from superpod.scheduling.requests import requests_of

RUN_TIME = "matrix.openfuyao.cn/simulated-run-time"
EXIT_CODE = "matrix.openfuyao.cn/simulated-exit-code"
_PERIOD = 0.5
_STOPPING_TIME = 1.0
# A real kubelet also waits this long before it restarts a container that keeps ending.
_SHORTEST_CYCLE = 10.0
# This range is reserved for tests of networks, so it leads to no real host.
_POD_NETWORK = ipaddress.ip_network("198.18.0.0/15")


async def run_kubelets(transport: Transport, servers: Callable[[], Mapping[str, Server]]) -> None:
    """Run the pods of these servers, which are given by the names of their Nodes, until cancelled.

    It also evicts pods from faulty hardware, as MindCluster does.
    """
    client = Client(transport, "simulated-kubelet")
    pods = client.watch(PODS)
    kubelets, rescheduler = _Kubelets(client), Rescheduler(client)

    async def step() -> None:
        present = dict(servers())
        for sync in (kubelets.sync, rescheduler.sync):
            await sync([pod for pod in pods.values() if pod.spec.node_name in present], present)

    await client.run(step, _PERIOD)


@dataclass
class _Run:
    """Holds what a kubelet knows about a pod's containers, beyond the pod's status."""

    since: float = field(default_factory=monotonic)
    lost_power: bool = False
    stop_at: float | None = None
    removed: bool = False


class _Kubelets:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._runs: dict[str, _Run] = {}
        self._addresses = itertools.count()

    async def sync(self, pods: list[Pod], servers: Mapping[str, Server]) -> None:
        self._runs = {p.metadata.uid: self._runs.get(p.metadata.uid) or _Run() for p in pods}
        by_node = defaultdict[str, list[Pod]](list)
        for pod in pods:
            server = servers[pod.spec.node_name]
            if not server.powered:
                self._runs[pod.metadata.uid].lost_power |= pod.status.phase == "Running"
            elif server.ready:
                by_node[pod.spec.node_name].append(pod)
        starting = []
        for name, own in by_node.items():
            if new := [pod for pod in own if _is_new(pod)]:
                starting += _allocate(servers[name], new, own)
        await self._client.for_each(starting, self._start)
        known = (pod for own in by_node.values() for pod in own if not _is_new(pod))
        await self._client.for_each(known, self._tend)

    async def _start(self, admission: "_Admission") -> None:
        client, pod, server = self._client, admission.pod, admission.server
        if admission.refusal:
            await self._report(pod, pod_status.rejected(admission.refusal, self._now()))
            client.say(PODS, pod.metadata, "UnexpectedAdmissionError", admission.refusal)
            return
        if admission.chips:
            named = {"annotations": {CHIPS: chip_names(admission.chips)}}
            pod = await client.patch(PODS, pod.metadata, {"metadata": named})
        address = _POD_NETWORK[1 + next(self._addresses) % (_POD_NETWORK.num_addresses - 2)]
        pod_ip = server.ip if pod.spec.host_network else str(address)
        await self._report(pod, pod_status.started(pod, self._now(), server.ip, pod_ip))
        self._runs[pod.metadata.uid] = _Run()

    async def _tend(self, pod: Pod) -> None:
        run = self._runs[pod.metadata.uid]
        if pod.metadata.deletion_timestamp:
            await self._stop(pod, run)
        elif pod.ended:
            return
        elif run.lost_power:
            await self._exit(pod, pod_status.POWER_LOSS)
        elif (exit_code := self._due_exit_code(pod, run)) is not None:
            await self._exit(pod, exit_code)
        elif pod.condition("Ready").status != "True":
            # Kubernetes takes this condition away while the Node is not ready.
            await self._report(pod, pod_status.ready(pod, self._now()))

    async def _stop(self, pod: Pod, run: _Run) -> None:
        if pod.status.phase == "Running" and not run.lost_power:
            run.stop_at = run.stop_at or monotonic() + _STOPPING_TIME
            if monotonic() < run.stop_at:
                return
        if not pod.ended:
            exit_code = pod_status.POWER_LOSS if run.lost_power else pod_status.SIGTERM
            await self._report(pod, pod_status.ended(pod, exit_code, self._now()))
        if not run.removed:
            await self._client.delete(PODS, pod.metadata, grace=0)
            run.removed = True

    async def _exit(self, pod: Pod, exit_code: int) -> None:
        change = pod_status.restarted if _restarts(pod, exit_code) else pod_status.ended
        await self._report(pod, change(pod, exit_code, self._now()))
        self._runs[pod.metadata.uid] = _Run()

    def _due_exit_code(self, pod: Pod, run: _Run) -> int | None:
        """Return the exit code of the pod's containers, once their annotated time is over."""
        meta, say = pod.metadata, self._client.say
        try:
            seconds, exit_code = _annotated_end(meta.annotations)
        except ValueError as error:
            say(PODS, meta, "InvalidAnnotation", f"{error}, so the pod runs until it is deleted")
            return None
        if seconds is None:
            return None
        if _restarts(pod, exit_code):
            seconds = max(seconds, _SHORTEST_CYCLE)
            message = (
                f"Its restartPolicy is {pod.spec.restart_policy}, so its containers start again "
                "after their run time. Set it to Never for a pod that finishes."
            )
            say(PODS, meta, "WillRestart", message, "Normal")
        return exit_code if monotonic() >= run.since + seconds else None

    async def _report(self, pod: Pod, status: Json) -> None:
        await self._client.patch(PODS, pod.metadata, {"status": status}, "status")

    def _now(self) -> str:
        return timestamp(self._client.now())


@dataclass(frozen=True)
class _Admission:
    pod: Pod
    server: Server
    chips: list[int]
    refusal: str = ""


def _is_new(pod: Pod) -> bool:
    return pod.status.phase == "Pending" and not pod.metadata.deletion_timestamp


def _allocate(server: Server, new: list[Pod], own: list[Pod]) -> list[_Admission]:
    """Give free chips to each new pod. A chip without its network is the last to be given."""
    held = {chip for pod in own if pod.status.phase == "Running" for chip in chips_of(pod)}
    free = [n for n, npu in enumerate(server.npus) if npu.fault != "chip" and str(n) not in held]
    free.sort(key=lambda chip: server.npus[chip].fault is not None)
    admissions = []
    for pod in sorted(new, key=lambda pod: pod.metadata.creation_timestamp):
        if (wanted := requests_of(pod.spec)[NPU] // 1000) > len(free):
            refusal = (
                f"Pod was rejected: it asks for {wanted} of {NPU}, "
                f"and {server.name} has {len(free)} that are healthy and free"
            )
            admissions.append(_Admission(pod, server, [], refusal))
        else:
            admissions.append(_Admission(pod, server, sorted(free[:wanted])))
            del free[:wanted]
    return admissions


def _restarts(pod: Pod, exit_code: int) -> bool:
    policy = pod.spec.restart_policy
    return policy == "Always" or (policy == "OnFailure" and exit_code != 0)


def _annotated_end(annotations: Mapping[str, str]) -> tuple[float | None, int]:
    """Return the run time, if there is one, and the exit code. Raises `ValueError`."""
    code = annotations.get(EXIT_CODE, "0").strip()
    if not (code.isascii() and code.isdecimal() and len(code) <= 3 and int(code) <= 255):
        raise ValueError(f"{EXIT_CODE}: {code[:80]!r} is not a number from 0 to 255")
    if RUN_TIME not in annotations:
        if EXIT_CODE in annotations:
            raise ValueError(f"{EXIT_CODE} needs {RUN_TIME} beside it")
        return None, 0
    try:
        return parse_duration(annotations[RUN_TIME][:80]), int(code)
    except ValueError as error:
        raise ValueError(f"{RUN_TIME}: {error}") from None
