"""Keeps the last explicit settings in the cluster, so that an omitted flag destroys nothing."""

import asyncio
import logging
from collections.abc import Callable, Iterable

import msgspec

from superpod.api.config import CONFIG_NAME, Choices, QuarantineMode, SuperPodConfig, TierLabel
from superpod.api.hypernode import HyperNode
from superpod.api.meta import ObjectMeta
from superpod.api.names import MANAGED_BY_LABEL, MANAGER
from superpod.api.resources import CONFIGS
from superpod.api.superpod import Parent
from superpod.kube.informer import Informer, Informers, State
from superpod.kube.transport import ApiError
from superpod.runtime.backoff import Backoff
from superpod.runtime.logs import FailureLog

log = logging.getLogger(__name__)

_LONGEST_RETRY = 30.0
_POLL = 0.2
_KNOWN = (State.CURRENT, State.NO_CRD)
_ACTIVITY = f"storing its settings in {CONFIGS.kind} {CONFIG_NAME}"


class StoredChoices:
    """Combines the flags with the SuperPodConfig. The leader calls `run`, to store the flags."""

    def __init__(
        self,
        informers: Informers,
        flags: Choices,
        hypernodes: Informer[HyperNode],
        on_change: Callable[[], None],
    ) -> None:
        self._api = informers.api
        self._hypernodes = hypernodes
        self._flags = flags
        self._on_change = on_change
        self._was_linked = False
        """Linkage is known to have been on, which stands in for a choice that is not stored."""
        self._seen_tiers: dict[int, TierLabel] = {}
        """Likewise, these are the tiers that are known to have been set, by their numbers."""
        self._changed = asyncio.Event()
        self._backoff = Backoff(informers.random, _LONGEST_RETRY)
        self._failure_log = FailureLog(log)
        self._failure: str | None = None
        self.informer = informers.watch(
            CONFIGS, self._config_changed, self._notify, name=CONFIG_NAME, optional=True
        )

    @property
    def linkage(self) -> bool | None:
        """Whether to keep HyperNodes. None leaves them as they are, since nobody has chosen."""
        flag, stored = self._flags.hypernode_enabled, self._stored.hypernode_enabled
        if flag is not None:
            # The flag is stored first, or the next controller would undo what this one does.
            return flag if stored in (None, flag) else None
        if stored is None:
            return self._was_linked or None
        return stored if stored or self.informer.current else None

    @property
    def quarantine(self) -> QuarantineMode | None:
        """The mode of quarantine. None adds no taint, and removes one only when its fault ends."""
        flag, stored = self._flags.quarantine, self._stored.quarantine
        if flag is not None and stored not in (None, flag):
            return None
        if flag is None and self.informer.state not in _KNOWN:
            return None
        choice = flag or stored
        if choice is not None and choice != "auto":
            return choice
        if self.linkage is not None:
            return "on" if self.linkage else "off"
        return "off" if choice and self._never_linked else None

    @property
    def tier_labels(self) -> tuple[TierLabel, ...] | None:
        """The tiers above the SuperPod. None leaves the groups as they are."""
        flag, stored = self._flags.tier_labels, self._stored.tier_labels
        if flag is not None:
            return flag if stored in (None, flag) else None
        if self.informer.state not in _KNOWN:
            return None
        return self._implied_tiers if stored is None else stored

    def note_parents(self, parents: Iterable[Parent]) -> None:
        """Call this with the parents in a SuperPod's status: somebody once set those tiers."""
        seen = {p.tier: TierLabel(p.tier_name, p.label) for p in parents} | self._seen_tiers
        unset = self._flags.tier_labels is None and self._stored.tier_labels is None
        if unset and seen != self._seen_tiers:
            self._seen_tiers = seen
            self._notify()

    def note_hypernodes(self) -> None:
        """Call this when a HyperNode of ours holds a node: somebody once turned linkage on."""
        if not self._was_linked and self._stored.hypernode_enabled is None:
            self._was_linked = True
            self._notify()

    def why_not_in_force(self) -> str | None:
        """Tell why a flag cannot replace another choice that is stored."""
        blocked = self._unstored().keys() & msgspec.to_builtins(self._stored).keys()
        return f"{_ACTIVITY} fails: {self._failure}" if blocked and self._failure else None

    async def run(self, may_write: Callable[[], bool]) -> None:
        while True:
            self._changed.clear()
            if not (self.informer.current and (news := self._unstored())):
                await self._changed.wait()
            elif may_write():
                await self._store(news)
            else:
                await asyncio.sleep(_POLL)

    @property
    def _stored(self) -> Choices:
        config = self.informer.items.get(CONFIG_NAME)
        return config.spec if config else Choices()

    @property
    def _implied_tiers(self) -> tuple[TierLabel, ...] | None:
        numbers = range(2, len(self._seen_tiers) + 2)
        # Statuses from before and after a renumbering may give one name to two tiers.
        names = {tier.name for tier in self._seen_tiers.values()}
        whole = self._seen_tiers.keys() == set(numbers) and len(names) == len(numbers)
        return tuple(self._seen_tiers[n] for n in numbers) if whole and numbers else None

    @property
    def _never_linked(self) -> bool:
        """Whether linkage is None because nobody has chosen, and not for want of information."""
        unset = self._flags.hypernode_enabled is None and self._stored.hypernode_enabled is None
        return unset and self.informer.state in _KNOWN and self._hypernodes.state in _KNOWN

    def _unstored(self) -> dict[str, object]:
        """Return the fields that still have to be stored, by their JSON keys."""
        implied = Choices(
            hypernode_enabled=self._was_linked or None, tier_labels=self._implied_tiers
        )
        known, stored, flags = map(msgspec.to_builtins, (implied, self._stored, self._flags))
        return {k: v for k, v in (known | stored | flags).items() if stored.get(k) != v}

    async def _store(self, news: dict[str, object]) -> None:
        try:
            if CONFIG_NAME in self.informer.items:
                # A patch keeps the choices that only a later release knows of.
                config = await self._api.patch(CONFIGS, CONFIG_NAME, {"spec": news})
            else:
                meta = ObjectMeta(CONFIG_NAME, labels={MANAGED_BY_LABEL: MANAGER})
                wanted = SuperPodConfig(meta, msgspec.convert(news, Choices))
                config = await self._api.create(CONFIGS, wanted)
        except ApiError as error:
            if error.outdated:
                self.informer.relist()
            return await self._back_off(str(error), error.retry_after)
        self.informer.store.assume(config)
        if self._unstored() == news:
            return await self._back_off("the API server kept something else")
        self._failure = None
        self._backoff.reset()
        self._failure_log.clear(_ACTIVITY)
        return log.info("stored %s", msgspec.json.encode(news).decode())

    async def _back_off(self, cause: str, retry_after: float = 0.0) -> None:
        self._failure = cause
        self._failure_log.report(_ACTIVITY, cause)
        await asyncio.sleep(self._backoff.next(retry_after))

    def _config_changed(self, _: SuperPodConfig | None, new: SuperPodConfig | None) -> None:
        if new and new.spec.hypernode_enabled is not None:
            self._was_linked = new.spec.hypernode_enabled
        if new and new.spec.tier_labels is not None:
            self._seen_tiers = dict(enumerate(new.spec.tier_labels, start=2))
        self._notify()

    def _notify(self) -> None:
        self._changed.set()
        self._on_change()
