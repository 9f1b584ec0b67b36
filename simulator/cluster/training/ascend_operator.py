"""Runs the model of the Ascend Operator on the in-memory API server."""

import asyncio
import ipaddress

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Change, Storage
from simulator.cluster.training import ascend, jobs, quota

_ACTOR = "ascend-operator"
# It is quicker than the kubelets, so it sees each state that a pod passes through.
_PERIOD = 0.2
_INPUTS = ("ascendjobs", "pods", "podgroups", "services", quota.PLURAL)
_SERVICE_NETWORK = ipaddress.ip_network("198.18.0.0/15")


class AscendOperator:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._restarts = ascend.Restarts()
        self._timer: asyncio.TimerHandle | None = None
        storage.observers.append(self._changed)

    def close(self) -> None:
        self._storage.observers.remove(self._changed)
        if self._timer:
            self._timer.cancel()

    def _changed(self, change: Change) -> None:
        if change.plural not in _INPUTS or not self._storage.objects("ascendjobs"):
            return
        if change.plural == "pods" and change.old and not change.new:
            self._restarts.note_deletion(change.old)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_PERIOD, self._sync)

    def _sync(self) -> None:
        self._timer, objects = None, self._storage.objects
        for key, job in list(objects("ascendjobs").items()):
            meta = job["metadata"]
            named = (p for p in objects("pods").values() if jobs.job_name_of(p) == meta["name"])
            writes = ascend.reconcile(
                job,
                objects("podgroups").get(key + ascend.group_suffix(job)),
                objects("services").get(key + ascend.service_suffix(job)),
                [pod for pod in named if jobs.ASCEND_NAME_LABEL in pod["metadata"]["labels"]],
                self._restarts.by_uid[meta["uid"]],
            )
            for write in writes:
                self._apply(*write)

    def _apply(self, verb: str, plural: str, obj: Json) -> None:
        storage = self._storage
        if verb == "status":
            storage.update(plural, obj, _ACTOR, status=True)
        elif verb == "delete":
            storage.delete(plural, jobs.key_of(obj), _ACTOR)
        elif plural == "services":
            address = {"clusterIP": str(_SERVICE_NETWORK[storage.version % 2**17])}
            storage.create(plural, obj | {"spec": obj["spec"] | address}, _ACTOR)
        elif jobs.key_of(obj) not in storage.objects(plural) and (
            plural != "pods" or quota.admits(storage, obj)
        ):
            storage.create(plural, obj, _ACTOR)
