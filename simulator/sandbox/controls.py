"""Carries out the steps that act on the control plane and on Jobs, on the real API server.

A step itself cannot wait, so each request is queued with `later`.
"""

from collections.abc import Callable, Iterable

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.gangs import gang_objects
from simulator.cluster.objects import parent_object
from simulator.cluster.training import jobs, quota
from simulator.cluster.training.jobs import NAMESPACE
from simulator.sandbox.controllers import Controllers
from simulator.sandbox.installation import definitions, install_crd
from simulator.sandbox.objects import Objects, key_of
from simulator.sandbox.server_faults import Later, ServerFaults
from simulator.scenario.errors import quoted, suggestion
from simulator.scenario.target import NoEffectError
from superpod.api.resources import DEFINITIONS


class ControlPlane:
    def __init__(
        self,
        objects: Objects,
        controllers: Controllers,
        faults: ServerFaults,
        later: Later,
        on_restore: Callable[[], None],
    ) -> None:
        self.replicas = controllers.topology
        self._objects = objects
        self._proxy = controllers.api
        self._faults = faults
        self._later = later
        self._on_restore = on_restore

    def create(self, plural: str, obj: Json) -> None:
        self._later(lambda: self._objects.create(plural, obj))

    def edit(self, plural: str, name: str, change: Callable[[Json], None]) -> None:
        async def edit() -> None:
            try:
                await self._objects.edit(plural, name, change)
            except LookupError:
                raise NoEffectError(f"{quoted(name)} has no list of members") from None

        self._later(edit)

    def delete(self, plural: str, name: str) -> None:
        self._later(lambda: self._objects.delete(plural, name))

    def add_parent(self, name: str, children: Iterable[str]) -> Callable[[], None]:
        made: list[tuple[str, Json]] = []

        async def create() -> None:
            existing = set(map(key_of, await self._objects.list("hypernodes")))
            if not (present := [child for child in children if child in existing]):
                raise NoEffectError("none of the children exists")
            await self._create(made, "hypernodes", parent_object(name, present))

        self._later(create)
        return lambda: self._delete_again(made)

    def submit_gang(self, name: str, size: int, tier: int) -> Callable[[], None]:
        group, pods = gang_objects(name, size, tier)
        made: list[tuple[str, Json]] = []

        async def create() -> None:
            await self._create(made, "podgroups", group)
            for pod in pods:
                await self._create(made, "pods", pod)

        self._later(create)
        return lambda: self._delete_again(made)

    def install_crd(self, plural: str) -> None:
        self._later(lambda: install_crd(self._objects, plural))

    def remove_crd(self, plural: str) -> None:
        self.delete(DEFINITIONS.plural, key_of(definitions()[plural]))

    def inject(self, fault: ApiFault) -> Callable[[], None]:
        self._proxy.inject(fault)
        return lambda: self._proxy.clear(fault)

    def restart_api(self) -> Callable[[], None]:
        return self._faults.restart_api()

    def snapshot_etcd(self) -> Callable[[], None]:
        restore = self._faults.snapshot_etcd()

        def end() -> None:
            restore()
            self._on_restore()

        return end

    def expire_watches(self, client: str, plural: str) -> None:
        self._proxy.expire_watches(client, plural)

    def silence_watches(self, client: str, plural: str) -> None:
        for watch in self._proxy.watches(client, plural):
            watch.silent = True

    async def _create(self, made: list[tuple[str, Json]], plural: str, obj: Json) -> None:
        await self._objects.create(plural, obj)
        made.append((plural, obj))

    def _delete_again(self, made: list[tuple[str, Json]]) -> None:
        """Delete only what the step has made, and not what had its name before."""

        async def delete() -> None:
            for plural, obj in reversed(made):
                await self._objects.discard(plural, key_of(obj))

        self._later(delete)


class Training:
    """Acts on any Volcano Job or AscendJob in the default namespace, whoever has made it."""

    def __init__(
        self, objects: Objects, controllers: Controllers, faults: ServerFaults, later: Later
    ) -> None:
        self.replicas = controllers.elastic
        self._objects = objects
        self._faults = faults
        self._later = later

    def delete(self, name: str) -> None:
        async def delete() -> None:
            await self._objects.delete(jobs.plural_of(await self._job(name)), jobs.job_key(name))

        self._later(delete)

    def finish(self, name: str) -> None:
        def succeed(pod: Json) -> None:
            pod["status"]["phase"] = "Succeeded"

        async def finish() -> None:
            if jobs.phase_of(job := await self._job(name)) != "Running":
                raise NoEffectError("the Job is not running at this moment")
            for pod in await self._objects.list("pods", NAMESPACE):
                if jobs.owner_of(pod) == job["metadata"]["uid"]:
                    await self._objects.edit("pods", key_of(pod), succeed, "status")

        self._later(finish)

    def evict(self, node: str) -> None:
        async def evict() -> None:
            pods = await self._objects.list(
                "pods", NAMESPACE, fieldSelector=f"spec.nodeName={node}"
            )
            for pod in filter(jobs.job_name_of, pods):
                await self._objects.discard("pods", key_of(pod))

        self._later(evict)

    def set_quota(self, npus: int | None) -> None:
        if npus is None:
            self._later(lambda: self._objects.discard(quota.PLURAL, quota.KEY))
        else:
            self._later(lambda: self._objects.put(quota.PLURAL, quota.quota_object(npus)))

    def slow_collector(self, delay: float) -> Callable[[], None]:
        return self._faults.slow_collector(delay)

    async def _job(self, name: str) -> Json:
        lists = [await self._objects.list(plural, NAMESPACE) for plural in reversed(jobs.PLURALS)]
        found = {job["metadata"]["name"]: job for listed in lists for job in listed}
        if name not in found:
            raise NoEffectError(f"there is no job {quoted(name)}; {suggestion(name, found)}")
        return found[name]
