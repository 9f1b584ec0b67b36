"""Reports each decision once: in the log, as an Event and in a counter."""

import logging

from prometheus_client import Counter

from superpod.api.event import Notice, ObjectReference
from superpod.elastic.kinds import KINDS, split_key
from superpod.kube.events import Recorder
from superpod.runtime.environment import monotonic

log = logging.getLogger(__name__)

# Kubernetes keeps an Event for an hour.
_REPEAT_AFTER = 1800.0
# This is the usual state of a shrunk Job, for which an idle cluster must get no writes.
_NOT_REPEATED = "ScaleOutNoRoom"


def job_reference(key: str, uid: str) -> ObjectReference:
    kind, namespace, name = split_key(key)
    return ObjectReference(kind.resource.api_version, kind.resource.kind, name, uid, namespace)


class EventReporter:
    def __init__(self, recorder: Recorder, decisions: Counter) -> None:
        self._recorder = recorder
        self._decisions = decisions
        self._told: dict[ObjectReference, tuple[Notice, float]] = {}

    def tell(self, about: ObjectReference, notice: Notice) -> None:
        last, at = self._told.get(about, (None, 0.0))
        if notice == last and (notice.reason == _NOT_REPEATED or monotonic() < at + _REPEAT_AFTER):
            return
        self._told[about] = notice, monotonic()
        self._recorder.record(about, notice)
        if notice != last:
            name = f"{about.namespace}/{about.name}".removeprefix("/")
            level = logging.WARNING if notice.type == "Warning" else logging.INFO
            log.log(level, "%s %s: %s: %s", about.kind, name, notice.reason, notice.message)
            if about.kind in KINDS:
                self._decisions.labels(notice.reason).inc()

    def keep_only(self, subjects: set[ObjectReference]) -> None:
        """Forget what was said about all other objects, so that it is reported anew next time."""
        self._told = {about: told for about, told in self._told.items() if about in subjects}
