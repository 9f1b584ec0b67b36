"""Models Volcano with Ascend's plugin, and the kubelets, for a plan.

It finds room as the model of `run` does, and has the same delays. But it looks at a Job only when
something has changed or is due, and creates a pod only once that has a node. It can also evict a
whole Job and choose among nodes at random, which a fair comparison of policies needs.
"""

import asyncio
from collections import Counter
from random import Random

import msgspec

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Change
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.training import capacity, jobs
from simulator.cluster.training.devices import chip_names
from simulator.plan.pods import BoundPod, Pods, is_active, job_of
from simulator.scenario.planning import TrainingSpec
from superpod.output.wording import natural
from superpod.runtime.environment import monotonic
from superpod.runtime.timers import Timers

_PERIOD = 1.0
_STOPPING_TIME = 5.0
_EVICTION_DELAY = 10.0
_ACTOR = "volcano"


class Scheduler:
    def __init__(
        self, cluster: InMemoryCluster, pods: Pods, spec: TrainingSpec, grace: float, seed: int
    ) -> None:
        self._cluster = cluster
        self._storage = cluster.storage
        self._pods = pods
        self._spec = spec
        self._grace = grace
        self._seed = seed
        self._nodes = sorted(cluster.fabric.servers, key=natural)
        self._changed_jobs: dict[str, None] = {}
        self._waiting = set[str]()
        self._without_room = set[bytes]()
        """These demands have been tried in vain, and no room has come free since."""
        self._starts = Counter[str]()
        self._deadlines: dict[str, dict[tuple[str, str], float]] = {}
        self._timers = Timers[str](self._tend)
        self._next_pass: asyncio.TimerHandle | None = None
        cluster.storage.observers.append(self._changed)

    def close(self) -> None:
        self._storage.observers.remove(self._changed)
        self._timers.cancel_all()
        if self._next_pass:
            self._next_pass.cancel()

    def hardware_changed(self) -> None:
        self._changed_jobs |= dict.fromkeys(self._pods.jobs())
        self._without_room.clear()
        self._pass_soon()

    def evict(self, node: str) -> None:
        for name in self._pods.jobs():
            self._evict(name, [pod for pod in self._pods.of(name) if pod.server.name == node])

    def _evict(self, name: str, pods: list[BoundPod]) -> None:
        for pod in self._pods.of(name) if pods and self._spec.rescheduling == "job" else pods:
            if not pod.deleted:
                self._storage.delete("pods", pod.key, _ACTOR)

    def _changed(self, change: Change) -> None:
        if name := job_of(change):
            self._changed_jobs[name] = None
        elif change.plural not in ("nodes", "superpods", "hypernodes"):
            return
        if not name or change.new is None:
            self._without_room.clear()
        self._pass_soon()

    def _pass_soon(self) -> None:
        if self._next_pass is None:
            self._next_pass = asyncio.get_running_loop().call_later(_PERIOD, self._pass)

    def _pass(self) -> None:
        """Place each waiting Job that fits, oldest first. One that does not holds up no other."""
        names, self._changed_jobs, self._next_pass = self._changed_jobs, {}, None
        for name in names:
            self._tend(name)
        for job in list(self._storage.objects("jobs").values()) if self._waiting else ():
            if job["metadata"]["name"] in self._waiting:
                self._place(job)

    def _tend(self, name: str) -> None:
        """End the Job's pods whose time has come, and bring its phase up to date."""
        job = self._storage.objects("jobs").get(jobs.job_key(name))
        before, deadlines = self._deadlines.pop(name, {}), {}
        active = job if job and is_active(job) else None

        def is_due(pod: BoundPod, what: str, delay: float) -> bool:
            deadline = before.get((pod.key, what), monotonic() + delay)
            if deadline > monotonic():
                deadlines[pod.key, what] = deadline
            return deadline <= monotonic()

        evicted = []
        for pod in self._pods.of(name):
            if not pod.deleted:
                hit = active and pod.is_hit(jobs.size_of(active)[0])
                if not active or (hit and is_due(pod, "hit", _EVICTION_DELAY)):
                    evicted.append(pod)
            elif (pod.server.powered and is_due(pod, "stopping", _STOPPING_TIME)) or (
                active and is_due(pod, "stuck", self._grace_of(active))
            ):
                self._storage.delete("pods", pod.key, _ACTOR, grace=0)
        self._evict(name, evicted)
        if deadlines:
            self._deadlines[name] = deadlines
        self._timers.set(name, min(deadlines.values()) - monotonic() if deadlines else None)
        self._waiting.discard(name)
        pods = self._pods.of(name)
        if active:
            live = sum(not pod.deleted for pod in pods)
            whole = live == jobs.size_of(active)[0]
            self._set_phase(active, "Running" if whole else "Pending")
            if not whole and live == len(pods):
                self._waiting.add(name)
        elif job and jobs.phase_of(job) == "Aborting" and not pods:
            self._set_phase(job, "Aborted")

    def _grace_of(self, job: Json) -> float:
        return 0.0 if job["metadata"]["labels"]["fault-scheduling"] == "force" else self._grace

    def _set_phase(self, job: Json, phase: str) -> None:
        status = job.get("status", {})
        if phase != (state := status.get("state", {})).get("phase"):
            conditions = [*status.get("conditions", ()), {"status": phase}]
            status = status | {"state": state | {"phase": phase}, "conditions": conditions}
            self._storage.update("jobs", job | {"status": status}, _ACTOR, status=True)

    def _place(self, job: Json) -> None:
        """Give the Job all the pods that it lacks or none, in the smallest group that has room."""
        cluster, name, size = self._cluster, job["metadata"]["name"], jobs.size_of(job)
        keys = [pod.key for pod in self._pods.of(name)]
        if (demand := msgspec.json.encode([job["spec"], keys])) in self._without_room:
            return
        staying = [self._storage.get("pods", key) for key in keys]
        usable = capacity.on_open_nodes(cluster, capacity.schedulable_chips)
        usable = capacity.within_affinity(job, usable)
        rooms = capacity.free_placements(cluster, job, size, usable, beside=staying)
        tries = (
            capacity.assign(cluster, job, size[0], self._in_order(name, room), staying)
            for room in sorted(rooms, key=len)
            if len(room) >= size[0] - len(staying)
        )
        if not (placements := next(filter(None, tries), None)):
            self._without_room.add(demand)
            return
        self._starts[name] += 1
        tasks = jobs.tasks_of(job)
        for pod in (
            jobs.pod_object(job, n, task) for task in tasks for n in range(task["replicas"])
        ):
            if jobs.job_key(pod["metadata"]["name"]) not in keys:
                node, chips = placements[jobs.partition_of(pod)].pop(0)
                meta = pod["metadata"] | {"annotations": {jobs.CHIPS: chip_names(chips)}}
                spec, status = pod["spec"] | {"nodeName": node}, {"phase": "Running"}
                bound = {"metadata": meta, "spec": spec, "status": status}
                self._storage.create("pods", bound, _ACTOR)
        self._tend(name)

    def _in_order(self, job: str, room: list[capacity.Placement]) -> list[capacity.Placement]:
        """Put the fullest nodes first, as Volcano's `binpack` does.

        All nodes are shuffled, and not just those with room. So a node that one policy has closed
        changes no other choice, and the policies meet the same luck.
        """
        slots, nodes = Counter(node for node, _ in room), self._nodes.copy()
        if self._spec.node_order == "random":
            Random(f"{self._seed} {job} {self._starts[job]}").shuffle(nodes)
        ranks = {node: (slots[node], rank) for rank, node in enumerate(nodes) if node in slots}
        return sorted(room, key=lambda placement: ranks[placement[0]])
