"""These tests cover the answers that HCCL's manual and code give, and the model's rules."""

import itertools
import sys

import pytest

from superpod.rankgraph import (
    AddressType,
    Builder,
    Interface,
    Location,
    Protocol,
    RankGraphError,
    TopoType,
    load,
    validate,
)
from testing.rank_tables import (
    address,
    edge,
    example,
    ip,
    level,
    meshes,
    table_v1,
    table_v2,
    topo,
)


def ends(ranks, protocol=Protocol.HCCS, **more):
    return [Interface(rank, (protocol,), **more) for rank in ranks]


def protocols(graph, src, dst):
    return [[link.protocol for link in graph.links(layer, src, dst)] for layer in range(3)]


@pytest.fixture
def six():
    builder = Builder(6)
    builder.add_instance(0, [3, 4, 5], TopoType.CLOS)
    builder.add_fabric(0, ends([3, 4, 5]))
    builder.add_instance(0, [0, 1, 2], TopoType.MESH_1D)
    builder.add_mesh(0, ends([0, 1, 2]))
    builder.add_instance(1, range(6), TopoType.CLOS)
    builder.add_fabric(1, ends(range(6), Protocol.ROCE))
    return builder


@pytest.mark.parametrize(
    ("rank", "inner", "kind", "hop"), [(0, [0, 1, 2], "1DMESH", 1), (3, [3, 4, 5], "CLOS", 2)]
)
def test_the_six_ranks_of_the_manual(six, rank, inner, kind, hop):
    view = six.build().as_rank(rank)
    assert (view.rank_id, view.rank_size, view.heterog_mode) == (rank, 6, 0)
    assert view.layers() == [0, 1]
    assert [view.ranks(0), view.ranks(1)] == [inner, [0, 1, 2, 3, 4, 5]]
    assert [view.rank_count(0), view.rank_count(1)] == [3, 6]
    assert [view.instance_sizes(0), view.instance_sizes(1)] == [[3, 3], [6]]
    assert [view.topo_type(0), view.topo_type(1)] == [kind, "CLOS"]
    assert [link.hop for link in view.links(0, rank, rank + 1)] == [hop]
    assert view.links(0, 0, 3) == view.links(1, rank, rank) == []


def test_a_mesh_without_ids_is_topo_instance_0():
    view = load(*meshes(8)).as_rank(5)
    assert (view.topo_instances(0), view.ranks(0, 0)) == ([0], list(range(8)))
    assert (view.topo_type(0, 0), view.topo_type(0)) == ("1DMESH", "CUSTOM")
    assert [end.ports for end in view.endpoints(0, 0)] == [(f"0/{n}",) for n in range(8) if n != 5]


def test_links_on_atlas_a3():
    graph = load(example("two-superpods"))
    assert protocols(graph, 0, 1) == [["HCCS"], [], []]
    assert protocols(graph, 0, 2) == [[], ["HCCS"], []]
    assert protocols(graph, 0, 4) == [[], [], ["ROCE"]]
    assert [graph.as_rank(0).topo_type(n) for n in range(3)] == ["910_93", "CLOS", "CLOS"]
    ((hccs,), (roce,)) = graph.links(1, 0, 3), graph.links(2, 0, 5)
    assert (hccs.dst.address, hccs.dst.address_type) == ("3", AddressType.ID)
    assert (roce.src.address, roce.dst.address) == ("192.0.2.10", "192.0.2.31")


def test_which_layers_a_table_1_x_has():
    assert load(table_v1([[8]])).layers() == [0]
    assert load(table_v1([[2, 2]])).layers() == [0, 1]
    a2 = load(table_v1([[2, 2]], "1.0"))
    assert a2.as_rank(0).topo_type(0) == "1DMESH"
    assert protocols(a2, 0, 1) == [["HCCS"], [], []]
    assert protocols(a2, 0, 2) == [[], ["ROCE"], []]
    with pytest.raises(RankGraphError, match="rank 0 has no layer 3"):
        a2.links(3, 0, 1)
    with pytest.raises(RankGraphError, match="rank 0 has no layer 2"):
        a2.as_rank(0).ranks(2)
    for rank in (4, -1):
        with pytest.raises(RankGraphError, match=f"no rank {rank}; the ranks are 0 to 3"):
            a2.links(0, 0, rank)


def test_without_super_device_ids_it_is_server_mode():
    table = table_v1([[1], [1, 1]])
    for server in table["server_list"]:
        del server["device"][0]["super_device_id"]
    assert protocols(load(table), 1, 2) == [[], ["ROCE"], []]
    assert [(f.severity, f.path) for f in validate(table)] == [("warning", "$.super_pod_list")]


def test_mixed_hardware_is_heterogeneous():
    table = table_v1([[1, 1]], "1.0")
    for kinds, mode in ((["800I-A2-32G", "800I-A3"], 1), (["800I-A2-32G", "800I-A2-64G"], 0)):
        for server, kind in zip(table["server_list"], kinds, strict=True):
            server["hardware_type"] = kind
        assert load(table).as_rank(0).heterog_mode == mode


def test_two_servers_on_ub():
    graph = load(example("ub-table"), example("ub-topo"))
    view = graph.as_rank(0)

    def links(*query):
        return [(link.protocol, link.hop) for link in view.links(*query)]

    assert links(0, 0, 1) == [("UB_CTP", 1), ("UB_MEM", 1)]
    assert links(0, 0, 2) == []
    assert links(1, 0, 2) == links(1, 0, 1) == [("UB_CTP", 2), ("UB_MEM", 2)]
    assert (links(1, 2, 3), len(graph.links(1, 2, 3))) == ([], 2)
    assert view.endpoint_count(1, 0) == 2
    infos = {(end.bw_coeff, end.die_id, end.location) for end in view.endpoints(1, 0)}
    assert infos == {(2, 0, Location.DEVICE)}
    with pytest.raises(RankGraphError, match="no layer 2"):
        view.links(2, 0, 1)
    with pytest.raises(RankGraphError, match="no topo instance 7"):
        view.endpoints(1, 7)


def test_a_rank_of_a_2d_mesh_is_in_its_row_and_its_column_and_nothing_is_forwarded():
    lines = {0: (0, 1, "0/0"), 1: (2, 3, "0/0"), 2: (0, 2, "1/0"), 3: (1, 3, "1/0")}
    edges = [edge(a, [p], b, [p], topo_instance_id=n) for n, (a, b, p) in lines.items()]
    table = table_v2([(n, [level(0, "u", address(ip(n + 1), "0/0", "1/0"))]) for n in range(4)])
    view = load(table, topo(range(4), edges)).as_rank(1)
    assert {n: view.ranks(0, n) for n in view.topo_instances(0)} == {0: [0, 1], 3: [1, 3]}
    assert [end.die_id for n in (0, 3) for end in view.endpoints(0, n)] == [0, 1]
    assert view.links(0, 1, 2) == []


def test_eids_host_ports_and_a_rank_alone_in_its_unit():
    def rank(n):
        eid = {"addr_type": "EID", "addr": f"{0xAB + n:032X}", "ports": ["d2h"]}
        return 0, [level(0, f"u{n}"), level(3, "all", eid)]

    wiring = topo([0], [edge(0, ["d2h"], protocols=["UBG", "UB_TP"], position="HOST")])
    view = load(table_v2([rank(0), rank(1)]), wiring).as_rank(0)
    assert (view.layers(), view.topo_instances(0), view.topo_type(0, 0)) == ([0, 3], [0], "1DMESH")
    first, second = view.links(3, 0, 1)
    assert (first.protocol, second.protocol) == ("UBC_TP", "UB_RTP")
    assert (first.dst.address, first.dst.address_type) == (f"{0xAC:032x}", "EID")
    assert (first.dst.location, first.dst.die_id) == ("HOST", None)


def test_the_spare_takes_over_the_edges_of_the_peer_that_it_replaces():
    square = [(0, 1, "0/0"), (8, 9, "0/0"), (0, 8, "1/0"), (1, 9, "1/0")]
    spare_ports = [[f"{plane}/{n + 4}" for n in range(4)] for plane in range(4)]
    edges = [edge(a, [port], b, [port]) for a, b, port in square]
    for plane in range(4):
        edges += [edge(n, [f"{plane}/1"], topo_instance_id=plane) for n in (0, 1, 8, 9)]
        edges.append(edge(64, spare_ports[plane], topo_instance_id=plane))
    ordinary = ["0/0", "1/0", "0/1", "1/1", "2/1", "3/1"]
    ranks = [(n, [level(0, "u", address(ip(n + 1), *ordinary))]) for n in (0, 8, 9)]
    ranks.append((64, [level(0, "u", address(ip(99), *itertools.chain(*spare_ports)))]))
    table, wiring = table_v2(ranks), topo([0, 1, 8, 9, 64], edges)
    table["rank_list"][3]["replaced_local_id"] = 1
    graph = load(table, wiring)
    found = [[(k.hop, *k.src.ports, *k.dst.ports) for k in graph.links(0, n, 3)] for n in range(3)]
    assert found == [[(1, "0/1", "0/4")], [], [(1, "2/1", "2/5")]]
    table["rank_list"][3]["level_list"][0]["rank_addr_list"][0]["ports"].remove("2/5")
    with pytest.raises(RankGraphError, match="peer 9 has no addressed port to the spare"):
        load(table, wiring)


def test_the_enums_have_hccls_numbers():
    assert [kind.code for kind in TopoType] == [0, 1, 2, 3, 4, 5]
    assert (TopoType("910_93").code, Protocol("UB_MEM").code, AddressType("EID").code) == (2, 6, 3)
    assert [protocol.code for protocol in Protocol] == [*range(10), -1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda b: b.add_fabric(1, [*ends([0]), "fabric"]), "only to the interfaces of ranks"),
        (lambda b: b.add_fabric(1, ends([0, "fabric"])), "'fabric' is no rank"),
        (lambda b: b.add_fabric(1, ends([0]) + ends([1], Protocol.ROCE)), "shared protocol"),
        (lambda b: b.add_fabric(1, ends([0]) + ends([1], ports=("0/0",))), "equal port counts"),
        (lambda b: b.add_fabric(0, ends([2, 3])), "cannot join two instances"),
        (lambda b: b.add_fabric(2, ends([0])), "no rank of an instance of layer 2"),
        (lambda b: b.add_mesh(0, []), "at least one rank"),
        (lambda b: b.add_edge(0, *ends([1, 1])), "to itself"),
        (lambda b: b.add_instance(1, [2], TopoType.CLOS), "in two instances"),
        (lambda b: b.add_instance(2, [6], TopoType.CLOS), "no rank 6"),
        (lambda b: b.add_instance(8, [0], TopoType.CLOS), "0 to 7"),
        (lambda _: Builder(2).build(), "rank 0 is in no instance of layer 0"),
        (lambda _: Builder(65_537), "1 to 65536 ranks"),
    ],
)
def test_the_builder_refuses_what_breaks_the_model(six, change, cause):
    with pytest.raises(RankGraphError, match=cause):
        change(six)
    graph = six.build()
    assert (graph.layers(), graph.to_networkx().number_of_edges()) == ([0, 1], 3 + 3 + 6)


def calls(work):
    counter = itertools.count()
    sys.setprofile(lambda *_: next(counter))
    try:
        work()
    finally:
        sys.setprofile(None)
    return next(counter)


@pytest.mark.parametrize("files", [meshes, lambda count: [table_v1([[8] * (count // 8)])]])
def test_loading_is_linear_and_a_link_query_is_constant(files):
    small, large = files(64), files(512)
    assert calls(lambda: load(*large)) <= 8 * calls(lambda: load(*small))
    graphs = load(*small), load(*large)
    assert all(graph.links(1, 0, 63) for graph in graphs)
    assert calls(lambda: graphs[0].links(1, 0, 63)) == calls(lambda: graphs[1].links(1, 0, 511))
