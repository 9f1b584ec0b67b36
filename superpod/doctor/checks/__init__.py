"""Running the checks. One that cannot read what it needs becomes a finding itself."""

from collections.abc import Callable, Iterator
from functools import partial

from superpod.doctor.checks import constraints, daemons, fabric, hypernodes, placement, scheduler
from superpod.doctor.findings import Finding, finding, in_order
from superpod.doctor.survey import Installation, Survey, UnreadableError, before_upgrade


def examine(survey: Survey, installation: Installation) -> list[Finding]:
    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "the CRDs": partial(daemons.crds, survey, installation),
        "the controller": partial(daemons.controller, survey, installation),
        "membership": partial(fabric.unassigned, survey),
        "the reports": partial(fabric.reports, survey),
        "the fabric": partial(fabric.superpods, survey),
        "the HyperNodes": partial(hypernodes.tree, survey),
        "the scheduler's plugins": partial(scheduler.configuration, survey, installation),
        "constraints": partial(constraints.ignored, survey),
        "requests": partial(constraints.without_requests, survey),
        "gang membership": partial(constraints.bypassed, survey),
        "split gangs": partial(
            placement.split, survey, upgrade=before_upgrade(survey, installation)
        ),
        "pending gangs": partial(placement.unplaceable, survey),
    }
    findings: list[Finding] = []
    skipped: dict[tuple[str, str], list[str]] = {}
    for topic, check in checks.items():
        try:
            findings.extend(check())
        except UnreadableError as error:
            skipped.setdefault((error.what, str(error)), []).append(topic)
    for (what, cause), topics in skipped.items():
        if what.startswith("ConfigMap"):
            subject = what.replace(" ", "/", 1)
            fix = "name the scheduler's ConfigMap with --scheduler-config, and be allowed to get it"
        else:
            subject, fix = what, f"run again, as a user who may list {what} in all namespaces"
        message = f"not checked: {', '.join(topics)}; {cause}"
        findings.append(finding("check-skipped", subject, message, fix))
    return in_order(findings)
