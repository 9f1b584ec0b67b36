"""Stands in for MindCluster's Ascend Operator, which runs AscendJobs."""

from collections import defaultdict
from dataclasses import replace

import msgspec

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.training import ascend
from simulator.cluster.training.jobs import ASCEND_NAME_LABEL
from simulator.workloads.client import Client
from simulator.workloads.objects import SERVICES, Document
from superpod.api import resources
from superpod.kube.transport import ApiError, Transport

_PERIOD = 1.0
_JOBS, _PODS, _GROUPS = (
    kind.read_as(Document) for kind in (resources.ASCEND_JOBS, resources.PODS, resources.PODGROUPS)
)
_KINDS = {kind.plural: kind for kind in (_JOBS, _PODS, _GROUPS, SERVICES)}


async def run_ascend_operator(transport: Transport) -> None:
    """Run AscendJobs until cancelled. It waits for their CRD, and for that of PodGroups."""
    client = Client(transport, "ascend-operator-stand-in")
    await client.run(_Operator(client).step, _PERIOD)


class _Operator:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._restarts = ascend.Restarts()
        self._jobs = client.watch(_JOBS)
        self._groups = client.watch(_GROUPS)
        self._services = client.watch(SERVICES)
        self._pods = client.watch(_PODS, self._pod_changed)

    def _pod_changed(self, old: Document | None, new: Document | None) -> None:
        gone = old and not (new and new.metadata.uid == old.metadata.uid)
        if old and gone and ASCEND_NAME_LABEL in old.metadata.labels:
            self._restarts.note_deletion(_PODS.to_dict(old))

    async def step(self) -> None:
        named = defaultdict[str, list[Json]](list)
        for pod in self._pods.values() if self._jobs else ():
            if name := pod.metadata.labels.get(ASCEND_NAME_LABEL):
                named[f"{pod.metadata.namespace}/{name}"].append(_PODS.to_dict(pod))
        await self._client.for_each(
            self._jobs.values(), lambda job: self._sync(job, named[job.metadata.key])
        )

    async def _sync(self, stored: Document, pods: list[Json]) -> None:
        job, meta = _JOBS.to_dict(stored), stored.metadata
        found = self._services.get(meta.key + ascend.service_suffix(job))
        service, suffix = SERVICES.to_dict(found) if found else None, ascend.group_suffix(job)

        def writes(group: Document | None) -> list[ascend.Write]:
            whole, restarts = _GROUPS.to_dict(group) if group else None, self._restarts.by_uid
            return ascend.reconcile(job, whole, service, pods, restarts[meta.uid])

        try:
            # The real operator has no cache of PodGroups, so it never acts on an outdated one.
            if writes(self._groups.get(meta.key + suffix)):
                groups = replace(_GROUPS, namespace=meta.namespace)
                for write in writes(await self._client.api.get(groups, meta.name + suffix)):
                    await self._apply(write)
        except msgspec.ValidationError as error:
            self._client.say(_JOBS, meta, "FailedCreate", f"A template is malformed: {error}")
        except ApiError as error:
            if error.denied:
                self._client.say(_JOBS, meta, "FailedCreate", str(error))
            elif error.reason != "AlreadyExists":
                raise

    async def _apply(self, write: ascend.Write) -> None:
        kind, meta = _KINDS[write.plural], msgspec.convert(write.obj, Document).metadata
        if write.verb == "create":
            await self._client.create(kind, write.obj)
        elif write.verb == "delete":
            await self._client.delete(kind, meta)
        else:
            await self._client.put_status(kind, meta, write.obj["status"])
