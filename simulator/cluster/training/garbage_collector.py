"""Models Kubernetes' garbage collector, which a scenario can slow down."""

import asyncio

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import FOREGROUND, Change, Storage
from simulator.cluster.training import jobs
from superpod.runtime.environment import monotonic

DEPENDENTS = ("pods", "podgroups", "configmaps", "secrets", "services", "persistentvolumeclaims")
_OWNERS = (*jobs.PLURALS, "elasticrecords")
_PERIOD = 1.0


class GarbageCollector:
    def __init__(self, storage: Storage) -> None:
        self.delay = 0.0
        """An object outlives its last owner by this many seconds, and by one more."""
        self._storage = storage
        self._since: dict[str, float] = {}
        self._timer: asyncio.TimerHandle | None = None
        storage.observers.append(self._changed)

    def close(self) -> None:
        self._storage.observers.remove(self._changed)
        if self._timer:
            self._timer.cancel()

    def _changed(self, change: Change | None = None) -> None:
        if self._timer is None and (change is None or change.plural in DEPENDENTS + _OWNERS):
            self._timer = asyncio.get_running_loop().call_later(_PERIOD, self._collect)

    def _collect(self) -> None:
        self._timer, storage = None, self._storage
        owners = [owner for plural in _OWNERS for owner in storage.objects(plural).values()]
        solid = {owner["metadata"]["uid"] for owner in owners if not _in_foreground(owner)}
        since, referred = {}, set()
        for plural in DEPENDENTS:
            for key, obj in list(storage.objects(plural).items()):
                referred |= (uids := jobs.owners_of(obj))
                if uids and uids.isdisjoint(solid) and not jobs.is_deleted(obj):
                    uid = obj["metadata"]["uid"]
                    since[uid] = self._since.get(uid, monotonic())
                    if monotonic() >= since[uid] + self.delay:
                        storage.delete(plural, key, "collector")
        for job in jobs.all_jobs(storage).values():
            if _in_foreground(job) and (meta := job["metadata"])["uid"] not in referred:
                rest = {"finalizers": [name for name in meta["finalizers"] if name != FOREGROUND]}
                storage.update(jobs.plural_of(job), job | {"metadata": meta | rest}, "collector")
        self._since = since
        if since:
            self._changed()


def _in_foreground(obj: Json) -> bool:
    return jobs.is_deleted(obj) and FOREGROUND in obj["metadata"].get("finalizers", ())
