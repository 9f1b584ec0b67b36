"""Submits the Jobs, lets them work and finish, and books the time of every NPU.

It goes by the hardware and the stored objects, and not by what any controller says of them.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Change
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import fault_taint_of, is_closed
from simulator.cluster.training import jobs
from simulator.cluster.training.capacity import allocatable_chips, on_broken_fabric
from simulator.plan.draws import Arrival
from simulator.plan.pods import BoundPod, Pods, is_active, job_of, spans_superpods
from simulator.plan.progress import Holding, Progress, millis
from simulator.plan.uses import FULL_SPEED, Use
from simulator.scenario.planning import TrainingSpec
from superpod.runtime.environment import monotonic


class Ledger:
    def __init__(self, cluster: InMemoryCluster, pods: Pods, spec: TrainingSpec) -> None:
        self.jobs: dict[str, Progress] = {}
        self._fabric = cluster.fabric
        self._storage = cluster.storage
        self._pods = pods
        self._spec = spec
        self._changed_jobs: dict[str, None] = {}
        self._lacking: dict[str, tuple[int, bool]] = {}
        """For each Job that waits, this has the NPUs that it lacks, and if it could take them."""
        self._given_up: dict[str, int] = {}
        """For each Job that is smaller than it asked to be, this has the NPUs between the two."""
        self._now = 0
        self._unheld = Counter[Use]()
        """This counts the NPUs that no Job holds at present, by their use."""
        self._spent = Counter[Use]()
        self._finishes: dict[str, asyncio.TimerHandle] = {}
        self._review: asyncio.Handle | None = None
        cluster.storage.observers.append(self._changed)

    def submit(self, arrival: Arrival, manifest: Json) -> None:
        self.jobs[arrival.name] = Progress(arrival, self._spec)
        self._storage.create("jobs", manifest)

    def hardware_changed(self) -> None:
        self._changed_jobs |= dict.fromkeys(self._pods.jobs())
        self._review_soon()

    def close(self) -> Counter[Use]:
        """Stop counting, and return what the time of all NPUs has gone to."""
        self._storage.observers.remove(self._changed)
        self._update()
        for timer in self._finishes.values():
            timer.cancel()
        for progress in self.jobs.values():
            if progress.finished is None:
                progress.advance(self._now)
        return sum((progress.spent for progress in self.jobs.values()), self._spent)

    def _changed(self, change: Change) -> None:
        if name := job_of(change):
            self._changed_jobs[name] = None
        if name or change.plural == "nodes":
            self._review_soon()

    def _review_soon(self) -> None:
        """The clock stands still until this runs, so a burst of changes is looked at once."""
        if self._review is None:
            self._review = asyncio.get_running_loop().call_soon(self._update)

    def _update(self) -> None:
        if self._review:
            self._review.cancel()
        names, self._changed_jobs, self._review = self._changed_jobs, {}, None
        now = millis(monotonic())
        for use, npus in self._unheld.items():
            self._spent[use] += npus * (now - self._now) * FULL_SPEED
        self._now = now
        for name in names:
            if self.jobs[name].finished is None:
                self._update_job(name, self.jobs[name])
        self._unheld = self._count_unheld()

    def _update_job(self, name: str, progress: Progress) -> None:
        job, pods = self._storage.objects("jobs").get(jobs.job_key(name)), self._pods.of(name)
        replicas, npus = jobs.size_of(job) if job and is_active(job) else (0, 0)
        live = sum(not pod.deleted for pod in pods)
        progress.change(self._now, self._holding(pods, live, replicas))
        if timer := self._finishes.pop(name, None):
            timer.cancel()
        if (due := progress.finishes_at) is not None:
            loop = asyncio.get_running_loop()
            self._finishes[name] = loop.call_at(due / 1000, self._finish, name)
        self._given_up.pop(name, None)
        if 0 < replicas * npus < progress.npus:
            self._given_up[name] = progress.npus - replicas * npus
        self._lacking.pop(name, None)
        if live < replicas:
            self._lacking[name] = (replicas - live) * npus, live == len(pods)

    def _holding(self, pods: Collection[BoundPod], live: int, replicas: int) -> Holding:
        npus = sum(len(pod.chips & allocatable_chips(pod.server, replicas)) for pod in pods)
        hit = any(pod.is_hit(replicas) for pod in pods)
        if hit or not 0 < live == replicas:
            stopping = npus and not 0 < live < replicas
            return Holding(npus, "restarts" if stopping else "waiting", hit=hit)
        speeds: list[tuple[Use, int]] = [("useful", FULL_SPEED)]
        if spans_superpods(pods):
            speeds.append(("acrossSuperPods", self._spec.speed_across_super_pods))
        if on_broken_fabric(self._fabric, (pod.server for pod in pods)):
            speeds.append(("brokenFabric", self._spec.speed_on_broken_fabric))
        return Holding(npus, *min(speeds, key=lambda speed: speed[1]))

    def _finish(self, name: str) -> None:
        progress = self.jobs[name]
        progress.finished = millis(monotonic())
        progress.advance(progress.finished)
        del self._finishes[name]
        self._given_up.pop(name, None)
        self._storage.delete("jobs", jobs.job_key(name))
        for pod in self._pods.of(name):
            self._storage.delete("pods", pod.key, grace=0)

    def _count_unheld(self) -> Counter[Use]:
        counts, held, free = Counter[Use](), defaultdict[str, set[int]](set), 0
        for pod in self._pods:
            held[pod.server.name] |= pod.chips
        for name, node in self._storage.objects("nodes").items():
            server = self._fabric.servers[name]
            working = allocatable_chips(server, 1)
            counts["down"] += len(server.npus) - len(working)
            if not (unused := len(working - held[name])):
                continue
            if is_closed(node):
                counts["down" if is_closed(node, fault_taint_of(node)) else "quarantine"] += unused
            else:
                free += unused
        unmet = 0
        for npus, could_take in self._lacking.values():
            if could_take and npus <= free:
                counts["fragmentation"] += npus
                free -= npus
            else:
                unmet += npus
        counts["waiting"] = min(free, unmet)
        counts["shrunk"] = min(free - counts["waiting"], sum(self._given_up.values()))
        counts["idle"] = free - counts["waiting"] - counts["shrunk"]
        return counts
