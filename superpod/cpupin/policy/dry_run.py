"""This module tries a policy on a machine without a kubelet, for `superpod cpupin plan`."""

from superpod.cpupin.cpulist import parse_list
from superpod.cpupin.model import Core
from superpod.cpupin.policy.loader import CheckedPolicy
from superpod.cpupin.sysfs import Sysfs
from superpod.runtime.errors import UsageError


def dry_run(
    policy: CheckedPolicy, machine: Sysfs, size: int, taken: str, socket: int | None
) -> list[Core]:
    """Choose `size` cores that have no CPU of the list `taken`, or raise `RefusalError`."""
    cores = machine.cores()
    try:
        busy = set(parse_list(taken))
    except ValueError as error:
        raise UsageError(f"--taken: {error}") from None
    if max(busy, default=0) > (last := max(machine.existing())):
        raise UsageError(f"--taken has CPU {max(busy)}, but the machine's last is {last}")
    if not (within := [core for core in cores if socket in (None, core.socket)]):
        raise UsageError(f"--socket is {socket}, but the machine's last is {cores[-1].socket}")
    return policy.choose(size, (core for core in within if busy.isdisjoint(core.cpus)), cores)
