"""This module checks an allocation against the machine and the guest, and gives each vCPU a CPU."""

from collections import Counter
from collections.abc import Mapping, Sequence

from superpod.cpupin.cpulist import as_ranges, parse_list
from superpod.cpupin.model import RefusalError
from superpod.cpupin.names import SOCKET_VARIABLE_PREFIX, VARIABLE
from superpod.cpupin.sysfs import Sysfs
from superpod.runtime.errors import UsageError

Threads = tuple[int, ...]


def allocated_cpus(given: str | None, environment: Mapping[str, str]) -> list[int]:
    """Return the CPUs that the kubelet gave this container.

    With one resource for each socket, `PINNED_CPUS` holds those of only one socket, so each
    socket's own variable is read.
    """
    parts = {name: v for name, v in environment.items() if name.startswith(SOCKET_VARIABLE_PREFIX)}
    if given is not None and given not in parts.values():
        parts = {VARIABLE: given}
    cpus = []
    for name in sorted(parts, key=lambda name: (len(name), name)):
        try:
            cpus += parse_list(parts[name])
        except ValueError as error:
            raise UsageError(f"{name}: {error}") from None
    if not cpus:
        raise UsageError(
            f"{VARIABLE} is not set: this container holds no cores, which the webhook moves to it"
        )
    if twice := [cpu for cpu, count in Counter(cpus).items() if count > 1]:
        raise UsageError(f"{VARIABLE} names CPU {as_ranges(twice)} twice")
    return cpus


def host_cores(cpus: Sequence[int], sysfs: Sysfs) -> list[Threads]:
    """Group the CPUs into whole cores, in the order of the allocation.

    A CPU that does not exist is refused here, because libvirt would accept it.
    """
    siblings = {cpu: core.cpus for core in sysfs.cores() for cpu in core.cpus}
    if absent := set(cpus) - siblings.keys():
        raise RefusalError(f"{VARIABLE} has CPU {as_ranges(absent)}, not online in {sysfs.root}")
    cores = list(dict.fromkeys(siblings[cpu] for cpu in cpus))
    if lacking := {cpu for core in cores for cpu in core} - set(cpus):
        raise RefusalError(f"{VARIABLE} has a part of a core: it lacks CPU {as_ranges(lacking)}")
    return cores


def assign(cores: Sequence[Threads], vcpus: int, threads: int) -> list[int]:
    """Return a CPU for each vCPU.

    Every core is used, and siblings in the guest are siblings on the host.
    """
    sizes = [len(core) for core in cores]
    shares = sizes if sum(sizes) == vcpus else [vcpus // len(cores)] * len(cores)
    if sum(shares) == vcpus and all(
        share <= size and share % threads == 0 for share, size in zip(shares, sizes, strict=True)
    ):
        return [cpu for core, share in zip(cores, shares, strict=True) for cpu in core[:share]]
    raise RefusalError(
        f"the allocation (CPUs {as_ranges(cpu for core in cores for cpu in core)}, "
        f"cores: {len(cores)}) does not suit the guest (vCPUs: {vcpus}, threads a core: {threads})"
    )
