"""Chooses nodes for pods out of the room that there is."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

from superpod.api.pod import Pod
from superpod.elastic.jobs.partitions import Partitions
from superpod.scheduling.capacity import Slots

# Ascend's scheduler plugin numbers each pod's SuperPod block in this annotation.
_BLOCK = "super-pod-rank"


def pack(room: Slots, count: int) -> Slots:
    """Place that many pods on the fullest nodes first, which leaves the most for the next Job."""
    packed = {}
    for name in sorted(room, key=lambda name: (room[name], name)):
        if count > 0:
            packed[name] = min(count, room[name])
            count -= room[name]
    return packed


@dataclass(frozen=True)
class Units:
    """Describes blocks or partitions: sets of pods that must each stay in one group of nodes."""

    pods: int = 1
    group_of: Callable[[str], str | None] = lambda _: ""
    """Names a node's group. A node without one is of no use."""

    def whole(self, room: Slots, most: int | None = None, within: "Units | None" = None) -> Slots:
        """Return the part of the room that whole units can use, for at most that many pods.

        Each unit may consist of smaller ones `within` it.
        """
        within = within if within and within.pods > 1 else None
        room, choose = (within.whole(room), within.whole) if within else (room, pack)
        usable, left = Slots(), sum(room.values()) if most is None else most
        parts = self._by_group(room).values()
        for part in sorted(parts, key=lambda part: (sum(part.values()), min(part))):
            total = sum(part.values())
            count = min(left, total // self.pods * self.pods)
            usable |= part if count == total else choose(part, count)
            left -= count
        return usable

    def complete_blocks(
        self, room: Slots, staying: Collection[Pod], count: int, within: "Units"
    ) -> Slots | None:
        """Place `count` more pods. A block is only completed where its other pods are."""
        held = Counter(pod.spec.node_name for pod in staying)
        slots = self.whole(held + Counter(room), within=within)
        if sum(slots.values()) < (len(staying) + count) // self.pods * self.pods:
            return None
        if self.pods > 1 and not self._has_room_for(staying, slots, _BLOCK):
            return None
        if within.pods > 1 and not within._has_room_for(staying, slots):
            return None
        return pack(dict(Counter(slots) - held), count)

    def complete_partitions(
        self, room: Slots, staying: Collection[Pod], count: int
    ) -> Slots | None:
        """Place `count` more pods. Volcano completes a partition only where its pods are."""
        parts, chosen, unbegun = self._by_group(room), Counter[str](), 0
        for pods in Partitions(self.pods).incomplete(staying, count):
            if not pods:
                unbegun += self.pods
                continue
            home, *others = {self.group_of(pod.spec.node_name) for pod in pods}
            slots = pack(Counter(parts.get(home or "", {})) - chosen, self.pods - len(pods))
            if others or sum(slots.values()) < self.pods - len(pods):
                return None
            chosen.update(slots)
        slots = self.whole(Counter(room) - chosen, unbegun)
        return dict(chosen + Counter(slots)) if sum(slots.values()) == unbegun else None

    def _has_room_for(self, staying: Collection[Pod], slots: Slots, mark: str = "") -> bool:
        """Tell whether each group has the slots for all of the units that have pods in it.

        Pods that differ in the annotation `mark` belong to different units.
        """
        marks, parts = defaultdict[str | None, list[str]](list), self._by_group(slots)
        for pod in staying:
            marks[self.group_of(pod.spec.node_name)].append(pod.metadata.annotations.get(mark, ""))
        return all(
            sum(parts.get(group or "", {}).values())
            >= max(len(own), len({*own} - {""}) * self.pods)
            for group, own in marks.items()
        )

    def _by_group(self, room: Slots) -> dict[str, Slots]:
        parts = defaultdict[str, Slots](dict)
        for name, slots in room.items():
            if (group := self.group_of(name)) is not None:
                parts[group][name] = slots
        return parts
