import networkx as nx
import pytest

from simulator.hardware.fabric import GI, Fabric, FabricError


@pytest.fixture
def fabric():
    fabric = Fabric()
    for domain in "ab":
        fabric.add_domain(domain, 0)
        for number in (1, 2, 3):
            fabric.add_server(f"{domain}{number}", domain)
    return fabric


def test_each_domain_is_a_full_mesh_of_its_own(fabric):
    parts = [fabric.graph.subgraph(nodes) for nodes in nx.connected_components(fabric.graph)]
    assert [(len(part), nx.density(part)) for part in parts] == [(3, 1), (3, 1)]


def test_a_node_with_every_link_cut_has_no_usable_urma_device(fabric):
    fabric.set_link("a1", "a2", up=False)
    assert [server.name for server in fabric.linked("a1")] == ["a3"]
    assert all(fabric.urma_usable("a1").values())
    fabric.set_link("a3", "a1", up=False)
    assert not any(fabric.urma_usable("a1").values())


def test_a_moved_node_leaves_its_memory_relations_behind(fabric):
    fabric.borrow("a2", "a1", "x", GI)
    fabric.share("a3", "region", GI, ["a1", "a2"])
    fabric.move_server("a1", "b")
    assert fabric.servers["a1"].slot == 4
    assert [server.name for server in fabric.linked("a1")] == ["b1", "b2", "b3"]
    assert fabric.servers["a2"].borrows == {}
    assert fabric.domains["a"].regions["region"].importers == ["a2"]


def test_memory_cannot_cross_domains(fabric):
    with pytest.raises(FabricError, match="not two nodes of one UB domain"):
        fabric.borrow("a1", "b1", "x", GI)
