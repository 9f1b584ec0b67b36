"""Models what runs Jobs: Volcano with or without Ascend's scheduler plugin, and the kubelets.

It reads the health of nodes and NPUs from the hardware, so that it does not depend on the elastic
controller's reading of it. Like every real scheduler, it obeys taints and cordons, and knows
nothing of UB links.
"""

import asyncio

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.server import is_client
from simulator.cluster.apiserver.storage import Change
from simulator.cluster.in_memory import InMemoryCluster
from simulator.cluster.objects import is_closed
from simulator.cluster.training import ascend, capacity, clusterd, devices, jobs, quota, reports
from simulator.cluster.training.ascend_operator import AscendOperator
from simulator.cluster.training.garbage_collector import GarbageCollector
from superpod.runtime.environment import monotonic

_PERIOD = 1.0
_STOPPING_TIME = 5.0
# Kubernetes itself evicts the pods of a dead node after this long.
_TOLERATION = 300.0
_STOPPED = ("Deleting", "Aborting", "Aborted")
_WORKLOADS = (*jobs.PLURALS, "pods", "podgroups", quota.PLURAL)
_INPUTS = (*_WORKLOADS, "nodes", "configmaps", "superpods", "hypernodes", "matrixmetrics")


class Volcano:
    def __init__(
        self, cluster: InMemoryCluster, grace: float, eviction_delay: float = 10.0
    ) -> None:
        """A pod on a fault is evicted after the delay, and forced out `grace` seconds later."""
        self.grace = grace
        self.eviction_delay = eviction_delay
        self.has_plugin = True
        """Without the plugin, Volcano goes by `allocatable`, and evicts no pod."""
        self.collector = GarbageCollector(cluster.storage)
        self._operator = AscendOperator(cluster.storage)
        self._told_to_stop: set[str] = set()
        """The elastic controller has deleted the pods with these uids, which end with status 0."""
        self._cluster = cluster
        self._storage = cluster.storage
        self._since: dict[tuple[str, str], float] = {}
        self._waiting: set[tuple[str, str]] = set()
        self._timer: asyncio.TimerHandle | None = None
        cluster.storage.observers.append(self._changed)

    def close(self) -> None:
        self.collector.close()
        self._operator.close()
        self._storage.observers.remove(self._changed)
        if self._timer:
            self._timer.cancel()

    def _changed(self, change: Change | None = None) -> None:
        if change and change.plural == "pods" and change.new and is_client(change.actor, "elastic"):
            self._told_to_stop.add(change.new["metadata"]["uid"])
        if self._timer is None and (change is None or change.plural in _INPUTS):
            self._timer = asyncio.get_running_loop().call_later(_PERIOD, self._sync)

    def _sync(self) -> None:
        self._timer, self._waiting = None, set()
        owners = {job["metadata"]["uid"]: job for job in jobs.all_jobs(self._storage).values()}
        for key, pod in list(self._storage.objects("pods").items()):
            if (uid := jobs.owner_of(pod)) is not None:
                self._sync_pod(key, pod, owners.get(uid))
        for job in owners.values():
            (self._sync_ascend_job if jobs.is_ascend_job(job) else self._sync_job)(job)
        self._note_busy_npus()
        self._since = {key: self._since[key] for key in self._waiting}
        if self._waiting:
            self._changed()

    def _note_busy_npus(self) -> None:
        """MindCluster reports a pre-separated part in another way once it is idle."""
        fabric, pods = self._cluster.fabric, self._storage.objects("pods").values()
        for server in fabric.servers.values():
            if "PreSeparate" not in server.reports.values():
                server.busy_npus = None
            elif server.powered and server.registered:
                held = (jobs.chips_of(pod) for pod in pods if jobs.node_of(pod) == server.name)
                if (busy := set[int]().union(*held)) != server.busy_npus:
                    server.busy_npus = busy
                    devices.publish(self._storage, server)
                    clusterd.publish(self._storage, fabric)

    def _lasted(self, pod: Json, what: str, seconds: float) -> bool:
        self._waiting.add(key := (pod["metadata"]["uid"], what))
        return monotonic() >= self._since.setdefault(key, monotonic()) + seconds

    def _sync_pod(self, key: str, pod: Json, job: Json | None) -> None:
        server, delete = self._cluster.fabric.servers.get(jobs.node_of(pod)), self._storage.delete
        if jobs.node_of(pod) and not (server and server.registered):
            delete("pods", key, "pod-collector", grace=0)
        elif jobs.is_deleted(pod):
            if server and server.powered and self._lasted(pod, "stopping", _STOPPING_TIME):
                self._end_pod(key, pod)
            elif (
                self.has_plugin
                and not (job and jobs.phase_of(job) in _STOPPED)
                and self._lasted(pod, "stuck", self.grace)
            ):
                delete("pods", key, "volcano", grace=0)
        elif job and jobs.phase_of(job) in ("Aborting", "Aborted"):
            if pod["status"]["phase"] not in ("Succeeded", "Failed") and "tasks" in job["spec"]:
                delete("pods", key, "volcano")
        elif job and server and not self.has_plugin:
            if not server.powered and self._lasted(pod, "unreachable", _TOLERATION):
                delete("pods", key, "taint-manager")
        elif job and server and pod["status"]["phase"] == "Running":
            usable = reports.where_pods_stay(job, capacity.schedulable_chips)
            healthy = usable(server, jobs.size_of(job)[0])
            well = server.powered and jobs.chips_of(pod) <= healthy
            if not well and self._lasted(pod, "hit", self.eviction_delay):
                delete("pods", key, "volcano")

    def _end_pod(self, key: str, pod: Json) -> None:
        """A program that saves its checkpoint and exits shows the Ascend Operator a success."""
        meta = pod["metadata"]
        watched = jobs.ASCEND_NAME_LABEL in meta.get("labels", {})
        if watched and meta["uid"] in self._told_to_stop and pod["status"]["phase"] == "Running":
            ended = pod | {"status": {"phase": "Succeeded"}}
            self._storage.update("pods", ended, "kubelet", status=True)
        else:
            self._told_to_stop.discard(meta["uid"])
            self._storage.delete("pods", key, "kubelet", grace=0)

    def _sync_ascend_job(self, job: Json) -> None:
        """Admit and place its PodGroup. One whose queue does not exist is left as it is."""
        group = self._storage.objects("podgroups").get(jobs.key_of(job) + ascend.group_suffix(job))
        if group and group["spec"]["queue"] in (jobs.QUEUE, *self._storage.objects("queues")):
            self._schedule(job)
            phase = "Running" if self._has_its_nodes(job) else "Inqueue"
            self._storage.update("podgroups", group | {"status": {"phase": phase}}, "volcano")

    def _has_its_nodes(self, job: Json) -> bool:
        pods = jobs.pods_of(self._storage, job)
        live = [pod for pod in pods if jobs.node_of(pod) and not jobs.is_deleted(pod)]
        return len(live) >= jobs.min_available(job)

    def _sync_job(self, job: Json) -> None:
        storage = self._storage
        if jobs.phase_of(job) == "Aborting":
            job = self._run_plugins(job, wanted=False)
            if not jobs.pods_of(storage, job):
                self.set_phase(job, "Aborted")
        if jobs.phase_of(job) not in ("Pending", "Running"):
            return
        job = self._run_plugins(job, wanted=True)
        for task in jobs.tasks_of(job):
            for pod in (jobs.pod_object(job, index, task) for index in range(task["replicas"])):
                if jobs.key_of(pod) not in storage.objects("pods") and quota.admits(storage, pod):
                    storage.create("pods", pod, "volcano")
        self._schedule(job)
        phase = "Running" if self._has_its_nodes(job) else "Pending"
        if phase != job.get("status", {}).get("state", {}).get("phase"):
            self.set_phase(job, phase)

    def set_phase(self, job: Json, phase: str) -> None:
        status = job.get("status", {})
        conditions = [*status.get("conditions", ()), {"status": phase}]
        self._set_status(
            job, state=status.get("state", {}) | {"phase": phase}, conditions=conditions
        )

    def _set_status(self, job: Json, **fields: object) -> Json:
        status = job.get("status", {}) | fields
        return self._storage.update("jobs", job | {"status": status}, "volcano", status=True)

    def _run_plugins(self, job: Json, *, wanted: bool) -> Json:
        """Create or delete the plugins' objects, once for each start or stop of the Job.

        An object that already exists is used with the owner that it has.
        """
        if bool(job.get("status", {}).get("controlledResources")) == wanted:
            return job
        for plural, suffix in jobs.PLUGIN_OBJECTS:
            meta = jobs.owned_by(job, suffix)
            exists = (key := f"{meta['namespace']}/{meta['name']}") in self._storage.objects(plural)
            if wanted and not exists:
                self._storage.create(plural, {"metadata": meta}, "volcano")
            elif exists and not wanted:
                self._storage.delete(plural, key, "volcano")
        made = {"plugin-svc": "svc", "plugin-ssh": "ssh"}
        return self._set_status(job, controlledResources=made if wanted else {})

    def _schedule(self, job: Json) -> None:
        """Bind all of a Job's waiting pods or none, in the smallest group that has room."""
        pods = [pod for pod in jobs.pods_of(self._storage, job) if not jobs.is_deleted(pod)]
        waiting = [pod for pod in pods if not jobs.node_of(pod)]
        if not waiting or len(pods) < jobs.gang_settings(job).get("minAvailable", 0):
            return
        bound = jobs.bound_pods(self._storage, job)
        training = [pod for pod in waiting if jobs.npus_of(pod)]
        if (places := self._place(job, training, bound) if training else []) is None:
            return
        # A pod without NPUs joins the last of the others, which keeps it within the constraint.
        nodes = self._storage.objects("nodes")
        used = [*map(jobs.node_of, bound), *(node for node, _ in places)]
        beside = [name for name in used if name in nodes and not is_closed(nodes[name])]
        others = [pod for pod in waiting if not jobs.npus_of(pod)]
        if others and not beside:
            return
        places += [(beside[-1], []) for _ in others]
        for pod, place in zip(training + others, places, strict=True):
            self._bind(job, pod, *place)

    def _place(
        self, job: Json, waiting: list[Json], bound: list[Json]
    ) -> list[capacity.Placement] | None:
        if not self.has_plugin:
            job = jobs.with_block(job, 0)
        elif not capacity.has_valid_blocks(job):
            return None
        known = reports.where_pods_go(job, capacity.schedulable_chips)
        seen = known if self.has_plugin else capacity.allocatable_chips
        usable = capacity.within_affinity(job, capacity.on_open_nodes(self._cluster, seen))
        size = jobs.size_of(job)
        # A pod without NPUs holds the Job within its constraint as any other does.
        pods = (pod for pod in jobs.pods_of(self._storage, job) if not jobs.is_deleted(pod))
        beside = bound or [pod for pod in pods if jobs.node_of(pod)]
        groups = capacity.free_placements(self._cluster, job, size, usable, beside=beside)
        in_parts = capacity.parts_of(job, size[0]) != (size[0], {})
        count = size[0] if in_parts else len(bound) + len(waiting)
        tries = (
            capacity.assign(self._cluster, job, count, g, bound) for g in sorted(groups, key=len)
        )
        placements = next(filter(None, tries), None)
        return (
            [placements[capacity.part_of(job, p)].pop(0) for p in waiting] if placements else None
        )

    def _bind(self, job: Json, pod: Json, node: str, chips: list[int]) -> None:
        annotations = dict(pod["metadata"].get("annotations", {}))
        if chips:
            annotations[jobs.CHIPS] = devices.chip_names(chips)
        if chips and self.has_plugin and (block := jobs.block_of(job, jobs.SP_BLOCK)):
            annotations["super-pod-rank"] = str(jobs.rank_of(job, pod) * len(chips) // block)
        meta = pod["metadata"] | {"annotations": annotations}
        placed = pod | {"metadata": meta, "spec": pod["spec"] | {"nodeName": node}}
        running = self._storage.update("pods", placed, "volcano") | {"status": {"phase": "Running"}}
        self._storage.update("pods", running, "kubelet", status=True)
