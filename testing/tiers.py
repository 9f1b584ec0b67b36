"""Tier labels for tests, and a reading of the HyperNodes as a tree."""

from superpod.topology.tiers.setting import parse_tier_labels

RACK, ZONE = "example.com/rack", "example.com/zone"
RACKS = parse_tier_labels(f"rack={RACK}")
RACKS_AND_ZONES = parse_tier_labels(f"rack={RACK},zone={ZONE}")


def children_of(hypernode):
    members = hypernode["spec"]["members"]
    return [m["selector"]["exactMatch"]["name"] for m in members if m["type"] == "HyperNode"]


def upper_tree(hypernodes):
    """The children of each HyperNode above tier 1, all without the `hn-` of their names."""
    return {
        name.removeprefix("hn-"): " ".join(child.removeprefix("hn-") for child in children_of(h))
        for name, h in hypernodes.items()
        if h["spec"]["tier"] > 1
    }


def flaws(hypernodes):
    """What Volcano cannot bear: a child that is missing, or that has two parents."""
    named = [child for hypernode in hypernodes.values() for child in children_of(hypernode)]
    missing = [f"{child} is missing" for child in named if child not in hypernodes]
    return missing + [f"{child} has two parents" for child in named if named.count(child) > 1]
