"""Volcano's Job."""

import msgspec

from superpod.api.elastic import STOP_REASON
from superpod.api.resources import JOBS
from superpod.api.volcano import Job
from superpod.elastic.kinds.base import Edit, JobKind, Json


class VolcanoJobKind(JobKind):
    resource = JOBS
    name_label = "volcano.sh/job-name"

    def key(self, namespace: str, name: str) -> str:
        return f"{namespace}/{name}"

    def read(self, manifest: Json) -> Job:
        return msgspec.convert(manifest, Job)

    def tasks(self, manifest: Json) -> dict[str, Json]:
        return {task.get("name", ""): task for task in manifest["spec"]["tasks"]}

    def gang_settings(self, manifest: Json) -> Json:
        spec: Json = manifest["spec"]
        return spec

    def stop(self, stored: Json) -> Edit:
        """Suspend the Job as AbortJob does, so that Volcano ends its pods and makes no others.

        The higher version keeps their end from setting off the Job's own policies.
        """
        message = "Stopped to be recreated at another size."
        state = {"phase": "Aborting", "reason": STOP_REASON, "message": message}
        version = (stored.get("status") or {}).get("version", 0) + 1
        return "status", {"state": state, "version": version}

    def resume(self, stored: Json) -> Edit:
        phase = stored["status"]["state"].get("phase", "")
        stopped = phase in ("Aborting", "Aborted")
        return "status", {"state": {"phase": "Pending" if stopped else phase}}
