"""Tracks the settings of the hardware that overlapping steps have changed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclass(eq=False)
class _Override(Generic[T]):
    value: T


class Overrides:
    """Gives each setting the value of the latest step that is still in force.

    A step without `for` ends all the steps before it.
    """

    def __init__(self) -> None:
        # The key has the `id()` of a cable, server or device. Keeping that object keeps it unique.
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
