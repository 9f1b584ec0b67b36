"""Works out one SuperPod's value in each tier from the labels of its members."""

from collections.abc import Mapping, Sequence

from superpod.api.config import TierLabel
from superpod.output.wording import listing
from superpod.topology.index import Index
from superpod.topology.status.verdict import Verdict, summarize

Values = Mapping[str, str]
"""These are a SuperPod's values, by the name of the tier. A tier that is unknown is left out."""


def read_labels(
    tiers: Sequence[TierLabel], members: Mapping[str, Mapping[str, str]], before: Values
) -> tuple[Values, Verdict]:
    """Return the values, and the condition `TiersConsistent`. `members` has each one's labels.

    A SuperPod keeps its earlier value until its members agree on another, or all contradict it.
    So it moves once during a relabel, and a label that is lost takes it out of no group.
    """
    values: dict[str, str] = {}
    disagreeing: dict[tuple[str, str], list[str]] = {}
    missing: dict[tuple[str, str], list[str]] = {}
    for tier in tiers:
        nodes = Index[str]()
        for name, labels in members.items():
            nodes.add(labels.get(tier.label, ""), name)
        found, value = sorted(filter(None, nodes)), before.get(tier.name)
        if len(found) == 1:
            value = found[0]
        elif found and value not in found:
            value = None
        if value:
            values[tier.name] = value
        outcome = f"it counts as {tier.name} {value}" if value else f"it is in no {tier.name}"
        if len(found) > 1:
            heading = f"its nodes disagree about {tier.label}, and {outcome}"
            disagreeing["LabelsDisagree", heading] = [f"{v} ({listing(nodes[v])})" for v in found]
        missing["LabelMissing", f"{outcome}, and these nodes lack {tier.label}"] = nodes[""]
    places = ", ".join(f"{name} {value}" for name, value in values.items())
    fine = Verdict("True", "Consistent", f"all of its nodes are in {places}")
    return values, summarize("False", disagreeing | missing) or fine
