"""This module decides on each admission request for a guest, a pod or a migration.

It does no I/O.
"""

from collections.abc import Callable

import msgspec

from superpod.cpupin.admission.guests import NO_MIGRATION, GuestRules, admit_guest
from superpod.cpupin.admission.launchers import admit_launcher
from superpod.cpupin.model import RefusalError
from superpod.cpupin.names import GUEST, LABEL
from superpod.webhook.review import AdmissionRequest, Verdict, metadata_of

POD, MIGRATION = "Pod", "VirtualMachineInstanceMigration"
KINDS = (GUEST, POD, MIGRATION)


class _MigrationSpec(msgspec.Struct, rename="camel"):
    vmi_name: str = ""


class _Migration(msgspec.Struct):
    spec: _MigrationSpec = msgspec.field(default_factory=_MigrationSpec)


def judge(
    request: AdmissionRequest, rules: GuestRules, pinned: Callable[[], set[str]] = set
) -> Verdict:
    """Admit, change or refuse an object. `pinned` returns the pinned guests, as NAMESPACE/NAME."""
    verdict, obj, kind = Verdict(), request.object or {}, request.kind.kind
    try:
        metadata = metadata_of(obj)
        verdict.name, labels = metadata.name or metadata.generate_name, metadata.labels or {}
        if (kind, request.operation) == (GUEST, "UPDATE"):
            before = metadata_of(request.old_object).labels or {}
            if before.get(LABEL, "false") != labels.get(LABEL, "false"):
                raise RefusalError(f"{LABEL} cannot change on a guest that exists; restart it")
        elif (kind, request.operation) == (MIGRATION, "CREATE"):
            # Its target pod would be refused, which would leave the migration pending.
            if f"{request.namespace}/{msgspec.convert(obj, _Migration).spec.vmi_name}" in pinned():
                raise RefusalError(f"{NO_MIGRATION}; restart it instead")
        elif request.operation == "CREATE" and _opted_in(labels):
            if kind == GUEST:
                verdict.changes, verdict.warnings = admit_guest(obj, rules)
            elif kind == POD and labels.get("kubevirt.io") == "virt-launcher":
                verdict.changes = admit_launcher(obj, labels)
    # The API server checks a custom resource against its schema only after we have seen it.
    except (RefusalError, msgspec.ValidationError) as error:
        verdict.refusal = str(error)
    return verdict


def _opted_in(labels: dict[str, str]) -> bool:
    if (value := labels.get(LABEL, "false")) not in ("true", "false"):
        raise RefusalError(f'the label {LABEL} is {value!r}; use "true" or "false"')
    return value == "true"
