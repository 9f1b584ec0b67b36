"""Plans the next write to one HyperNode. No write ever puts a node into a second HyperNode."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from superpod.api.hypernode import ExactMatch, HyperNode, HyperNodeMember, HyperNodeSpec, Selector
from superpod.api.meta import ObjectMeta
from superpod.api.names import Pair
from superpod.api.resources import HYPERNODES
from superpod.controller.plan.snapshot import Snapshot, Target, Write, with_sources
from superpod.topology.membership.model import Member
from superpod.topology.ownership import foreign_mark, is_ours, placeholder

TIER_NAME = "superpod"


@dataclass(frozen=True)
class HyperNodeStep:
    write: Write | None = None
    held_back: dict[str, list[str]] = field(default_factory=dict)
    """These nodes cannot be added yet. Each maps to the HyperNodes that it has to leave first."""
    waiting: bool = False
    """This is true if all of those nodes can be expected to leave soon."""


def next_step(snapshot: Snapshot, pair: Pair) -> HyperNodeStep:
    stored = snapshot.hypernodes.get(pair.hypernode)
    if snapshot.linkage is None or (stored and not _is_managed(snapshot, stored)):
        return HyperNodeStep()
    if not (snapshot.linkage and pair in snapshot.membership):
        return HyperNodeStep(_retire(snapshot, stored) if stored else None)

    present = set(stored.node_names if stored else ())
    members = snapshot.membership.members(pair)
    wanted = [member.name for member in members]
    held_back = {
        node: holders
        for node in wanted
        if node not in present and (holders := _other_holders(snapshot, node, pair.hypernode))
    }
    waiting = bool(held_back) and not any(
        Target(HYPERNODES.kind, holder) in snapshot.failures
        for holders in held_back.values()
        for holder in holders
    )
    nodes = [member for member in members if member.name not in held_back]
    # Removals never wait, so two HyperNodes cannot wait for each other.
    must_remove = bool(present - {*wanted, placeholder(pair.hypernode)})
    if (waiting and not must_remove) or not (stored or nodes):
        return HyperNodeStep(None, held_back, waiting)
    return HyperNodeStep(_set_members(snapshot, pair.hypernode, nodes), held_back, waiting)


def _is_managed(snapshot: Snapshot, hypernode: HyperNode) -> bool:
    """Tell whether a HyperNode is ours already, or is about to be adopted."""
    meta = hypernode.metadata
    wanted = bool(snapshot.linkage) and Pair.of_hypernode(meta.name) in snapshot.membership
    return is_ours(meta) or (wanted and foreign_mark(meta) is None)


def _other_holders(snapshot: Snapshot, node: str, name: str) -> list[str]:
    """Name our other HyperNodes that have this node as a member."""
    # A holder that is not stored is one that we are creating.
    return [
        holder
        for holder in snapshot.claims.holders(node)
        if holder != name
        and (
            holder not in snapshot.hypernodes or _is_managed(snapshot, snapshot.hypernodes[holder])
        )
    ]


def _retire(snapshot: Snapshot, stored: HyperNode) -> Write | None:
    """Delete a HyperNode that is no longer wanted, or empty it if it cannot go yet."""
    # Volcano's scheduler crashes on a child that is deleted while its parent names it.
    if not (snapshot.parents.holders(stored.metadata.name) or stored.metadata.deletion_timestamp):
        return Write("delete", HYPERNODES, stored)
    # A parent or a finalizer keeps it, and Volcano would go on offering its nodes.
    return _set_members(snapshot, stored.metadata.name, [])


def _set_members(snapshot: Snapshot, name: str, members: Sequence[Member]) -> Write | None:
    nodes = [member.name for member in members] or [placeholder(name)]
    selectors = tuple(HyperNodeMember("Node", Selector(ExactMatch(node))) for node in nodes)
    spec = HyperNodeSpec(tier=1, tier_name=TIER_NAME, members=selectors)
    stored = snapshot.hypernodes.get(name)
    if stored and is_ours(stored.metadata):
        pruned = msgspec.structs.replace(spec, tier_name=None)
        if stored.spec == spec or (stored.spec == pruned and not snapshot.stores_tier_name):
            return None
    meta = with_sources(stored.metadata if stored else ObjectMeta(name), members)
    return Write("update" if stored else "create", HYPERNODES, HyperNode(meta, spec))
