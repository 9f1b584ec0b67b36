import msgspec
import pytest

from superpod.api.hypernode import HyperNode
from superpod.scheduling.constraint import Constraint, HyperNodeTree
from testing.rig import hypernode, parent_hypernode

TREE = [
    *(hypernode(name, [f"{name}1"]) for name in "abc"),
    parent_hypernode("row", "a", "b", tier=3, tierName="row"),
]


def groups(constraint, objects=TREE):
    hypernodes = {h["metadata"]["name"]: msgspec.convert(h, HyperNode) for h in objects}
    return HyperNodeTree(hypernodes).groups(constraint)


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        (Constraint("hard", 2), {"a1": "a", "b1": "b", "c1": "c"}),
        (Constraint("hard", 3), {"a1": "row", "b1": "row", "c1": "c"}),
        (Constraint("hard", tier_name="row"), {"a1": "row", "b1": "row", "c1": "c"}),
        (Constraint("hard", 4), None),
        (Constraint("hard", tier_name="hall"), None),
        (Constraint("hard"), None),
        (Constraint("soft", 3), None),
    ],
)
def test_the_groups_that_a_constraint_leaves(constraint, expected):
    assert groups(constraint) == expected


def test_a_tree_with_a_cycle_or_a_missing_child_is_still_read():
    broken = [TREE[0], parent_hypernode("x", "y", "gone"), parent_hypernode("y", "x", "a")]
    assert groups(Constraint("hard", 2), broken) == {"a1": "x"}
