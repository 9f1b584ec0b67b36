"""Event, in the core group, which every kubectl shows under `describe`."""

from typing import Literal, NamedTuple

from superpod.api.meta import Model, ObjectMeta, Time

EventType = Literal["Normal", "Warning"]


class Notice(NamedTuple):
    """What an Event says."""

    type: EventType
    reason: str
    message: str
    topic: str = ""
    """Notices of one reason share a rate limit, unless they differ in this."""


class ObjectReference(Model, frozen=True):
    api_version: str
    kind: str
    name: str
    uid: str = ""
    namespace: str = ""


class EventSource(Model, frozen=True):
    component: str


class Event(Model, frozen=True):
    metadata: ObjectMeta
    involved_object: ObjectReference
    type: EventType
    reason: str
    message: str
    source: EventSource
    reporting_component: str
    reporting_instance: str
    first_timestamp: Time
    last_timestamp: Time
    count: int
