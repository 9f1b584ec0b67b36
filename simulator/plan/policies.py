"""Lists the policies that a plan compares. Each adds one feature to the one before it."""

from typing import NamedTuple


class Policy(NamedTuple):
    name: str
    title: str
    meaning: str
    constraints: bool = False
    quarantine: bool = False
    elastic: bool = False


POLICIES = {
    policy.name: policy
    for policy in (
        Policy("none", "No HyperNodes", "The scheduler places a Job's pods on any nodes"),
        Policy("constraints", "Constraints", "Each Job has its hard constraint", True),
        Policy(
            "quarantine", "+ Quarantine", "Nodes with broken fabric are tainted too", True, True
        ),
        Policy("elastic", "+ Elastic", "Jobs are also moved and resized", True, True, True),
    )
}


def parse_policies(text: str) -> list[Policy]:
    """Read names that are joined by commas, and give the policies in their usual order."""
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in POLICIES:
            raise ValueError(f"{name!r} is not one of {', '.join(POLICIES)}")
    return [policy for policy in POLICIES.values() if policy.name in names]
