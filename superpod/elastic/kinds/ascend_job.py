"""MindCluster's AscendJob.

It cannot be suspended. Its operator replaces each pod that ends, and reports the job as succeeded
if the pods exit with 0 when they are told to stop. But it does neither while the job's PodGroup is
pending. So an annotation says that we have stopped the job, and its PodGroup is held back.
"""

import contextlib

import msgspec
from msgspec.structs import astuple, replace

from superpod.api.ascend import AscendJob
from superpod.api.elastic import STOP_REASON
from superpod.api.meta import WorkloadMeta
from superpod.api.resources import ASCEND_JOBS
from superpod.api.volcano import Job, JobCondition, JobSpec, JobStatus, Phase, TaskStatus
from superpod.elastic.kinds.base import STOPPED_ANNOTATION, Edit, JobKind, Json
from superpod.scheduling.constraint import Constraint
from superpod.scheduling.gang import Gang
from superpod.scheduling.topology_annotations import annotated


def _key(namespace: str, name: str) -> str:
    return f"{namespace}/{name}/{ASCEND_JOBS.kind}"


class _Meta(WorkloadMeta, frozen=True):
    @property
    def key(self) -> str:
        return _key(self.namespace, self.name)


def as_job(job: AscendJob) -> Job:
    meta, queue = _Meta(*astuple(job.metadata)), job.spec.run_policy.scheduling_policy.queue
    spec = JobSpec(job.min_available, job.tasks, queue=queue)
    # The operator gives the job's annotations to the PodGroup, and our admission reads them there.
    with contextlib.suppress(ValueError):
        spec = replace(spec, network_topology=annotated(Gang("PodGroup", meta, Constraint(), 0)))
    return Job(meta, spec, _status(job))


def _status(job: AscendJob) -> JobStatus:
    holding = {c.type for c in job.status.conditions or () if c.status == "True"}
    phases = {"Succeeded": "Completed", "Failed": "Failed", "Running": "Running"}
    state = Phase(next((phases[name] for name in phases if name in holding), "Pending"))
    if STOPPED_ANNOTATION in job.metadata.annotations:
        # The end of its pods can use up the last retry, which is no failure of the job's own.
        state = Phase("Completed" if "Succeeded" in holding else "Aborted", STOP_REASON)
    counts = (job.status.replica_statuses or {}).items()
    tasks = {name.lower(): TaskStatus({"Succeeded": pods.succeeded}) for name, pods in counts}
    return JobStatus(
        state,
        succeeded=sum(task.succeeded for task in tasks.values()),
        conditions=(JobCondition("Running"),) if holding & {"Running", "Restarting"} else (),
        task_status_count=tasks,
    )


class AscendJobKind(JobKind):
    resource = ASCEND_JOBS.trimmed(as_job)
    name_label = "training.kubeflow.org/job-name"
    stops_by_podgroup = True

    def key(self, namespace: str, name: str) -> str:
        return _key(namespace, name)

    def read(self, manifest: Json) -> Job:
        return as_job(msgspec.convert(manifest, AscendJob))

    def tasks(self, manifest: Json) -> dict[str, Json]:
        return {name.lower(): spec for name, spec in manifest["spec"]["replicaSpecs"].items()}

    def gang_settings(self, manifest: Json) -> Json:
        return (manifest["spec"].get("runPolicy") or {}).get("schedulingPolicy") or {}

    def stop(self, stored: Json) -> Edit:
        annotations = stored["metadata"].get("annotations") or {}
        return "metadata", {"annotations": annotations | {STOPPED_ANNOTATION: "true"}}

    def resume(self, stored: Json) -> Edit:
        annotations = stored["metadata"]["annotations"].items()
        return "metadata", {
            "annotations": {k: v for k, v in annotations if k != STOPPED_ANNOTATION}
        }
