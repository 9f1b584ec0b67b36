"""Keeps a replacement's pods from starting with the completed rank table of the old size.

The Ascend Operator resets the table when a pod ends, but not while the PodGroup is held, nor if it
learns of that only after the Job has gone.
"""

from dataclasses import replace

from superpod.api.resources import CONFIGMAPS
from superpod.elastic.kinds import ASCEND_JOB
from superpod.elastic.kinds.base import JobKind, Json
from superpod.elastic.resize.dependents import Write
from superpod.kube.api import Api
from superpod.kube.transport import ApiError

_PREFIX, _KEY = "rings-config-", "hccl.json"
# With either of these, a Volcano Job asks the operator to keep its rank table.
_LABEL, _VOLUME = "ring-controller.atlas", "ranktable"


async def reset_rank_table(api: Api, write: Write, kind: JobKind, job: Json) -> None:
    """Set the table back to `initializing`, if the operator keeps it. Raises `ApiError`."""
    meta = job["metadata"]
    pods = (task["template"]["spec"] for task in kind.tasks(job).values())
    volumes = {volume.get("name") for pod in pods for volume in pod.get("volumes") or ()}
    if not (kind is ASCEND_JOB or _LABEL in meta["labels"] or _VOLUME in volumes):
        return
    configmaps, name = replace(CONFIGMAPS, namespace=meta["namespace"]), _PREFIX + meta["name"]
    found = await api.get(configmaps, name)
    if found and '"completed"' in found.data.get(_KEY, ""):
        patch = {"data": {_KEY: '{"status":"initializing"}'}}
        try:
            await write("PATCH", configmaps.path(name), patch, None)
        except ApiError as error:
            # The operator cannot have written a ConfigMap that refuses changes.
            if not error.denied:
                raise
