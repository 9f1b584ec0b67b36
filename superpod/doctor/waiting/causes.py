"""The causes for which a gang waits, and how their fixes are written."""

import json
import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from superpod.api.meta import NamespacedMeta, ObjectMeta
from superpod.api.pod import Pod
from superpod.api.resources import Resource, T
from superpod.doctor.record import Record
from superpod.scheduling.gang import Gang

NO_ROOM = (
    "resource-missing",
    "pod-too-large",
    "quarantine",
    "node-cordoned",
    "node-not-ready",
    "node-taint",
    "node-selector",
    "node-affinity",
    "room-fragmented",
    "room-taken",
    "gang-tied",
    "gang-too-large",
)
"""Doctor reports these as `gang-unplaceable`, and the others as `gang-waiting`."""
OTHERS = (
    "scheduler-missing",
    "gang-unseen",
    "queue-missing",
    "queue-closed",
    "queue-full",
    "queue-share",
    "cluster-overcommitted",
    "podgroup-missing",
    "pods-missing",
    "pods-terminating",
    "pods-gated",
    "claim-missing",
    "claim-unbound",
    "gang-new",
    "unexplained",
)
BIND_READER = "have the role superpod-reader bound to you"
_COMMAND = re.compile(r": (?=kubectl |echo ')")


class Cause(Record, frozen=True):
    code: str
    message: str
    fix: str


class Step(NamedTuple):
    """Says one thing to do, with a shell command that does it if there is one."""

    words: str
    command: str = ""


def fix_of(*steps: Step) -> str:
    """Join steps that are all needed. The commands come last, so that they can be copied."""
    words, commands = "; ".join(s.words for s in steps), [s.command for s in steps if s.command]
    return f"{words}: {' && '.join(commands)}" if commands else words


def split_fix(fix: str) -> Step:
    return Step(*_COMMAND.split(fix, maxsplit=1))


def kubectl(*arguments: str) -> str:
    return shlex.join(("kubectl", *arguments))


def restart(gang: Gang, pods: Iterable[Pod], words: str) -> Step:
    """Only a Job is known to make its pods again, so no other gang gets a command."""
    names = (pod.metadata.name for pod in pods)
    delete = kubectl("delete", "pod", "-n", gang.metadata.namespace, *names)
    return Step(words, delete if gang.job else "")


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def patch(kind: Resource[T], meta: NamespacedMeta | ObjectMeta, **change: object) -> str:
    """Return the command that merges a `spec` or a `status` into the object."""
    flags = ["-n", meta.namespace] if isinstance(meta, NamespacedMeta) else []
    flags += ["--subresource=status"] * ("status" in change)
    return kubectl(
        "patch", kind.full_name, meta.name, *flags, "--type=merge", "-p", compact(change)
    )
