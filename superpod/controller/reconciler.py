"""The controller's loop: it decides when to plan which SuperPod, and in which order to write."""

import asyncio
import logging
import math
from collections.abc import Callable, Iterable

from superpod.api.hypernode import HyperNode
from superpod.api.names import Pair
from superpod.api.resources import HYPERNODES, SUPERPODS
from superpod.controller.caches import Caches
from superpod.controller.metrics import ControllerMetrics
from superpod.controller.node_writer import NodeWriter
from superpod.controller.plan.planner import plan, plan_without_inputs
from superpod.controller.plan.snapshot import (
    PARTS,
    HyperNodeCacheState,
    Plan,
    Snapshot,
    Target,
    Write,
)
from superpod.controller.settings import ControllerSettings
from superpod.controller.tiers import Tiers
from superpod.controller.writer import Writer
from superpod.kube.informer import State
from superpod.kube.manager import Manager
from superpod.runtime.debounce import Debouncer
from superpod.runtime.environment import monotonic
from superpod.runtime.timers import Timers
from superpod.runtime.workqueue import WorkQueue
from superpod.topology.membership.model import Membership
from superpod.topology.membership.placement import recall
from superpod.topology.quarantine.records import Policy

log = logging.getLogger(__name__)

# A write that hangs, as behind a dead admission webhook, soon gives its turn to the next pair.
_TURNS, _LONGEST_TURN, _WORKERS = 8, 1.0, 48
# How long a list may fail before the conditions say so. An API server's restart is over sooner,
# and should not rewrite every status twice.
_OUTAGE_GRACE = 30.0
# A held-back node is added as soon as its removal is done. This is for every other way out.
_HELD_BACK_POLL = 2.0
_LEASE_POLL = 0.5
# Memory figures keep out of the way of any other write for this long, and then get as long again.
# They are not even planned meanwhile, since that slows every request under way.
_MEMORY_YIELDS_FOR = 1.0


class Reconciler:
    """Gathers changes for one debounce window, and then has workers reconcile their SuperPods."""

    def __init__(
        self,
        manager: Manager,
        caches: Caches,
        settings: ControllerSettings,
        metrics: ControllerMetrics,
        is_free: Callable[[str], bool],
    ) -> None:
        api, random = manager.api, manager.env.random
        self._caches = caches
        self._settings = settings
        self._env = manager.env
        self._metrics = metrics
        self._is_free = is_free
        self._may_write = manager.is_leader
        self._writer = Writer(api, caches, metrics, manager.recorder, random)
        self._nodes = NodeWriter(manager, caches, metrics, self._enqueue_nodes)
        self._membership: Membership | None = None
        self._tiers = Tiers(caches)
        self._unassigned: int | None = None
        self._debouncer = Debouncer(settings.debounce)
        self._queue = WorkQueue[Pair](_TURNS, _LONGEST_TURN)
        self._retries = Timers[Pair](lambda pair: self._queue.add(pair, urgent=False))
        self._reviews = Timers[Pair](self._review)
        self._delays = Timers[Pair](self._look_now)
        self._outages = Timers[str](lambda _: caches.note_everything())
        self._memory_written: dict[Pair, float] = {}
        self._memory_may_write_at = -math.inf
        self._steady = set[Pair]()
        """The last plan of each of these was steady, and left nothing to do but to write memory."""

    async def run(self) -> None:
        self._caches.on_change = self._changed
        self._caches.on_node_state = self._node_state_changed
        self._caches.on_dangling = self._debouncer.close_now
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(_WORKERS):
                    tasks.create_task(self._work())
                tasks.create_task(self._resync())
                tasks.create_task(self._nodes.run())
                tasks.create_task(self._caches.choices.run(self._may_store_choices))
                while True:
                    await self._debouncer.wait()
                    self._take_in_changes()
        finally:
            self._caches.on_change = self._caches.forget_changes
            for timers in (self._retries, self._reviews, self._delays, self._outages):
                timers.cancel_all()

    def unassigned_nodes(self) -> int | None:
        """Count the nodes in no SuperPod as of the last window. Before the first it is None."""
        return self._unassigned

    def _may_store_choices(self) -> bool:
        return self._may_write() and self._caches.superpods_writable

    def _changed(self) -> None:
        if self._membership is None:
            self._debouncer.close_now()
        else:
            self._debouncer.trigger()

    async def _resync(self) -> None:
        while True:
            self._caches.note_everything()
            await asyncio.sleep(self._settings.resync)

    def _review(self, pair: Pair) -> None:
        members = self._membership.members(pair) if self._membership else []
        self._caches.changes.nodes.update(member.name for member in members)
        self._caches.changes.pairs.add(pair)
        self._changed()

    def _look_now(self, pair: Pair) -> None:
        """Plan the pair from the newest reports, without adding the debounce to a delay."""
        self._caches.changes.pairs.add(pair)
        self._debouncer.close_now()

    def _node_state_changed(self, name: str, urgent: bool) -> None:
        if not (self._membership and (pair := self._membership.pair_of(name))):
            return
        node, stored = (
            self._caches.nodes.items.get(name),
            self._caches.superpods.items.get(pair.superpod),
        )
        marked = node and (node.fault_taint or node.fault_condition)
        if marked or (stored and (stored.status.quarantine or stored.status.open_faults)):
            self._caches.changes.pairs.add(pair)
            # A node that turns Ready with a known fault must be tainted before it gets pods.
            if urgent:
                self._debouncer.close_now()

    def _take_in_changes(self) -> None:
        caches = self._caches
        for informer in (caches.nodes, caches.reports, caches.hypernodes):
            left = informer.state_since + _OUTAGE_GRACE - monotonic()
            self._outages.set(
                informer.resource.kind, None if informer.current or left < 0 else left
            )
        if not caches.superpods_writable:
            return
        if not caches.inputs_current:
            if self._input_outage():
                self._enqueue(set(map(Pair.of_superpod, caches.superpods.items)))
            return
        if self._membership is None:
            if any(informer.state is State.STARTING for informer in caches.all):
                return
            recalled = recall(caches.superpods.items.values(), caches.hypernodes.items.values())
            self._membership = Membership(self._settings.stale_after, recalled)
            log.info("caches synced: %d nodes", len(caches.nodes.items))

        membership, changes = self._membership, caches.take_changes()
        if changes.everything:
            changes.nodes.update(caches.nodes.items, self._membership.names())
            changes.pairs.update(
                self._membership.pairs(),
                map(Pair.of_superpod, caches.superpods.items),
                map(Pair.of_hypernode, caches.hypernodes.items),
            )
        update = self._membership.update(changes.nodes, caches.inputs, self._env.now())
        self._unassigned = len(caches.nodes.items) - len(self._membership)
        names = changes.nodes | update.moved
        for name in names:
            caches.quota.set_member(name, member=self._membership.id_of(name) is not None)
        for superpod in (*caches.quota.next_in_line(), *caches.quota.to_give_way()):
            self._queue.add(Pair.of_superpod(superpod))
        pairs = changes.pairs | (update.pairs - update.routine)
        reread = update.regrouped.union(filter(None, map(membership.pair_of, changes.relabelled)))
        reread |= pairs if changes.everything else set()
        self._enqueue(pairs | self._tiers.update(membership, pairs, reread))
        for pair in sorted(changes.routine | update.routine):
            self._enqueue_routine(pair)
        self._nodes.follow(names, self._membership)

    def _enqueue_routine(self, pair: Pair) -> None:
        """Put the plan off for as long as it could only end in a write of memory that must wait."""
        last = self._memory_written.get(pair, -math.inf)
        if (
            pair in self._steady
            and (wait := last + self._settings.memory_interval - monotonic()) > 0
        ):
            self._retries.set(pair, wait)
        else:
            self._queue.add(pair, urgent=False)

    def _enqueue_nodes(self, names: Iterable[str], *, but: Pair | None = None) -> None:
        if self._membership is not None:
            self._enqueue(set(filter(None, map(self._membership.pair_of, names))) - {but})

    def _enqueue(self, pairs: set[Pair]) -> None:
        for pair in sorted(pairs):
            self._queue.add(pair)

    def _input_outage(self) -> str | None:
        for informer in (self._caches.nodes, self._caches.reports):
            if not informer.current and monotonic() >= informer.state_since + _OUTAGE_GRACE:
                return f"cannot list {informer.resource.full_name}; membership is left as it is"
        return None

    def _plan(self, pair: Pair) -> Plan | None:
        """Plan the pair, unless the caches cannot be trusted. Their recovery queues it again."""
        caches, now = self._caches, self._env.now()
        if not caches.superpods_writable:
            return None
        if outage := self._input_outage():
            return plan_without_inputs(caches.superpods.items.get(pair.superpod), outage, now)
        if self._membership is None or not caches.inputs_current:
            return None
        snapshot = Snapshot(
            now,
            self._membership,
            caches.superpods.items,
            caches.hypernodes.items,
            caches.claims,
            caches.choices.linkage,
            self._hypernode_cache_state(),
            caches.stores_tier_name,
            self._writer.failures,
            self._nodes.failures,
            caches.parents,
            self._writer.refusals,
            caches.nodes.items,
            Policy(
                caches.choices.quarantine,
                self._settings.quarantine_delay,
                self._settings.release_delay,
                caches.quota.room,
                self._is_free,
                caches.quota.overbooked,
            ),
            self._tiers.grouping,
            caches.deleting,
        )
        return plan(snapshot, pair)

    def _hypernode_cache_state(self) -> HyperNodeCacheState:
        informer = self._caches.hypernodes
        if informer.current:
            return HyperNodeCacheState.CURRENT
        if informer.state is State.NO_CRD:
            return HyperNodeCacheState.NO_CRD
        lost = monotonic() >= informer.state_since + _OUTAGE_GRACE
        return HyperNodeCacheState.LOST if lost else HyperNodeCacheState.INTERRUPTED

    async def _work(self) -> None:
        while True:
            async with self._queue.take() as pair:
                self._metrics.reconciles.inc()
                await self._reconcile(pair)
            # Planning needs no I/O, so a long queue would otherwise starve the lease and probes.
            await asyncio.sleep(0)

    async def _reconcile(self, pair: Pair) -> None:
        """Plan and write in turn, until nothing more can be done for now."""
        accepted: Write | None = None
        checked = set[str]()
        self._steady.discard(pair)
        while self._may_write() and (planned := self._plan(pair)):
            if self._membership and planned.marks is not None:
                self._nodes.mark(self._membership.names_of(pair), planned.marks)
            if accepted and any(map(accepted.repeats, planned.writes)):
                cause = "the API server accepted the write but stored something else"
                self._writer.failed(accepted.target, f"{cause}; is its CRD out of date?")
                accepted = None
                continue
            write = next((w for w in planned.writes if self._due(pair, w) <= monotonic()), None)
            if write is None:
                self._schedule_next(pair, planned)
                return
            if write.memory_only and self._queue.has_urgent:
                self._queue.add(pair, urgent=False)
                return
            if (
                not write.memory_only
                and monotonic() > self._memory_may_write_at + _MEMORY_YIELDS_FOR
            ):
                self._memory_may_write_at = monotonic() + _MEMORY_YIELDS_FOR
                self._queue.hold_routine(_MEMORY_YIELDS_FOR)
            if unchecked := self._writer.at_stake(write) - checked:
                if await self._writer.read_tree(write.target, unchecked):
                    checked |= unchecked
                continue
            accepted = write if await self._send(pair, write) else None
            checked.clear()
        if not self._may_write():
            # A renewal of the Lease that is answered late lets this replica go on leading.
            self._retries.set(pair, _LEASE_POLL)

    async def _send(self, pair: Pair, write: Write) -> bool:
        stored = self._caches.hypernodes.items.get(pair.hypernode)
        accepted = await self._writer.apply(write)
        if accepted and write.memory_only:
            self._memory_written[pair] = monotonic()
        if stored and write.resource is HYPERNODES:
            self._enqueue_nodes(stored.node_names, but=pair)
        if isinstance(write.object, HyperNode):
            self._enqueue(self._tiers.waiting_for(write.object, stored))
        return accepted

    def _due(self, pair: Pair, write: Write) -> float:
        due = self._writer.retry_at(write.target)
        if write.memory_only:
            last = self._memory_written.get(pair, -math.inf)
            return max(due, last + self._settings.memory_interval, self._memory_may_write_at)
        return due

    def _schedule_next(self, pair: Pair, planned: Plan) -> None:
        targets = {Target(SUPERPODS.kind, pair.superpod, part) for part in PARTS}
        targets.add(Target(HYPERNODES.kind, pair.hypernode))
        for target in targets - {write.target for write in planned.writes}:
            self._writer.settled(target)
        if planned.keeper:
            self._enqueue({Pair.of_hypernode(planned.keeper)})
        if pair.is_group:
            self._enqueue(self._tiers.note_trouble(pair.hypernode, planned.trouble))
        if pair.superpod not in self._caches.superpods.items:
            self._memory_written.pop(pair, None)
        if planned.steady and not planned.waiting and all(w.memory_only for w in planned.writes):
            self._steady.add(pair)
        delays = [self._due(pair, write) - monotonic() for write in planned.writes]
        if planned.waiting:
            delays.append(_HELD_BACK_POLL)
        self._retries.set(pair, min(delays, default=None))
        times = (self._reviews, planned.review_at), (self._delays, planned.quarantine_due_at)
        for timers, time in times:
            timers.set(pair, None if time is None else time - self._env.now())
