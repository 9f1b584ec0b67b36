"""This module gives a VirtualMachineInstance that has opted in its core request and its sidecar."""

import json
from dataclasses import dataclass
from typing import Any

import msgspec

from superpod.api.quantity import Quantities, thousandths
from superpod.cpupin.cpulist import MOST_CPUS, parse_list
from superpod.cpupin.model import RefusalError
from superpod.cpupin.names import (
    CACHE_ANNOTATION,
    CACHE_MODES,
    SOCKETS_ANNOTATION,
    is_core_resource,
    resource_of,
)

SIDECARS_ANNOTATION = "hooks.kubevirt.io/hookSidecars"
HOOK_ARGS = ["cpupin", "hook"]
NO_MIGRATION = "a pinned guest cannot migrate, since its pins would travel to the other node"


@dataclass(frozen=True)
class GuestRules:
    """Holds the webhook's flags that decide how a guest is changed."""

    hook_image: str
    hook_pull_policy: str = "IfNotPresent"
    threads_per_core: int | None = None
    per_socket: bool = False


class _Cpu(msgspec.Struct, rename="camel"):
    sockets: int | None = None
    cores: int | None = None
    threads: int | None = None
    model: str | None = None
    dedicated_cpu_placement: bool | None = None


class _Resources(msgspec.Struct):
    requests: Quantities | None = None
    limits: Quantities | None = None


class _Domain(msgspec.Struct):
    cpu: _Cpu | None = None
    resources: _Resources | None = None


class _Spec(msgspec.Struct, rename="camel"):
    domain: _Domain
    architecture: str | None = None
    eviction_strategy: str | None = None


class _Metadata(msgspec.Struct):
    annotations: dict[str, str] | None = None


class _Guest(msgspec.Struct):
    metadata: _Metadata
    spec: _Spec


def admit_guest(vmi: dict[str, Any], rules: GuestRules) -> tuple[dict[str, Any], list[str]]:
    """Return the values to set, by JSON pointer, and warnings.

    A guest that already has them is not changed further.
    """
    guest = msgspec.convert(vmi, _Guest)
    spec, annotations = guest.spec, guest.metadata.annotations or {}
    cpu, resources = spec.domain.cpu or _Cpu(), spec.domain.resources or _Resources()
    requests, limits = resources.requests or {}, resources.limits or {}
    if cpu.dedicated_cpu_placement:
        raise RefusalError("dedicatedCpuPlacement needs the CPU Manager, which excludes pinning")
    if "cpu" in requests or "cpu" in limits:
        raise RefusalError(
            "remove cpu from spec.domain.resources: a pinned guest is sized by spec.domain.cpu"
        )
    if spec.eviction_strategy == "LiveMigrate":
        raise RefusalError(f"remove evictionStrategy: LiveMigrate: {NO_MIGRATION}")
    # KubeVirt would refuse it, but never sees it once we have replaced it.
    if spec.eviction_strategy not in (None, "None", "External", "LiveMigrateIfPossible"):
        raise RefusalError(f"evictionStrategy is {spec.eviction_strategy!r}; use None or External")
    sockets = cpu.sockets or 1
    wanted = _by_resource(_host_cores(cpu, spec.architecture, rules), sockets, annotations, rules)
    for name, amount in (*requests.items(), *limits.items()):
        if is_core_resource(name):
            _check_request(name, amount, wanted)

    warnings = []
    if cpu.model and cpu.model != "host-passthrough":
        warnings.append(f"CPU pinning changed the CPU model from {cpu.model} to host-passthrough")
    if spec.eviction_strategy == "LiveMigrateIfPossible":
        warnings.append("CPU pinning changed evictionStrategy to None: the guest cannot migrate")
    domain, ours = vmi["spec"]["domain"], {name: str(count) for name, count in wanted.items()}
    sidecars = _sidecars(annotations, _cache_mode(annotations, spec.architecture), rules)
    changes = {
        "/metadata/annotations": annotations | {SIDECARS_ANNOTATION: sidecars},
        # Left unset, this would become the cluster's default, which may be to migrate.
        "/spec/evictionStrategy": "External" if spec.eviction_strategy == "External" else "None",
        "/spec/domain/cpu": (domain.get("cpu") or {})
        # We never set sockets, or KubeVirt would ask to restart a VM whose template has fewer.
        # With all three counts unset it would set sockets itself, so the other two are written.
        | {"cores": cpu.cores or 1, "threads": cpu.threads or 1}
        # A vCPU that is plugged in later would have no core.
        | {"maxSockets": sockets, "model": "host-passthrough"},
        "/spec/domain/resources": (domain.get("resources") or {})
        | {"requests": requests | ours, "limits": limits | ours},
    }
    return changes, warnings


def _host_cores(cpu: _Cpu, architecture: str | None, rules: GuestRules) -> int:
    """Return how many host cores the guest needs."""
    sockets, cores, threads = cpu.sockets or 1, cpu.cores or 1, cpu.threads or 1
    if min(sockets, cores, threads) < 0 or (vcpus := sockets * cores * threads) > MOST_CPUS:
        raise RefusalError(f"spec.domain.cpu must give from 1 to {MOST_CPUS} vCPUs")
    if architecture == "arm64" and threads > 1:
        raise RefusalError("an arm64 guest has one thread a core: use cores in place of threads")
    if (host := rules.threads_per_core) is None:
        return sockets * cores
    if host % threads:
        raise RefusalError(f"threads is {threads}, which does not divide a host core's {host}")
    if vcpus % host:
        raise RefusalError(
            f"the guest would take a part of a core: its vCPUs ({vcpus}) must be a multiple of "
            f"{host}, the threads of a host core"
        )
    return vcpus // host


def _by_resource(
    cores: int, sockets: int, annotations: dict[str, str], rules: GuestRules
) -> dict[str, int]:
    """Divide the guest's cores among the resources that it must request."""
    chosen = annotations.get(SOCKETS_ANNOTATION)
    if not rules.per_socket:
        if chosen is not None:
            raise RefusalError(f"{SOCKETS_ANNOTATION} needs one resource for each socket")
        return {resource_of(None): cores}
    try:
        hosts = range(sockets) if chosen is None else sorted(set(parse_list(chosen)))
    except ValueError as error:
        raise RefusalError(f"{SOCKETS_ANNOTATION}: {error}") from None
    if not hosts or cores % len(hosts):
        raise RefusalError(
            f"the guest's cores ({cores}) do not divide evenly among {len(hosts)} host sockets; "
            f"name others in {SOCKETS_ANNOTATION}"
        )
    return {resource_of(socket): cores // len(hosts) for socket in hosts}


def _check_request(name: str, amount: str | float, wanted: dict[str, int]) -> None:
    """Refuse a request for cores that the user wrote, unless it equals the one that we would."""
    try:
        cores, fraction = divmod(thousandths(amount), 1000)
    except ValueError as error:
        raise RefusalError(f"{name}: {error}") from None
    if fraction:
        raise RefusalError(f"{name}: {amount} asks for a part of a core")
    if cores != wanted.get(name):
        raise RefusalError(
            f"{name} is {amount}, but spec.domain.cpu needs {wanted.get(name, 0)}; leave it out"
        )


def _cache_mode(annotations: dict[str, str], architecture: str | None) -> str:
    if (mode := annotations.get(CACHE_ANNOTATION, "auto")) not in CACHE_MODES:
        raise RefusalError(f"{CACHE_ANNOTATION} is {mode!r}; choose from {', '.join(CACHE_MODES)}")
    if architecture in ("arm64", "s390x") and mode not in ("auto", "none"):
        raise RefusalError(f"{CACHE_ANNOTATION} is {mode!r}, which libvirt takes only on x86")
    return mode


def _sidecars(annotations: dict[str, str], cache_mode: str, rules: GuestRules) -> str:
    """Return the annotation that lists the guest's other sidecars, and then ours."""
    text = annotations.get(SIDECARS_ANNOTATION, "[]")
    try:
        sidecars = msgspec.json.decode(text, type=list[dict[str, Any]] | None) or []
    except (msgspec.DecodeError, RecursionError) as error:
        raise RefusalError(f"{SIDECARS_ANNOTATION} is no JSON list of sidecars: {error}") from None
    ours = {
        "image": rules.hook_image,
        "imagePullPolicy": rules.hook_pull_policy,
        "command": ["superpod"],
        "args": [*HOOK_ARGS, f"--cache-mode={cache_mode}"],
    }
    return json.dumps([*(other for other in sidecars if not is_hook(other.get("args"))), ours])


def is_hook(args: object) -> bool:
    return isinstance(args, list) and args[: len(HOOK_ARGS)] == HOOK_ARGS
