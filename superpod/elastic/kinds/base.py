"""What elastic training needs to know about a kind of job."""

from abc import ABC, abstractmethod
from typing import Any, Literal

from superpod.api.resources import Resource
from superpod.api.volcano import Job

Json = dict[str, Any]
Edit = tuple[Literal["metadata", "status"], Json]
"""A part of a stored job, and the fields to replace in it."""

STOPPED_ANNOTATION = "matrix.openfuyao.cn/elastic-stopped"
"""This marks a stopped job of a kind whose status cannot say so."""


class JobKind(ABC):
    resource: Resource[Job]
    """This decodes each job as a Volcano Job. One that we have stopped shows as aborted."""
    name_label: str
    """The label that names the job on its pods."""
    stops_by_podgroup = False
    """Whether its controller only leaves a stopped job alone while the PodGroup is held back."""

    @abstractmethod
    def key(self, namespace: str, name: str) -> str:
        """Return the `metadata.key` of such a job, which no job of another kind has."""

    @abstractmethod
    def read(self, manifest: Json) -> Job:
        """Decode a manifest as `resource` would. Raises `msgspec.ValidationError`."""

    @abstractmethod
    def tasks(self, manifest: Json) -> dict[str, Json]:
        """Return the parts of the manifest that have `replicas` and a `template`, by task name."""

    @abstractmethod
    def gang_settings(self, manifest: Json) -> Json:
        """Return the part of the manifest that has `minAvailable` for the whole job."""

    @abstractmethod
    def stop(self, stored: Json) -> Edit:
        """Return the edit that stops the job."""

    @abstractmethod
    def resume(self, stored: Json) -> Edit:
        """Return the edit that undoes `stop`, without using up one of the job's retries."""
