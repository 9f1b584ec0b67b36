"""Delays the report of a new fault until it has lasted, since an election looks like one."""

from collections.abc import Hashable

from superpod.api.matrixmetric import LOCAL_NODE, STATE_CALLS, URMA_DEVICES, Report, all_faulty
from superpod.runtime.environment import monotonic
from superpod.topology.server import count_by_slot, view_of
from superpod.ubse.domain import NoMasterError

_NO_MASTER = NoMasterError.reason
# Faults that keep changing are reported all the same, after this many delays.
_MOST_DELAYS = 4
_TIMER_JITTER = 0.001


class Confirmation:
    def __init__(self, delay: float) -> None:
        self._delay = delay
        self._first_seen: dict[Hashable, float] = {}
        self._held_since: float | None = None

    def due(self, previous: Report, sample: Report) -> float | None:
        """Give the time at which to sample again, or None if this sample may be reported."""
        now = monotonic()
        news = _bad_news(previous, sample)
        self._first_seen = {item: self._first_seen.get(item, now) for item in news}
        held_since = now if self._held_since is None else self._held_since
        confirmed = max(self._first_seen.values(), default=-self._delay) + self._delay
        due = min(confirmed, held_since + _MOST_DELAYS * self._delay)
        if not news or due <= now + _TIMER_JITTER:
            self._first_seen, self._held_since = {}, None
            return None
        self._held_since = held_since
        return due


def _bad_news(previous: Report, sample: Report) -> set[Hashable]:
    """Collect the faults and failed calls that the sample has and the previous report lacks."""
    if not sample.failed_reads and sample.topology_facts == previous.topology_facts:
        return set()
    news = _faults(sample) - _faults(previous)
    before, after = view_of(previous.topology), view_of(sample.topology)
    if before and after:
        news |= before.online - after.online
    if not sample.failed(LOCAL_NODE):
        # The first report waits only for a master, without which it could not name the peers.
        failing = {
            f.call for f in sample.failed_reads if previous.read_at or f.reason == _NO_MASTER
        }
        news.update(call for call in failing - {URMA_DEVICES} if not previous.failed(call))
    return news


def _faults(report: Report) -> set[Hashable]:
    topology, view = report.topology, view_of(report.topology)
    if topology is None or view is None:
        return set()
    unlinked = {peer.slot_id for peer in view.online} - count_by_slot(topology.links).keys()
    faults: set[Hashable] = {
        *topology.down_links,
        *(("offline", slot, slot in view.cut_off_slots) for slot in view.offline_slots),
        *(("cut off", slot) for slot in view.cut_off_slots),
        *(("unlinked", slot) for slot in unlinked - {topology.slot_id}),
    }
    # If its peers have died, only the state calls show that as soon as the devices do.
    if report.urma and all_faulty(report.urma.devices) and any(map(report.failed, STATE_CALLS)):
        faults.add("no working device")
    return faults
