"""The controller's informers, and the record of what has changed in them."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec.structs import replace

from superpod.api.config import Choices
from superpod.api.hypernode import HyperNode
from superpod.api.matrixmetric import MatrixMetric
from superpod.api.meta import changed_name
from superpod.api.names import Pair
from superpod.api.node import Node
from superpod.api.resources import (
    BRIEF_REPORTS,
    DEFINITIONS,
    HYPERNODES,
    LABELLED_NODES,
    NODES,
    SUPERPODS,
)
from superpod.api.superpod import SuperPod
from superpod.controller.plan.snapshot import Claims, Write
from superpod.controller.plan.superpods import without_figures
from superpod.controller.quota import Quota
from superpod.controller.settings import ControllerSettings
from superpod.controller.stored_choices import StoredChoices
from superpod.kube.informer import Informer, Informers, State
from superpod.kube.schema_guard import SchemaGuard
from superpod.kube.transport import ApiError
from superpod.topology.membership.model import Inputs
from superpod.topology.ownership import holds_nodes, is_ours


@dataclass
class Changes:
    """Collects the nodes and objects to look at again. Their content is read from the caches."""

    nodes: set[str] = field(default_factory=set)
    pairs: set[Pair] = field(default_factory=set)
    routine: set[Pair] = field(default_factory=set)
    """Only the memory figures of these SuperPods have changed, as after our own write of them."""
    relabelled: set[str] = field(default_factory=set)
    """The labels of the tiers have changed on these nodes."""
    everything: bool = False


class Caches:
    def __init__(self, informers: Informers, settings: ControllerSettings) -> None:
        self.changes = Changes()
        self.on_change: Callable[[], None] = self.forget_changes
        self.on_node_state: Callable[[str, bool], None] = lambda name, urgent: None
        """This is told of each change to a Node that can matter to quarantine."""
        self.quota = Quota(settings.quarantine_max)
        self.claims = Claims()
        self.parents = Claims()
        self.deleting = set[str]()
        """A request to delete each of these HyperNodes is under way."""
        self.childless = set[Pair]()
        """These are the HyperNodes above tier 1 that name no child."""
        self.on_dangling: Callable[[], None] = lambda: None
        """This is told when a HyperNode is gone although a parent names it."""
        self._under_way: dict[str, HyperNode] = {}
        self._label_keys = set[str]()
        self._api = informers.api

        informer = partial(informers.watch, on_state=self.note_everything)
        self.nodes = informer(NODES, self._node_changed)
        self.reports = informer(BRIEF_REPORTS, self._report_changed)
        self.superpods = informer(SUPERPODS, self._superpod_changed)
        # Watched with linkage off too, to remove the HyperNodes that we made while it was on.
        self.hypernodes = informer(
            HYPERNODES, self._hypernode_changed, optional=not settings.hypernode_enabled
        )
        self._hypernode_crd = informer(
            DEFINITIONS, lambda *_: self.note_everything(), name=HYPERNODES.full_name, optional=True
        )
        self.schema = SchemaGuard(informers, SUPERPODS, self.note_everything)
        flags = Choices(settings.hypernode_enabled, settings.quarantine, settings.tier_labels)
        self.choices = StoredChoices(informers, flags, self.hypernodes, self._choices_changed)
        self._keep_tier_labels()
        self.inputs = Inputs(self.nodes.items, self.reports.items, self.reports.problems)
        self.all = list(informers.all)
        """Those that admission adds later are left out, because no plan may wait for them."""

    def essential(self) -> list[Informer[Any]]:
        """Return the informers without which the controller is not ready."""
        linked = [self.hypernodes] if self.choices.linkage else []
        return [self.nodes, self.reports, self.superpods, *linked]

    def why_not_synced(self) -> str | None:
        no_volcano = self.hypernodes.state is State.NO_CRD
        needed = [i for i in self.essential() if not (i is self.hypernodes and no_volcano)]
        causes = "; ".join(filter(None, (i.why_not_current() for i in needed)))
        return self.schema.mismatch or causes or self.schema.why_not_writable()

    @property
    def superpods_writable(self) -> bool:
        return self.superpods.current and self.schema.why_not_writable() is None

    @property
    def inputs_current(self) -> bool:
        return self.nodes.current and self.reports.current

    @property
    def stores_tier_name(self) -> bool:
        """Whether the HyperNode CRD keeps `tierName`.

        It is False where we cannot tell, which only leaves a removed `tierName` unrepaired.
        """
        crd = self._hypernode_crd.items.get(HYPERNODES.full_name)
        return crd is not None and crd.stores(HYPERNODES.version, "spec", "tierName")

    def take_changes(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        return changes

    def forget_changes(self) -> None:
        """Keep no names while on standby, since a new leader looks at everything anyway."""
        self.changes = Changes(everything=True)

    def note_everything(self) -> None:
        self.changes.everything = True
        self.on_change()

    @contextlib.contextmanager
    def under_way(self, write: Write) -> Iterator[None]:
        """While a write may still land, count the members that it claims or quarantines."""
        written, name = write.object, write.object.metadata.name
        if isinstance(written, SuperPod):
            self.quota.set_under_way(name, written)
        else:
            self._under_way[name] = written
            self._update_claims(name)
            if write.verb == "delete":
                self.deleting.add(name)
        try:
            yield
        finally:
            if isinstance(written, SuperPod):
                self.quota.set_under_way(name, None)
            else:
                del self._under_way[name]
                self.deleting.discard(name)
                self._update_claims(name)

    async def read_back(
        self, informer: Informer[Any], name: str, before: Any, error: ApiError
    ) -> None:
        """After a conflict or a lost reply, find out what the object is now."""
        try:
            actual = await self._api.get(informer.resource, name)
        except ApiError:
            informer.relist()
            return
        if actual:
            informer.store.assume(actual)
        elif before:
            informer.store.assume_gone(before)
        if error.outdated and actual != before and informer.items.get(name) == before:
            # The cache holds a later version than the server, whose etcd must have been restored.
            for other in self.all:
                other.relist()

    def _update_claims(self, name: str) -> None:
        forms = [h for h in (self.hypernodes.items.get(name), self._under_way.get(name)) if h]
        self.claims.set(name, (node for form in forms for node in form.node_names))
        self.parents.set(name, (child for form in forms for child in form.child_names))

    def _choices_changed(self) -> None:
        self._keep_tier_labels()
        self.note_everything()

    def _keep_tier_labels(self) -> None:
        """List the Nodes again if the tiers need a label that their cache does not keep."""
        keys = {tier.label for tier in self.choices.tier_labels or ()}
        if not keys <= self._label_keys:
            self._label_keys = keys
            self.nodes.resource = LABELLED_NODES.trimmed(lambda node: node.with_tier_labels(keys))
            self.nodes.relist()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        name, state_changed = changed_name(old, new), _state(old) != _state(new)
        if state_changed or _relevant(old) != _relevant(new):
            self.changes.nodes.add(name)
            self.on_change()
        if (old and old.metadata.tier_labels) != (new and new.metadata.tier_labels):
            self.changes.relabelled.add(name)
            self.on_change()
        if state_changed:
            self.quota.set_node(name, new)
            self.on_node_state(name, _availability(old) != _availability(new))

    def _report_changed(self, old: MatrixMetric | None, new: MatrixMetric | None) -> None:
        self.changes.nodes.add(changed_name(old, new))
        self.on_change()

    def _superpod_changed(self, old: SuperPod | None, new: SuperPod | None) -> None:
        routine = old and new and _differ_only_in_figures(old, new)
        pairs = self.changes.routine if routine else self.changes.pairs
        pairs.add(Pair.of_superpod(changed_name(old, new)))
        self.quota.set_stored(changed_name(old, new), new)
        if new and new.status.parents:
            self.choices.note_parents(new.status.parents)
        self.on_change()

    def _hypernode_changed(self, old: HyperNode | None, new: HyperNode | None) -> None:
        name = changed_name(old, new)
        self._update_claims(name)
        children = {*(old.child_names if old else ())} ^ {*(new.child_names if new else ())}
        self.changes.pairs.update(map(Pair.of_hypernode, (name, *children)))
        self.changes.pairs.update(map(Pair.of_hypernode, self.parents.holders(name)))
        if (pair := Pair.of_hypernode(name)).is_group:
            # The last HyperNode of a tier may have been waiting for this one.
            self.changes.pairs.update(self.childless)
            (self.childless.add if new and not new.child_names else self.childless.discard)(pair)
        if new and is_ours(new.metadata) and holds_nodes(new):
            self.choices.note_hypernodes()
        self.on_change()
        if new is None and self.parents.holders(name):
            self.on_dangling()


def _relevant(node: Node | None) -> object:
    return node and (
        node.metadata.uid,
        node.id_labels,
        node.mindcluster_id,
        node.ip,
        node.host_name,
    )


def _differ_only_in_figures(old: SuperPod, new: SuperPod) -> bool:
    return (
        old.status == new.status
        and replace(old.metadata, resource_version=new.metadata.resource_version) == new.metadata
        and (old.spec and without_figures(old.spec)) == (new.spec and without_figures(new.spec))
    )


def _availability(node: Node | None) -> object:
    return node and (node.ready, node.spec.unschedulable, node.exempt)


def _state(node: Node | None) -> object:
    return node and (node.spec, node.status.conditions, node.exempt)
