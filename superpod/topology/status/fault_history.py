"""Keeps the history of faults, and the accepted cabling, in a SuperPod's status."""

from collections.abc import Sequence

from msgspec.structs import replace

from superpod.api.meta import to_time
from superpod.api.superpod import LINK_DEGRADED, AcceptedCabling, FaultStatus
from superpod.output.text import one_line
from superpod.topology.fabric.model import Fabric, Fault

_ENDED_FAULTS = 20


def fault_history(
    fabric: Fabric, faults: Sequence[Fault], stored: Sequence[FaultStatus], now: float
) -> tuple[FaultStatus, ...]:
    """List the open faults, oldest first, and then those that have ended, newest first.

    A fault ends when the reports show that it is gone, and not when they fall silent.
    """
    before = {fault.key: fault for fault in stored if fault.until is None}
    ended = [fault for fault in stored if fault.until is not None]
    open_ = []
    for reason, nodes, message, across_split in faults:
        known = before.pop((reason, nodes), None)
        since = known.since if known else to_time(now)
        across_split &= known is None or known.across_split
        open_.append(
            FaultStatus(reason, nodes, one_line(message), since, across_split=across_split)
        )
    for fault in before.values():
        explained = fault.across_split and not set(fault.nodes).isdisjoint(fabric.cut_off)
        if explained or fabric.can_judge(*fault.key, fault.since.timestamp()):
            ended.insert(0, replace(fault, until=max(fault.since, to_time(now))))
        else:
            open_.append(fault)
    return (*sorted(open_, key=lambda fault: (fault.since, fault.key)), *ended[:_ENDED_FAULTS])


def accepted_cabling(
    fabric: Fabric, stored: Sequence[AcceptedCabling], *, accept_now: bool
) -> tuple[AcceptedCabling, ...]:
    """Return the reduced numbers of cables that an operator has accepted.

    An acceptance lasts until the pair is whole again, and its number rises as cables come back.
    """
    accepted: dict[tuple[str, ...], int] = {}
    for entry in stored:
        if len(entry.nodes) == 2 and fabric.servers.keys() >= set(entry.nodes):
            one, other = entry.nodes
            whole = (one, other) not in fabric.reduced_links and fabric.cables(one, other)
            if not (whole and fabric.can_judge(LINK_DEGRADED, entry.nodes)):
                accepted[one, other] = max(entry.cables, fabric.reduced_links.get((one, other), 0))
    if accept_now:
        accepted.update(fabric.reduced_links.items())
    return tuple(AcceptedCabling(*entry) for entry in sorted(accepted.items()))
