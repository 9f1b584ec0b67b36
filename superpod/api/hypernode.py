"""Volcano's HyperNode, without the status, which belongs to Volcano."""

from typing import Any, Literal

from superpod.api.meta import Model, ObjectMeta


class ExactMatch(Model, frozen=True, gc=False):
    name: str = ""


class Selector(Model, frozen=True, gc=False):
    exact_match: ExactMatch | None = None
    regex_match: dict[str, Any] | None = None
    label_match: dict[str, Any] | None = None


class HyperNodeMember(Model, frozen=True, gc=False):
    type: str
    selector: Selector = Selector()


def member(kind: Literal["Node", "HyperNode"], name: str) -> HyperNodeMember:
    return HyperNodeMember(kind, Selector(ExactMatch(name)))


class HyperNodeSpec(Model, frozen=True):
    tier: int
    tier_name: str | None = None
    members: tuple[HyperNodeMember, ...] = ()


class HyperNode(Model, frozen=True):
    metadata: ObjectMeta
    spec: HyperNodeSpec | None = None

    @property
    def node_names(self) -> list[str]:
        """The Nodes that it names outright."""
        return self._named("Node")

    @property
    def child_names(self) -> list[str]:
        """The HyperNodes that it names outright. Volcano links a child in no other way."""
        return self._named("HyperNode")

    def _named(self, kind: str) -> list[str]:
        members = self.spec.members if self.spec else ()
        return [
            member.selector.exact_match.name
            for member in members
            if member.type == kind and member.selector.exact_match
        ]
