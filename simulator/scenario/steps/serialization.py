"""Reads and writes a step of any kind, by the action that its key `do` names."""

from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from simulator.scenario.document import Entries
from simulator.scenario.errors import BadKeyError, quoted, suggestion, unexpected
from simulator.scenario.records import IGNORED_KEYS, adapter, fields_by_key, to_data
from simulator.scenario.steps import DEFAULT_ACTION, STEPS
from simulator.scenario.steps.base import Step

_ACTIONS = {cls: action for action, cls in STEPS.items()}


def _read_step(data: object, info: ValidationInfo) -> Any:
    if not isinstance(data, Entries):
        raise unexpected(data, "a mapping")
    for key in () if "do" in data else data:
        if key not in fields_by_key(Step) and not IGNORED_KEYS.match(key):
            action = key if key in STEPS else "..."
            raise BadKeyError(f"{quoted(key)} needs an action; add `do: {action}`", key)
    given = data.pop("do", DEFAULT_ACTION)
    if not isinstance(given, str):
        raise BadKeyError(str(unexpected(given, "an action")), "do", in_value=True)
    if (action := given.lower()) not in STEPS:
        cause = f"unknown action {quoted(action)}; {suggestion(action, STEPS)}"
        raise BadKeyError(cause, "do", in_value=True)
    return adapter(STEPS[action]).validate_python(data, context=info.context)


def step_data(step: Step) -> dict[str, Any]:
    """Return the step as a file spells it, with its keys in the order in which people read them."""
    data = to_data(step)
    first = {key: data.pop(key) for key in ("at",) if key in data}
    last = {key: data.pop(key) for key in ("for", "expect") if key in data}
    return first | {"do": _ACTIONS[type(step)]} | data | last


AnyStep = Annotated[Step, PlainValidator(_read_step), PlainSerializer(step_data)]
