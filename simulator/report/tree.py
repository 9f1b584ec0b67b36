"""Draws the tiers above the SuperPods as indented text."""

from collections.abc import Sequence

from simulator.run.result import SuperPodState


def tree_lines(states: Sequence[SuperPodState]) -> list[str]:
    """Give a line for each group and each SuperPod, or none if no tiers are set."""
    if not any("TiersConsistent" in state.conditions for state in states):
        return []
    lines: dict[tuple[str, ...], str] = {}
    for state in states:
        path: tuple[str, ...] = ()
        for parent in reversed(state.parents):
            path += (parent.name,)
            lines[path] = f"{parent.tier_name} {parent.value} ({parent.name})"
        doubt = state.conditions.get("TiersConsistent") == "False"
        lines[*path, state.name] = state.name + (" (TiersConsistent=False)" if doubt else "")
    return ["  " * (len(path) - 1) + text for path, text in sorted(lines.items())]
