"""The search for the largest mesh and the choice of nodes, against trying every subset."""

import itertools
import random

import networkx
from hypothesis import given
from hypothesis import strategies as st

from superpod.api.node import Node, NodeCondition, NodeMeta, NodeStatus
from superpod.topology.directory import Directory
from superpod.topology.fabric.meshes import heaviest_linked
from superpod.topology.fabric.model import Fabric
from superpod.topology.quarantine.causes import Cause
from superpod.topology.quarantine.choice import Chooser

NAMES = [f"n{number}" for number in range(8)]
CUTS = st.sets(st.sampled_from(list(itertools.combinations(NAMES, 2))))
READY = NodeStatus(conditions=(NodeCondition("Ready", "True"),))


def meshes(cuts):
    subsets = (set(s) for size in range(9) for s in itertools.combinations(NAMES, size))
    return [subset for subset in subsets if not any(subset >= {*cut} for cut in cuts)]


@given(CUTS, st.fixed_dictionaries(dict.fromkeys(NAMES, st.integers(1, 9))))
def test_no_mesh_is_heavier(cuts, weights):
    found = heaviest_linked(weights, cuts)
    assert found in meshes(cuts)
    assert sum(map(weights.get, found)) == max(sum(map(weights.get, m)) for m in meshes(cuts))


def test_the_search_is_exact_in_a_mesh_of_32():
    for seed in range(50):
        graph = networkx.gnp_random_graph(32, (seed + 1) / 100, seed)
        cuts = [(str(one), str(other)) for one, other in graph.edges]
        _, size = networkx.max_weight_clique(networkx.complement(graph), None)
        assert len(heaviest_linked(dict.fromkeys(map(str, graph), 1), cuts)) == size


def test_the_search_ends_with_a_true_mesh_however_many_links_are_cut():
    names = [f"n{number}" for number in range(256)]
    cuts = random.Random(0).sample(list(itertools.combinations(names, 2)), 1500)
    found = heaviest_linked(dict.fromkeys(names, 1), cuts)
    assert found
    assert not any(found >= {*cut} for cut in cuts)


@given(CUTS, st.sets(st.sampled_from(NAMES)))
def test_the_fewest_nodes_are_chosen_and_of_those_the_idle_ones(cuts, busy):
    nodes = {name: Node(NodeMeta(name), READY) for name in NAMES}
    chooser = Chooser(Fabric([], Directory()), nodes, {}, (), lambda name: name not in busy)
    chosen = chooser.choose([Cause(0, cut, "LinkMissing", "", True) for cut in sorted(cuts)], ())
    rest = set(NAMES) - chosen.keys()
    assert rest in meshes(cuts)
    assert (len(rest), len(rest & busy)) == max((len(m), len(m & busy)) for m in meshes(cuts))
