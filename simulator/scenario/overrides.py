"""Settings of the hardware that several steps hold at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclass(eq=False)
class _Override(Generic[T]):
    value: T


class Overrides:
    """The latest step that is still in force decides. One without `for` ends all before it."""

    def __init__(self) -> None:
        # By the identity of a cable, server or device, which is kept here so that it stays unique.
        self._stacks: dict[tuple[int, str], tuple[object, list[_Override[Any]]]] = {}

    def set(
        self, thing: object, setting: str, old: T, new: T, apply: Callable[[T], None], lasts: bool
    ) -> Callable[[], None]:
        """Apply the new value, and return the function that withdraws it."""
        apply(new)
        _, stack = self._stacks.setdefault((id(thing), setting), (thing, [_Override(old)]))
        if not lasts:
            stack.clear()
        stack.append(override := _Override(new))

        def withdraw() -> None:
            if override in stack[1:]:
                stack.remove(override)
                apply(stack[-1].value)

        return withdraw
