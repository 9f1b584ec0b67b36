"""Lists the policies that a plan compares. Each adds one feature to the one before it."""

from typing import NamedTuple


class Policy(NamedTuple):
    name: str
    title: str
    constraints: bool
    quarantine: bool
    elastic: bool


POLICIES = {
    policy.name: policy
    for policy in (
        Policy("none", "No HyperNodes", constraints=False, quarantine=False, elastic=False),
        Policy("constraints", "Constraints", constraints=True, quarantine=False, elastic=False),
        Policy("quarantine", "+ Quarantine", constraints=True, quarantine=True, elastic=False),
        Policy("elastic", "+ Elastic", constraints=True, quarantine=True, elastic=True),
    )
}


def parse_policies(text: str) -> list[Policy]:
    """Read names that are joined by commas, and give the policies in their usual order."""
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in POLICIES:
            raise ValueError(f"{name!r} is not one of {', '.join(POLICIES)}")
    return [policy for policy in POLICIES.values() if policy.name in names]
