"""This module watches the pods of pinned guests, and ends those that outlive their guest.

A launcher that crashes tells no sidecar, and the kubelet frees cores only when the whole pod ends.
Such a pod is given a deadline that has passed. Unlike deletion, that keeps its logs and status.
"""

import asyncio
import dataclasses
import logging
from random import Random
from typing import Any

from superpod.api.meta import Model, WorkloadMeta
from superpod.api.pod import NOT_ENDED
from superpod.api.resources import Resource
from superpod.cpupin.names import GUEST, LABEL
from superpod.kube.api import Api
from superpod.kube.informer import Informer
from superpod.kube.transport import ApiError
from superpod.runtime.logs import FailureLog
from superpod.runtime.timers import Timers

log = logging.getLogger(__name__)

# After a clean end the other containers follow by themselves, and the pod should succeed.
CLEAN_END_GRACE = 30.0
_RETRY = 5.0
# Such a pod only binds volumes. KubeVirt deletes it, and would fail the guest if it failed.
_TEMPORARY = "kubevirt.io/ephemeral-provisioning"


class _Terminated(Model, frozen=True):
    exit_code: int = 0


class _State(Model, frozen=True):
    terminated: _Terminated | None = None


class _ContainerStatus(Model, frozen=True):
    name: str = ""
    state: _State = _State()


class _Status(Model, frozen=True):
    container_statuses: tuple[_ContainerStatus, ...] = ()


class _Spec(Model, frozen=True):
    restart_policy: str = ""
    active_deadline_seconds: int | None = None


class _Launcher(Model, frozen=True):
    metadata: WorkloadMeta
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def grace(self) -> float | None:
        """Return how long the pod may still run.

        The result is None if its guest is alive, or if it is not ours to end.
        """
        if self.spec.restart_policy == "Never" and self.spec.active_deadline_seconds != 1:
            for container in self.status.container_statuses:
                if container.name == "compute" and (end := container.state.terminated):
                    if end.exit_code:
                        return 0.0
                    return None if _TEMPORARY in self.metadata.annotations else CLEAN_END_GRACE
        return None


_LAUNCHERS = Resource(_Launcher, "", "v1", "Pod", "pods")
_SELECTOR = {"labelSelector": f"kubevirt.io=virt-launcher,{LABEL}=true", "fieldSelector": NOT_ENDED}


class LauncherCleanup:
    """Ends launcher pods whose guest has exited.

    Every replica may run one, since their writes are the same.
    """

    def __init__(self, api: Api, random: Random) -> None:
        self._api = api
        self._pods = Informer(api, _LAUNCHERS, random, selector=_SELECTOR, on_change=self._note)
        self._due = asyncio.Queue[str]()
        self._timers = Timers(self._due.put_nowait)
        self._failure_log = FailureLog(log)

    def guests(self) -> set[str]:
        """Return the pinned guests that have a launcher pod, as NAMESPACE/NAME."""
        return {
            f"{pod.metadata.namespace}/{owner.name}"
            for pod in self._pods.items.values()
            for owner in pod.metadata.owner_references
            if owner.kind == GUEST
        }

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._pods.run())
            while True:
                pod = self._pods.items.get(await self._due.get())
                if pod and pod.grace() is not None:
                    await self._end(pod.metadata)

    def _note(self, old: _Launcher | None, new: _Launcher | None) -> None:
        grace = new.grace() if new else None
        if (pod := new or old) and grace != (old.grace() if old else None):
            self._timers.set(pod.metadata.key, grace)
            self._failure_log.forget(f"ending the pod {pod.metadata.key}")

    async def _end(self, pod: WorkloadMeta) -> None:
        pods = dataclasses.replace(_LAUNCHERS, namespace=pod.namespace)
        patch: dict[str, Any] = {"metadata": {"uid": pod.uid}, "spec": {"activeDeadlineSeconds": 1}}
        try:
            await self._api.patch(pods, pod.name, patch)
        except ApiError as error:
            self._timers.set(pod.key, _RETRY)
            if not error.outdated:
                self._failure_log.report(f"ending the pod {pod.key}", error)
        else:
            log.info("ended the pod %s, which held cores after its launcher had exited", pod.key)
