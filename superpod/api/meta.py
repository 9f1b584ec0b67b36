"""What all Kubernetes objects share."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Protocol

import msgspec

Time = Annotated[datetime, msgspec.Meta(tz=True)]


def to_time(seconds: float) -> datetime:
    """A Unix time at the whole-second precision that Kubernetes stores."""
    return datetime.fromtimestamp(int(seconds), UTC)


def version_number(resource_version: str) -> int:
    """Return the version as a number. Anything else gives 0, which is later than nothing."""
    return int(resource_version) if resource_version.isdecimal() else 0


class Model(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """A value with camelCase JSON keys. Fields that it does not name are skipped on reading."""


class ObjectMeta(Model, frozen=True):
    """Holds every field that a client may set, so that an update loses nothing of others'."""

    name: str
    uid: str = ""
    resource_version: str = ""
    generate_name: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[dict[str, Any], ...] = ()
    finalizers: tuple[str, ...] = ()
    deletion_timestamp: str | None = None

    @property
    def key(self) -> str:
        return self.name


class Owner(Model, frozen=True, gc=False):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class NamespacedMeta(Model, frozen=True):
    """Holds the metadata of an object in a namespace, which we read and never update."""

    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    owner_references: tuple[Owner, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class WorkloadMeta(NamespacedMeta, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    creation_timestamp: str = ""
    deletion_timestamp: str | None = None


class Identity(Protocol):
    @property
    def key(self) -> str:
        """The namespace and name, which are unique among the objects of one kind."""

    @property
    def name(self) -> str: ...
    @property
    def uid(self) -> str: ...
    @property
    def resource_version(self) -> str: ...


class Object(Protocol):
    @property
    def metadata(self) -> Identity: ...


def changed_name(old: Object | None, new: Object | None) -> str:
    """Name the object of a change, which lacks one of the two if it has come or gone."""
    return obj.metadata.name if (obj := new or old) else ""


ConditionStatus = Literal["True", "False", "Unknown"]


class Condition(Model, frozen=True):
    type: str
    status: ConditionStatus
    reason: str
    message: str
    last_transition_time: Time
