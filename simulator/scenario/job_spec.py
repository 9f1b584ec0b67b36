"""Defines an entry of a scenario's `jobs`, and builds its manifest."""

from dataclasses import dataclass
from typing import Annotated, Literal

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.nodes import NPU
from simulator.cluster.training.ascend import CONTAINER, FRAMEWORKS
from simulator.cluster.training.jobs import NAMESPACE, QUEUE, RA_BLOCK, SP_BLOCK
from simulator.scenario.records import Record, documented
from simulator.scenario.values import Choice, Label, Name, Switch, integer
from superpod.api.resources import ASCEND_JOBS, JOBS
from superpod.api.volcano import MODE_ANNOTATION, TIER_ANNOTATION

Master = Literal["with-npus", "without-npus"]


@dataclass(frozen=True, kw_only=True)
class JobSpec(Record):
    """Describes an elastic Volcano Job or AscendJob, which is submitted at the start."""

    name: Name
    replicas: Annotated[int, integer(1, 1024)] = documented("Give the number of pods with NPUs.")
    npus: Annotated[int, integer(1, 64)] = documented("Each pod has this many.", 8)
    min_replicas: Annotated[int, integer(1, 1024)] = 1
    policy: Choice[Literal["halve", "fit"]] = "halve"
    fault_scheduling: Choice[Literal["grace", "force"]] = "grace"
    one_super_pod: Switch = documented("The Job has a hard constraint to tier 1.", True)
    tier: Label | None = documented(
        "The Job has a hard constraint to this tier instead. Give its number or its name.", None
    )
    partition_size: Annotated[int, integer(1, 1024)] | None = documented(
        "The Job has partitions of this many pods.", None
    )
    partition_tier: Label = documented("Each partition has a hard constraint to this tier.", "1")
    kind: Choice[Literal["Job", "AscendJob"]] = "Job"
    framework: Choice[Literal["pytorch", "mindspore", "tensorflow"]] | None = documented(
        "An AscendJob is for this framework; by default pytorch.", None
    )
    master: Choice[Master] | None = documented(
        "The Job has a master beside its workers. An AscendJob always has one.", None
    )
    sp_block: Annotated[int, integer(1, 65536)] | None = documented(
        "The Job is scheduled in blocks of this many NPUs, each in one SuperPod.", None
    )
    ra_block: Annotated[int, integer(8, 64)] | None = documented(
        "The Job asks for this many NPUs in each rack.", None
    )
    world_size: Choice[Literal["pods", "npus"]] | None = documented(
        "Its containers have a literal WORLD_SIZE, which counts these.", None
    )
    sub_healthy_strategy: (
        Choice[Literal["ignore", "graceExit", "forceExit", "hotSwitch"]] | None
    ) = documented("The Job has this label.", None)

    @property
    def actual_master(self) -> Master | None:
        """The master that the Job has. MindSpore's scheduler usually has no NPUs."""
        if self.master or self.kind == "Job":
            return self.master
        return "without-npus" if self.framework == "mindspore" else "with-npus"

    @property
    def pods(self) -> int:
        return self.replicas + (self.actual_master == "without-npus")

    @property
    def hard_tier(self) -> str | None:
        return self.tier or ("1" if self.one_super_pod else None)

    def manifest(self) -> Json:
        labels = {"elastic-scheduling": "on", "fault-scheduling": self.fault_scheduling}
        if self.sub_healthy_strategy:
            labels["subHealthyStrategy"] = self.sub_healthy_strategy
        blocks = {SP_BLOCK: self.sp_block, RA_BLOCK: self.ra_block}
        annotations = {
            "minReplicas": str(self.min_replicas),
            "matrix.openfuyao.cn/elastic-policy": self.policy,
        } | {key: str(npus) for key, npus in blocks.items() if npus}
        if self.kind == "Job":
            kind, spec = JOBS.api_version, self._volcano_spec()
        else:
            labels["framework"] = framework = self.framework or "pytorch"
            kind, spec = ASCEND_JOBS.api_version, self._ascend_spec(FRAMEWORKS[framework].leader)
            if self.hard_tier:
                annotations |= {MODE_ANNOTATION: "hard", TIER_ANNOTATION: self.hard_tier}
        named = {"name": self.name, "namespace": NAMESPACE}
        meta = named | {"labels": labels, "annotations": annotations}
        return {"apiVersion": kind, "kind": self.kind, "metadata": meta, "spec": spec}

    def _volcano_spec(self) -> Json:
        tasks = [
            {"name": name, "minAvailable": task["replicas"], **task}
            for name, task in self._tasks("master", "worker", "worker").items()
        ]
        for task in tasks:
            task["template"]["spec"]["restartPolicy"] = "Never"
        if self.partition_size:
            total = self.replicas // self.partition_size
            counts = {"totalPartitions": total, "minPartitions": total}
            size = {"partitionSize": self.partition_size}
            tasks[-1]["partitionPolicy"] = counts | size | _hard_constraint(self.partition_tier)
        spec = {"schedulerName": "volcano", "minAvailable": self.pods, "tasks": tasks}
        return spec | (_hard_constraint(self.hard_tier) if self.hard_tier else {})

    def _ascend_spec(self, leader: str) -> Json:
        npus = {NPU: str(self.replicas * self.npus)}
        policy = {"minAvailable": self.pods, "minResources": npus, "queue": QUEUE}
        return {
            "schedulerName": "volcano",
            "runPolicy": {"schedulingPolicy": policy},
            "replicaSpecs": self._tasks(leader, "Worker", CONTAINER),
        }

    def _tasks(self, master: str, worker: str, container: str) -> dict[str, Json]:
        def task(replicas: int, resource: str, amount: object) -> Json:
            resources = {part: {resource: amount} for part in ("requests", "limits")}
            own: Json = {"name": container, "image": "worker", "resources": resources}
            if self.world_size:
                size = self.replicas * (self.npus if self.world_size == "npus" else 1)
                own["env"] = [{"name": "WORLD_SIZE", "value": str(size)}]
            return {"replicas": replicas, "template": {"spec": {"containers": [own]}}}

        trains = self.actual_master == "with-npus"
        workers = {worker: task(self.replicas - trains, NPU, self.npus)}
        if self.actual_master is None:
            return workers
        return {master: task(1, NPU, self.npus) if trains else task(1, "cpu", "100m")} | workers


def _hard_constraint(tier: str) -> Json:
    limit = {"highestTierAllowed": int(tier)} if tier.isdecimal() else {"highestTierName": tier}
    return {"networkTopology": {"mode": "hard", **limit}}
