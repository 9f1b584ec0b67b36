"""Checks `job-size`: a replacement has a legal size, and all of its numbers match that size."""

from collections.abc import Iterator

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.nodes import NPU
from simulator.cluster.training import capacity, jobs
from simulator.invariants.job_sizes import allowed_sizes
from simulator.scenario.job_spec import JobSpec


def mistakes_of(job: Json, spec: JobSpec) -> Iterator[str]:
    if jobs.size_of(job) not in allowed_sizes(spec):
        yield "which its policy does not allow"
    for name, found, wanted in _numbers(job, spec):
        if found != wanted:
            yield f"with {name} {found} instead of {wanted}"
    if not capacity.has_valid_blocks(job):
        yield "with blocks that Ascend's plugin refuses"


def _numbers(job: Json, spec: JobSpec) -> Iterator[tuple[str, int, int]]:
    """Yield the name of each number that depends on the size, its value, and the right one."""
    (replicas, npus), tasks = jobs.size_of(job), jobs.tasks_of(job)
    yield "minAvailable", jobs.min_available(job), replicas + spec.pods - spec.replicas
    yield "masters", sum(task["replicas"] for task in tasks[:-1]), int(bool(spec.actual_master))
    if jobs.is_ascend_job(job):
        yield "minResources", int(jobs.gang_settings(job)["minResources"][NPU]), replicas * npus
    for task in tasks:
        if not jobs.is_ascend_job(job):
            yield f"minAvailable of {task['name']}", task["minAvailable"], task["replicas"]
        if spec.world_size:
            (variable,) = task["template"]["spec"]["containers"][0]["env"]
            each = npus if spec.world_size == "npus" else 1
            yield f"WORLD_SIZE of {task['name']}", int(variable["value"]), replicas * each
    for key in ("totalPartitions", "minPartitions") if spec.partition_size else ():
        yield key, jobs.partitions_of(job)[key], replicas // (spec.partition_size or 1)
    block = min(spec.sp_block or 0, replicas * npus)
    yield jobs.SP_BLOCK, jobs.block_of(job, jobs.SP_BLOCK), block
    racks = (rack for rack in (64, 32, 16, 8) if rack <= (spec.ra_block or 0) and block % rack == 0)
    yield jobs.RA_BLOCK, jobs.block_of(job, jobs.RA_BLOCK), next(racks, spec.ra_block and 8) or 0
