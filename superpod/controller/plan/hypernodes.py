"""Plans the next write to one HyperNode of tier 1. None puts a node into a second HyperNode."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from superpod.api.hypernode import HyperNode, HyperNodeSpec, member
from superpod.api.meta import ObjectMeta
from superpod.api.names import SUPERPOD_TIER_NAME, Pair
from superpod.api.resources import HYPERNODES
from superpod.controller.plan.snapshot import Snapshot, Target, Write, with_sources
from superpod.topology.membership.model import Member
from superpod.topology.ownership import foreign_mark, is_ours, placeholder


@dataclass(frozen=True)
class HyperNodeStep:
    write: Write | None = None
    held_back: dict[str, list[str]] = field(default_factory=dict)
    """These nodes cannot be added yet. Each maps to the HyperNodes that it has to leave first."""
    waiting: bool = False
    """This is true if all of those nodes can be expected to leave soon."""


def next_step(snapshot: Snapshot, pair: Pair) -> HyperNodeStep:
    stored = snapshot.hypernodes.get(pair.hypernode)
    if snapshot.linkage is None or (stored and not is_managed(snapshot, stored)):
        return HyperNodeStep()
    if not (snapshot.linkage and pair in snapshot.membership):
        return HyperNodeStep(_retire(snapshot, stored) if stored else None)

    present = set(stored.node_names if stored else ())
    members = snapshot.membership.members(pair)
    wanted = [m.name for m in members]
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
    nodes = [m for m in members if m.name not in held_back]
    # Removals never wait, so two HyperNodes cannot wait for each other.
    must_remove = bool(present - {*wanted, placeholder(pair.hypernode)})
    if (waiting and not must_remove) or not (stored or nodes):
        return HyperNodeStep(None, held_back, waiting)
    return HyperNodeStep(_set_members(snapshot, pair.hypernode, nodes), held_back, waiting)


def is_managed(snapshot: Snapshot, hypernode: HyperNode) -> bool:
    """Tell whether a HyperNode is ours already, or is about to be adopted."""
    meta, grouping = hypernode.metadata, snapshot.grouping
    if is_ours(meta):
        return True
    is_group = grouping is not None and grouping.group(meta.name) is not None
    wanted = is_group or Pair.of_hypernode(meta.name) in snapshot.membership
    return bool(snapshot.linkage) and wanted and foreign_mark(meta) is None


def _other_holders(snapshot: Snapshot, node: str, name: str) -> list[str]:
    """Name our other HyperNodes that have this node as a member."""
    # A holder that is not stored is one that we are creating.
    return [
        holder
        for holder in snapshot.claims.holders(node)
        if holder != name
        and (holder not in snapshot.hypernodes or is_managed(snapshot, snapshot.hypernodes[holder]))
    ]


def _retire(snapshot: Snapshot, stored: HyperNode) -> Write | None:
    """Delete a HyperNode that is no longer wanted, or empty it if it cannot go yet."""
    # Volcano's scheduler crashes on a child that is deleted while its parent names it.
    name = stored.metadata.name
    if not (snapshot.parents.holders(name) or stored.metadata.deletion_timestamp):
        return Write("delete", HYPERNODES, stored)
    if goes_with_its_parent(snapshot, name):
        return None
    # A parent or a finalizer keeps it, and Volcano would go on offering its nodes.
    return _set_members(snapshot, name, [])


def goes_with_its_parent(snapshot: Snapshot, name: str) -> bool:
    """Tell whether the whole tree is being deleted, from the top, so that waiting will do."""
    named = bool(snapshot.parents.holders(name))
    return named and not snapshot.linkage and not foreign_parents(snapshot, name)


def foreign_parents(snapshot: Snapshot, child: str) -> list[str]:
    holders = filter(None, map(snapshot.hypernodes.get, snapshot.parents.holders(child)))
    return [holder.metadata.name for holder in holders if not is_managed(snapshot, holder)]


def _set_members(snapshot: Snapshot, name: str, members: Sequence[Member]) -> Write | None:
    nodes = [m.name for m in members] or [placeholder(name)]
    spec = HyperNodeSpec(1, SUPERPOD_TIER_NAME, tuple(member("Node", node) for node in nodes))
    stored = snapshot.hypernodes.get(name)
    meta = with_sources(stored.metadata if stored else ObjectMeta(name), members)
    return write_spec(snapshot, meta, spec)


def write_spec(snapshot: Snapshot, meta: ObjectMeta, spec: HyperNodeSpec) -> Write | None:
    """Create or update the HyperNode, unless it is ours and has this spec already."""
    stored = snapshot.hypernodes.get(meta.name)
    if stored and is_ours(stored.metadata):
        pruned = msgspec.structs.replace(spec, tier_name=None)
        if stored.spec == spec or (stored.spec == pruned and not snapshot.stores_tier_name):
            return None
    return Write("update" if stored else "create", HYPERNODES, HyperNode(meta, spec))
