"""Finds the gang that a name stands for, and reads no more of the cluster than its case needs."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from superpod.api import waiting
from superpod.api.ascend import AscendJob
from superpod.api.clusterd import SHARDS
from superpod.api.elastic import HELD_QUEUE, STOP_REASON
from superpod.api.npu_node import DEVICE_INFO_PREFIX, NODE_INFO_PREFIX, NODE_INFOS
from superpod.api.resources import ASCEND_JOBS, Resource, T
from superpod.doctor import why
from superpod.doctor.cluster import Cluster, Read
from superpod.doctor.installation import read_installation
from superpod.doctor.reading import (
    JOB_EVENTS,
    KINDS,
    NPU_HEALTH,
    SELECTORS,
    read,
    read_fields,
    what_is,
)
from superpod.doctor.waiting.case import Case
from superpod.kube.api import Api
from superpod.runtime.errors import UsageError
from superpod.scheduling.gang import Gang

_KINDS: dict[str, Resource[Any]] = {
    "job": waiting.JOBS,
    "podgroup": waiting.PODGROUPS,
    "pod": waiting.PODS,
    "ascendjob": ASCEND_JOBS,
}
_SHORT = {"vcjob": "job", "vj": "job", "pg": "podgroup", "po": "pod", "acjob": "ascendjob"}
_ALWAYS = ("hypernodes", "superpods", "runtime_classes", "limit_ranges")
_IF_IT_WAITS = ("nodes", "pods", "podgroups", "queues", "claims", "group_events", *JOB_EVENTS)
_IF_IT_RUNS = ("superpods", "reports", *NPU_HEALTH)
_PREFIXES = {
    "nodes": "",
    "reports": "",
    "node_infos": NODE_INFO_PREFIX,
    "device_infos": DEVICE_INFO_PREFIX,
}
# Beyond this many nodes, a list of all costs less than four requests for each.
_FEW_NODES = 48
_PARALLEL = 8


def parse_name(text: str) -> tuple[list[str], str | None, str]:
    """Split NAME, KIND/NAME or doctor's KIND/NAMESPACE/NAME into kinds, namespace and name."""
    *before, name = text.split("/")
    kind = before[0].lower().partition(".")[0].removesuffix("s") if before else ""
    kind = _SHORT.get(kind, kind)
    if len(before) > 2 or (before and kind not in _KINDS):
        raise UsageError(f"{text!r} is not NAME, job/NAME, podgroup/NAME, pod/NAME or acjob/NAME")
    return [kind] if before else list(_KINDS), before[1] if before[1:] else None, name


class Inquiry:
    """Answers one question of `superpod why`. Raises `UnreadableError` if it can tell nothing."""

    def __init__(
        self, api: Api, namespace: str, empty: Cluster, scheduler_config: str | None
    ) -> None:
        self._api, self._namespace = api, namespace
        self._cluster = replace(empty, namespace=namespace)
        self._scheduler_config = scheduler_config
        self._reads: dict[str, Any] = {}

    async def answer(self, kinds: list[str], name: str) -> why.Answer:
        found = await self._find(kinds, name)
        if pod := found if isinstance(found, waiting.Pod) else None:
            if not pod.group:
                return await self._about_lone_pod(pod)
            name = pod.group.partition("/")[2]
            # Its Job knows more than its PodGroup, which may be gone.
            for job in (await self._jobs_that_own([pod])).found.values():
                if any(owner.uid == job.metadata.uid for owner in pod.metadata.owner_references):
                    found, name = job, job.metadata.name
        if isinstance(found, waiting.Job):
            jobs = Read(what_is(waiting.JOBS), {found.metadata.key: found})
            # Old releases of Volcano gave the PodGroup the Job's own name.
            groups = await self._get(waiting.PODGROUPS, [f"{name}-{found.metadata.uid}", name])
        else:
            name += f"-{found.metadata.uid}" * isinstance(found, AscendJob)
            groups = await self._get(waiting.PODGROUPS, [name])
            jobs = await self._jobs_that_own(groups.items.values())
        groups.require()
        if isinstance(found, AscendJob) and (found.finished or not groups.found):
            return why.about_ascend_job(found)
        for key, group in groups.found.items():
            if group.queue.startswith(HELD_QUEUE):
                return why.about_resize(f"PodGroup/{key}")
        for job in jobs.found.values():
            if job.finished and job.status.state.reason == STOP_REASON:
                return why.about_resize(f"Job/{job.metadata.key}")
            if job.finished:
                return why.about_ended(f"Job/{job.metadata.key}", job.status.state.phase)
        self._reads = {"podgroups": groups, "jobs": jobs}
        if answer := await self._about_gang(name, found.metadata.uid):
            return answer
        if pod and not groups.found:
            return await self._about_lone_pod(pod)
        return why.about_ended(f"PodGroup/{self._namespace}/{name}", "Completed")

    async def _jobs_that_own(
        self, objects: Iterable[waiting.Pod | waiting.PodGroup]
    ) -> Read[waiting.Job]:
        owners = (owner for one in objects for owner in one.metadata.owner_references)
        names = [o.name for o in owners if o.api_version == waiting.JOBS.api_version]
        return await self._get(waiting.JOBS, names)

    async def _about_gang(self, name: str, uid: str) -> why.Answer | None:
        phases = [group.status.phase for group in self._reads["podgroups"].found.values()]
        runs = bool(phases) and set(phases) <= {"Running", "Completed"}
        installation, _, _ = await asyncio.gather(
            read_installation(self._api, self._scheduler_config),
            self._read(*_ALWAYS),
            self._read_own_pods() if runs else self._read(*_IF_IT_WAITS),
        )
        self._reads["pods"].require()
        if (gang := self._gang(name, uid)) is None:
            return None
        case = Case(self._seen(), gang)
        if runs and not (case.waits or case.unbound) and await self._read_own_superpods(gang.nodes):
            cluster = replace(self._seen(), only=gang.subject)
            answer = why.about_gang(cluster, installation, gang)
            if not (answer.causes or cluster.has_faults):
                return answer
        # Advice takes account of the whole cluster.
        await self._read(*(_IF_IT_WAITS if runs else ()), *(_IF_IT_RUNS if gang.nodes else ()))
        cluster = replace(self._seen(), only=gang.subject)
        return why.about_gang(cluster, installation, self._gang(name, uid) or gang)

    def _seen(self) -> Cluster:
        return replace(self._cluster, now=self._api.now(), **self._reads)

    def _gang(self, name: str, uid: str) -> Gang | None:
        cluster = self._seen()
        gangs = [*cluster.gangs, *cluster.orphans]
        of_job = (gang for gang in gangs if gang.job and gang.job.metadata.uid == uid)
        named = (g for g in gangs if (g.kind, g.metadata.name) == (waiting.PODGROUPS.kind, name))
        return next(of_job, None) or next(named, None)

    async def _find(self, kinds: list[str], name: str) -> Any:
        reads = await asyncio.gather(*(self._get(_KINDS[kind], [name]) for kind in kinds))
        for found in (found for one in reads for found in one.found.values()):
            return found
        # Few roles allow reading AscendJobs where their CRD is absent.
        usual = {
            _KINDS[kind].kind: one
            for kind, one in zip(kinds, reads, strict=True)
            if kind != "ascendjob" or len(kinds) == 1
        }
        for one in usual.values():
            one.require()
        what = " or ".join("Volcano Job" if kind == "Job" else kind for kind in usual)
        raise UsageError(f"the namespace {self._namespace} has no {what} named {name}")

    async def _about_lone_pod(self, pod: waiting.Pod) -> why.Answer:
        kind = replace(waiting.EVENTS, namespace=self._namespace)
        events = await read(self._api, kind, fieldSelector=f"involvedObject.uid={pod.metadata.uid}")
        said = [e for e in events.found.values() if e.reason == "FailedScheduling"]
        said.sort(key=lambda event: event.last_timestamp or "")
        return why.about_lone_pod(pod, said[-1].message if said else "")

    async def _read(self, *fields: str) -> None:
        found = await read_fields(self._api, *fields, namespace=self._namespace)
        self._reads.update(found)

    async def _read_own_pods(self) -> None:
        """A Job's pods have a label. Others have only an annotation, which selects nothing."""
        jobs = self._reads["jobs"].found.values()
        selector = ",".join(f"volcano.sh/job-name={job.metadata.name}" for job in jobs)
        kind = replace(waiting.PODS, namespace=self._namespace)
        self._reads["pods"] = await read(
            self._api, kind, **SELECTORS["pods"], labelSelector=selector
        )

    async def _read_own_superpods(self, nodes: Collection[str]) -> bool:
        """Read only the SuperPods that the gang runs in, and tell whether that could be done."""
        superpods = self._reads["superpods"]
        own = {n: s for n, s in superpods.found.items() if not set(s.node_names).isdisjoint(nodes)}
        members = {node for superpod in own.values() for node in superpod.node_names}
        if not 0 < len(members) <= _FEW_NODES or not members.issuperset(nodes):
            return False
        self._reads["superpods"] = replace(superpods, found=own)
        for field, prefix in _PREFIXES.items():
            names = [prefix + node for node in sorted(nodes if prefix else members)]
            self._reads[field] = await self._get(KINDS[field], names, namespaced=False)
        infos, shards = self._reads["node_infos"], await read(self._api, NODE_INFOS, **SHARDS)
        if shards.found:
            self._reads["node_infos"] = replace(infos, found=infos.found | shards.found)
            await self._read("clusterd_pods")
        return not (self._reads["nodes"].failure or self._reads["reports"].failure)

    async def _get(
        self, kind: Resource[T], names: list[str], *, namespaced: bool = True
    ) -> Read[T]:
        """Read some objects by name. Those that do not exist are left out."""
        kind = replace(kind, namespace=self._namespace) if namespaced else kind
        found, problems = dict[str, T](), dict[str, str]()
        for start in range(0, len(names), _PARALLEL):
            selectors = (f"metadata.name={name}" for name in names[start : start + _PARALLEL])
            for one in await asyncio.gather(
                *(read(self._api, kind, fieldSelector=s) for s in selectors)
            ):
                if one.failure or one.absent:
                    return one
                found |= one.found
                problems |= one.problems
        return Read(what_is(kind), found, problems)
