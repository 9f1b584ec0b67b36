"""Puts the cards of the SuperPods into a box for each group of the tiers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from superpod.doctor.tiers import GroupState
from superpod.ui.picture import Group, Picture


class Box(NamedTuple):
    """Holds what is shown of one group. The counts are those of the whole group."""

    state: GroupState
    items: "list[Box | Group]"
    superpods: int
    free: int | None
    troubled: int


def nest(whole: Picture, shown: Sequence[Group], *, troubled_first: bool) -> list[Box | Group]:
    """Arrange the cards that are shown. Those that are in no group follow the boxes."""
    items: dict[str, Box | Group] = {group.name: group for group in shown}
    members = {name: [group] for name, group in whole.groups.items()}

    def ordered(found: list[Box | Group]) -> list[Box | Group]:
        return sorted(found, key=lambda item: troubled_first and not item.troubled)

    for state in reversed(whole.tiers):
        below = members[state.name] = [group for name in state.children for group in members[name]]
        if inside := [items.pop(name) for name in state.children if name in items]:
            uses = [mark.use for group in below for mark in group.marks]
            free = None if "unknown" in uses else uses.count("free")
            troubled = sum(group.troubled for group in below)
            items[state.name] = Box(state, ordered(inside), len(below), free, troubled)
    names = [*(state.name for state in whole.tiers), *(group.name for group in shown)]
    return ordered([items[name] for name in names if name in items])


def leaves(items: Sequence[Box | Group], path: str = "") -> Iterator[tuple[Group, str]]:
    """Yield each card with the names of the boxes around it."""
    for item in items:
        if isinstance(item, Box):
            yield from leaves(item.items, f"{path}/{item.state.name}")
        else:
            yield item, path
