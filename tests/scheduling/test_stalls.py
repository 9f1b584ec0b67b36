"""The trees and configurations that are errors. e2e/test_stalls.py holds them to real Volcano."""

import msgspec
import pytest

from superpod.api.hypernode import HyperNode
from superpod.api.scheduler import parse_scheduler_config
from superpod.scheduling.configuration import config_faults
from superpod.scheduling.constraint import HyperNodeTree
from superpod.scheduling.plugins import missing_plugins
from superpod.scheduling.trees import tree_problems
from testing.rig import hypernode, parent_hypernode
from testing.scheduler_configs import FATAL, HARMLESS, REFUSED, SWITCHES, WITHOUT_ALLOCATE


def faults(text):
    try:
        config = parse_scheduler_config({"volcano-scheduler.conf": text})
    except ValueError as error:
        return [str(error)]
    missing = missing_plugins(config, "a/b", before_1_14=False)
    return [message for message, _ in config_faults(config)] + [p.message for p in missing]


def test_each_bad_configuration_has_one_fault_that_names_its_cause():
    for phrase, text in (REFUSED | FATAL | SWITCHES | {"allocate": WITHOUT_ALLOCATE}).items():
        assert [phrase.partition(": ")[0] in fault for fault in faults(text)] == [True], phrase
    assert faults(HARMLESS) == []


@pytest.mark.parametrize(
    ("parents", "expected"),
    [
        ([parent_hypernode("p", "a", "a"), parent_hypernode("q", "p", tier=9)], []),
        ([parent_hypernode("p", "a"), parent_hypernode("q", "a")], ["a two-parents"]),
        ([parent_hypernode("p", "p"), parent_hypernode("q", "a", "q")], ["p cycle", "q cycle"]),
        ([parent_hypernode(p, c) for p, c in ("pq", "qr", "rp")], ["p cycle"]),
        ([parent_hypernode("p", "a", tier=1)], ["p invalid"]),
        ([parent_hypernode("p", "a", tier=10**6)], ["p invalid"]),
        ([parent_hypernode("p", "gone")], ["p dangling"]),
        (
            [
                parent_hypernode(p, c, tier=t, tierName="x")
                for p, c, t in (("p", "a", 2), ("q", "p", 3))
            ],
            ["q invalid"],
        ),
    ],
)
def test_the_problems_of_a_tree(parents, expected):
    every = msgspec.convert([hypernode("a", ["a1"]), *parents], list[HyperNode])
    tree = HyperNodeTree({h.metadata.name: h for h in every})
    found = (f"{name} {p.code.removeprefix('hypernode-')}" for name, p in tree_problems(tree))
    assert sorted(found) == expected
    assert tree.top_of("a", 9) in tree.hypernodes
