"""These tests follow the tiers and the partitions of a running gang into its graph."""

import itertools

import pytest

from simulator.rankgraph import scenario_graph
from simulator.scenario.loading import parse
from superpod.api.node import Node, NodeLabels, NodeMeta
from superpod.api.superpod import Parent
from superpod.kube.api import Api
from superpod.rankgraph import Rank, crossing_pairs, load, suggest_ring
from superpod.rankgraph.live.cluster import job_graph
from superpod.rankgraph.live.from_membership import graph_from_membership
from superpod.rankgraph.render import results, text
from superpod.rankgraph.render.rank_table import rank_table
from superpod.rankgraph.render.svg import svg
from superpod.topology.membership.model import Inputs, Membership
from superpod.topology.tiers.tree import TierTree
from tests.doctor.conftest import healthy  # noqa: F401
from tests.doctor.tiers import make_tiers, partitioned


def build(*chains):
    """Each chain is a SuperPod of one rank, with a letter for its group of each tier, or `-`."""
    nodes = {
        f"n{n}": Node(NodeMeta(f"n{n}", labels=NodeLabels(str(n)))) for n in range(len(chains))
    }
    tree = {
        f"superpod-{n}": tuple(
            Parent(name, tier, "t", "l", name) for tier, name in enumerate(chain, 2) if name != "-"
        )
        for n, chain in enumerate(chains)
    }
    ranks = [
        Rank(
            server_id=f"n{n}",
            super_pod_id=str(n),
            device_id=0,
            super_device_id=n,
            device_ip=f"192.0.2.{n + 1}",
        )
        for n in range(len(chains))
    ]
    membership = Membership.of(Inputs(nodes, {}, {}), (), (), 0, 900)
    return graph_from_membership(ranks, membership, TierTree(tree))


@pytest.mark.parametrize(
    ("chains", "layers", "notes"),
    [
        (["aX"], [], 0),
        (["", ""], ["cluster"], 0),
        (["aX", "aX"], ["a"], 0),
        (["aX", "bX", "aX"], ["a b", "X"], 0),
        (["aX", "bY"], ["a b", "X Y", "cluster"], 0),
        (["-X", "-X"], ["(superpod-0) (superpod-1)", "X"], 1),
        (["a", "bX", ""], ["a b (superpod-2)", "(a) X (superpod-2)", "cluster"], 2),
        (["abcdefgh", "ijklmnoh"], ["a i", "b j", "c k", "d l", "e m", "cluster"], 1),
    ],
)
def test_each_tier_is_the_layer_of_its_number(chains, layers, notes):
    result = build(*chains)
    graph, pairs = result.graph, list(itertools.combinations(range(len(chains)), 2))
    assert [" ".join(i.name for i in graph.instances(n)) for n in graph.layers()[2:]] == layers
    assert len(result.notes) == notes
    assert list(crossing_pairs(graph)) == pairs
    for src, dst in pairs:
        lowest = next(n for n in graph.layers() if dst in graph.as_rank(src).ranks(n))
        links = [(n, link.protocol) for n in graph.layers() for link in graph.links(n, src, dst)]
        assert links == [(lowest, "ROCE")]


def test_the_ring_enters_each_group_once_and_the_exports_work():
    graph = build("aX", "cY", "bX", "aX", "cY", "bX").graph
    ring = suggest_ring(graph)
    assert (ring.order, ring.crossings) == ((0, 3, 2, 5, 1, 4), 6)
    table, notes = rank_table(graph)
    assert load(table).as_rank(0).instance_sizes(1) == [1] * 6
    assert notes == ["A rank table 1.2 cannot hold the tiers above the SuperPods."]
    assert "Layer 3: 2 instances" in "".join(svg(graph))


def test_a_scenario_has_the_tiers_of_the_moment():
    scenario = b"""
    version: 1
    controller: {tierLabels: rack=x.io/rack}
    superPods:
      - {superPodId: 0, nodes: 1, labels: {x.io/rack: a}}
      - {superPodId: 1, nodes: 1, labels: {x.io/rack: b}}
    timeline:
      - {at: 1m, do: label-tier, key: x.io/rack, value: a, nodes: [node2]}
      - {at: 2m, do: label-tier, key: x.io/rack, nodes: [node2]}
      - {at: 3m, do: set-tiers, tierLabels: none}
    """
    graphs = (scenario_graph(parse(scenario, "test"), at, ()).graph for at in (0, 150, None))
    names = [[instance.name for instance in graph.instances(2)] for graph in graphs]
    assert names == [["hn-t2-a", "hn-t2-b"], ["hn-t2-a"], ["cluster"]]


async def test_a_running_gang_has_the_clusters_tiers_and_its_own_partitions(healthy):  # noqa: F811
    await make_tiers(healthy)
    partitioned(healthy, ["a1", "a2"], ["a3", "b1"], ["b2", "c1"])
    result = await job_graph(Api(healthy.api.connect("cli")), "default/gang", [], 900)
    rows = [row.split() for row in text.overview_text(results.overview(result)).splitlines()]
    assert rows[10:18] == [
        ["2", "hn-t2-r1", "CLOS", "5", "0-4"],
        ["2", "hn-t2-r2", "CLOS", "1", "5"],
        ["3", "hn-t3-east", "CLOS", "6", "0-5"],
        [],
        ["PARTITION", "LAYER", "INSTANCE", "RANKS"],
        ["w-0", "1", "0", "0-1"],
        ["w-1", "2", "hn-t2-r1", "2-3"],
        ["w-2", "3", "hn-t3-east", "4-5"],
    ]
