"""Models a ResourceQuota on the NPUs of the Jobs' namespace, which the API server enforces."""

import math

from simulator.cluster.apiserver.collection import Json
from simulator.cluster.apiserver.storage import Storage
from simulator.cluster.nodes import NPU
from simulator.cluster.training import jobs

PLURAL, KEY = "resourcequotas", f"{jobs.NAMESPACE}/npus"
_RESOURCE = f"requests.{NPU}"


def quota_object(npus: int) -> Json:
    meta = {"name": KEY.partition("/")[2], "namespace": jobs.NAMESPACE}
    return {"metadata": meta, "spec": {"hard": {_RESOURCE: str(npus)}}}


def limit(storage: Storage) -> float:
    quota = storage.objects(PLURAL).get(KEY)
    return int(quota["spec"]["hard"][_RESOURCE]) if quota else math.inf


def used_by(pods: list[Json]) -> int:
    """Count the NPUs of the pods that have not ended, whether or not they have a node."""
    ended = ("Succeeded", "Failed")
    return sum(jobs.npus_of(pod) for pod in pods if pod["status"]["phase"] not in ended)


def admits(storage: Storage, pod: Json) -> bool:
    """Tell whether the pod may be created. A lower quota does not affect those that exist."""
    if (most := limit(storage)) == math.inf or not (npus := jobs.npus_of(pod)):
        return True
    return npus + used_by(list(storage.objects("pods").values())) <= most
