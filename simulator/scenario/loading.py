"""Finds a scenario, reads it, and checks that it can be played."""

from collections.abc import Callable
from importlib import resources
from pathlib import Path

from simulator.scenario import document
from simulator.scenario.checks import check
from simulator.scenario.errors import ScenarioError, suggestion
from simulator.scenario.model import Scenario
from simulator.scenario.planning_checks import check_for_timeline
from simulator.scenario.reading import Reader
from simulator.scenario.setup import VERSION
from superpod.runtime.errors import UsageError

_LIBRARY = resources.files("simulator.scenario") / "library"


def built_in_names() -> list[str]:
    return sorted(entry.name.removesuffix(".yaml") for entry in _LIBRARY.iterdir())


def built_in_text(name: str) -> bytes:
    if name not in built_in_names():
        raise UsageError(f"no built-in scenario {name!r}; {suggestion(name, built_in_names())}")
    return (_LIBRARY / f"{name}.yaml").read_bytes()


def load(source: str, check_use: Callable[[Scenario], None] = check_for_timeline) -> Scenario:
    """Read a file, standard input for `-`, or a built-in scenario. Raise `UsageError` if bad.

    `check_use` refuses what is valid, but what the command at hand cannot play.
    """
    try:
        with open(0, "rb", closefd=False) if source == "-" else Path(source).open("rb") as file:
            data = file.read(document.LARGEST_FILE + 1)
    except OSError as error:
        if source not in built_in_names():
            bare = isinstance(error, FileNotFoundError) and Path(source).stem == source
            hint = f", nor a built-in scenario; {suggestion(source, built_in_names())}"
            raise UsageError(f"{source}: {error.strerror}{hint if bare else ''}") from None
        data = built_in_text(source)
    return parse(data, "standard input" if source == "-" else source, check_use)


def parse(
    data: bytes, origin: str, check_use: Callable[[Scenario], None] = lambda _: None
) -> Scenario:
    reader = Reader()
    try:
        root = document.parse(data)
        _check_version(root)
        scenario: Scenario = reader.read(root, Scenario)
        check(scenario)
        check_use(scenario)
    except ScenarioError as error:
        place = reader.place_of(error)
        where = f"{origin}:{place.line}:{place.column}" if place else origin
        raise UsageError(f"{where}: {error}") from None
    return scenario


def _check_version(root: document.Item) -> None:
    """Check the version before any other key, since a later one may have keys that we lack."""
    if isinstance(root.value, dict) and "version" in root.value:
        item = root.value["version"][1]
        if isinstance(item.value, str) and item.value.removesuffix(".0") != str(VERSION):
            cause = f"this release reads scenario version {VERSION}, not {item.value[:20]!r}"
            raise ScenarioError(cause, item)
