"""Reads one step from the words of a command line: ACTION KEY=VALUE..."""

from collections.abc import Sequence

from simulator.scenario.document import Item
from simulator.scenario.errors import ScenarioError, quoted
from simulator.scenario.reading import Reader
from simulator.scenario.steps.base import Step
from simulator.scenario.steps.serialization import AnyStep

_NOT_HERE = {
    "do": "the action is the first word, without a key",
    "at": "the step happens now, so it takes no `at`",
    "expect": "`expect` only works in a scenario file, with `superpod-sim run`",
}


def read_step(words: Sequence[str]) -> Step:
    """Raise `ScenarioError` as for a file. A value with commas is a list."""
    action, *settings = words
    values = {"do": _item(action)}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise ScenarioError(f"{quoted(setting)} is not KEY=VALUE, as in node=node1")
        if key in _NOT_HERE or key in values:
            raise ScenarioError(_NOT_HERE.get(key, f"the key {quoted(key)} is given twice"))
        parts = [_item(part) for part in value.split(",")]
        values[key] = Item(1, 1, parts) if parts[1:] else parts[0]
    step: Step = Reader().read(Item(1, 1, {k: (_item(k), v) for k, v in values.items()}), AnyStep)
    return step


def _item(text: str) -> Item:
    return Item(1, 1, text.strip())
