"""Plans the next write to one HyperNode above tier 1.

Volcano's scheduler crashes if a parent names a child that has been deleted, stops placing gangs if
a child has two parents, and ignores a constraint to a tier that has no HyperNode. No write brings
any of that about, so the tree is sound wherever a controller stops.
"""

from superpod.api.hypernode import HyperNode, HyperNodeSpec, member
from superpod.api.meta import ObjectMeta
from superpod.api.names import Pair
from superpod.api.resources import HYPERNODES
from superpod.api.superpod import FOREIGN_PARENT
from superpod.controller.plan.hypernodes import (
    foreign_parents,
    goes_with_its_parent,
    is_managed,
    write_spec,
)
from superpod.controller.plan.snapshot import Snapshot, Target, Write, labelled
from superpod.topology.ownership import foreign_mark, is_ours, placeholder
from superpod.topology.status.verdict import Verdict
from superpod.topology.tiers.grouping import Grouping


def next_write(snapshot: Snapshot, name: str) -> Write | None:
    stored, grouping = snapshot.hypernodes.get(name), snapshot.grouping
    if snapshot.linkage is None or (stored and not is_managed(snapshot, stored)):
        return None
    if not snapshot.linkage:
        return _retire(snapshot, stored) if stored else None
    if grouping is None:
        return None
    if (group := grouping.group(name)) is None:
        return _retire(snapshot, stored) if stored else _create_keeper(snapshot, grouping, name)
    if awaited_keeper(snapshot, name):
        return None
    present = set(stored.child_names if stored else ())
    children = [c for c in grouping.children(name) if _may_name(snapshot, name, c, c in present)]
    if not (stored or children):
        return None
    return _set_children(snapshot, name, group.tier, group.tier_name, children)


def awaited_keeper(snapshot: Snapshot, name: str) -> str | None:
    """Name the vacant HyperNode that must hold this one's `tierName` before it takes another.

    The last of a tier takes another if the tiers are renumbered, and its value occurs in two.
    """
    grouping, stored = snapshot.grouping, snapshot.hypernodes.get(name)
    if not (snapshot.linkage and grouping and stored and stored.spec and is_ours(stored.metadata)):
        return None
    tier_name = stored.spec.tier_name or ""
    names = [tier.name for tier in grouping.tiers]
    if _lasting_name(grouping, stored) or tier_name not in names:
        return None
    keeper = grouping.keeper(names.index(tier_name) + 2)
    held = any(other == tier_name for _, other in _lasting_tiers(snapshot, grouping, name))
    return None if held or keeper in snapshot.hypernodes else keeper


def trouble(snapshot: Snapshot, name: str) -> Verdict | None:
    """Tell what keeps this HyperNode, of any tier, from its place in the tree."""
    grouping, stored = snapshot.grouping, snapshot.hypernodes.get(name)
    if stored and (mark := foreign_mark(stored.metadata)):
        message = f"{name} is somebody else's ({mark}) and is left alone"
        return Verdict("False", "NameClash", message)
    if grouping is None:
        return None
    if grouping.group(name) and (cause := snapshot.failures.get(Target(HYPERNODES.kind, name))):
        return Verdict("False", "WriteFailed", f"cannot write its parent {name}: {cause}")
    parent = grouping.parent_of(name)
    if parent and (others := foreign_parents(snapshot, name)):
        message = f"{name} cannot join {parent}, because somebody else's {others[0]} names it"
        return Verdict("False", FOREIGN_PARENT, message)
    return None


def _may_name(snapshot: Snapshot, parent: str, child: str, named: bool) -> bool:
    """Tell whether the child is there to stay, and would have no second parent."""
    stored = snapshot.hypernodes.get(child)
    if stored is None or not _stays(snapshot, stored) or not is_managed(snapshot, stored):
        return False
    if named:
        # Another parent of ours gives the child up itself. Somebody else's does not.
        return not foreign_parents(snapshot, child)
    return set(snapshot.parents.holders(child)) <= {parent}


def _stays(snapshot: Snapshot, hypernode: HyperNode) -> bool:
    meta = hypernode.metadata
    return not (meta.deletion_timestamp or meta.name in snapshot.deleting)


def _retire(snapshot: Snapshot, stored: HyperNode) -> Write | None:
    """Delete a HyperNode that is no longer wanted, or let its children go if it has to stay."""
    name, spec = stored.metadata.name, stored.spec
    named = snapshot.parents.holders(name)
    if not (named or stored.metadata.deletion_timestamp or _is_last_of_its_tier(snapshot, stored)):
        return Write("delete", HYPERNODES, stored)
    if spec is None or goes_with_its_parent(snapshot, name):
        return None
    return _set_children(snapshot, name, spec.tier, spec.tier_name, [])


def _is_last_of_its_tier(snapshot: Snapshot, stored: HyperNode) -> bool:
    """Tell whether a tier that is still set would vanish with it, by number or by name."""
    if not (snapshot.linkage and snapshot.grouping and stored.spec):
        return False
    tiers, spec = snapshot.grouping.tiers, stored.spec
    others = _lasting_tiers(snapshot, snapshot.grouping, stored.metadata.name)
    numbers = set(range(2, len(tiers) + 2)) - {number for number, _ in others}
    names = {tier.name for tier in tiers} - {name for _, name in others}
    return spec.tier in numbers or spec.tier_name in names


def _create_keeper(snapshot: Snapshot, grouping: Grouping, name: str) -> Write | None:
    for number, tier in enumerate(grouping.tiers, start=2):
        if grouping.keeper(number) == name and (
            _is_unknown_to_volcano(snapshot, grouping, number)
            or any(awaited_keeper(snapshot, other) == name for other in snapshot.hypernodes)
        ):
            return _set_children(snapshot, name, number, tier.name, [])
    return None


def _is_unknown_to_volcano(snapshot: Snapshot, grouping: Grouping, number: int) -> bool:
    """Tell whether a tier has no group, and no other HyperNode has its number, or its name."""
    if number not in grouping.empty_tiers():
        return False
    others = _lasting_tiers(snapshot, grouping)
    # Before Volcano 1.14, the CRD drops every name.
    named = any(name in (grouping.tiers[number - 2].name, None) for _, name in others)
    return not named or all(other != number for other, _ in others)


def _lasting_tiers(
    snapshot: Snapshot, grouping: Grouping, but: str = ""
) -> set[tuple[int, str | None]]:
    """Collect the number and the name of the tier of each other upper HyperNode of ours."""
    return {
        (other.spec.tier, _lasting_name(grouping, other))
        for name, other in snapshot.hypernodes.items()
        if other.spec and name != but and Pair.of_hypernode(name).is_group
        if is_ours(other.metadata) and _stays(snapshot, other)
    }


def _lasting_name(grouping: Grouping, stored: HyperNode) -> str | None:
    """Return the HyperNode's `tierName`, unless its group is about to change that."""
    name = stored.spec.tier_name if stored.spec else None
    group = grouping.group(stored.metadata.name)
    return name if group is None or group.tier_name == name else None


def _set_children(
    snapshot: Snapshot, name: str, tier: int, tier_name: str | None, children: list[str]
) -> Write | None:
    members = tuple(member("HyperNode", child) for child in children)
    spec = HyperNodeSpec(tier, tier_name, members or (member("Node", placeholder(name)),))
    stored = snapshot.hypernodes.get(name)
    return write_spec(snapshot, labelled(stored.metadata if stored else ObjectMeta(name)), spec)
