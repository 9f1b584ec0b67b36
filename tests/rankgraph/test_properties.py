"""These tests check generated topologies against references that try every pair and order."""

import itertools
import json

import networkx as nx
from hypothesis import given, settings
from hypothesis import strategies as st

from superpod.rankgraph import Rank, TopoType, crossing_pairs, load, suggest_ring
from superpod.rankgraph.model.graph import GraphWithNotes
from superpod.rankgraph.model.server_builder import ServerBuilder, grouped
from superpod.rankgraph.render.exporting import render
from superpod.rankgraph.ring import hamiltonian
from superpod.rankgraph.ring.crossings import crossing_count
from testing.rank_tables import address, edge, ip, level, table_v1, table_v2, topo

PORTS = st.lists(st.sampled_from(["0/0", "0/1", "1/0"]), min_size=1, max_size=3, unique=True)
PROTOCOLS = st.lists(st.sampled_from(["UB_CTP", "UB_MEM", "ROCE"]), min_size=1, unique=True)


@st.composite
def tables_v1(draw):
    shape = draw(
        st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=3), min_size=1, max_size=3)
    )
    table = table_v1(shape, version := draw(st.sampled_from(["1.0", "1.2"])))
    ranks = itertools.count()
    for server in draw(st.permutations(table["server_list"])):
        if draw(st.booleans()):
            server["host_ip"] = "192.0.2.1"
        for device in draw(st.permutations(server["device"])):
            device["rank_id"] = str(rank := next(ranks))
            if draw(st.booleans()):
                device |= {"host_port": str(rank + 1), "device_ip": f"2001:db8::{rank + 1}"}
                device |= {"backup_device_ip": ip(rank, 11)} if version == "1.2" else {}
    return table


@st.composite
def tables_v2(draw):
    peers = range(draw(st.integers(1, 3)))
    edges = [
        edge(a, draw(PORTS), b, draw(PORTS), draw(PROTOCOLS))
        for a, b in itertools.permutations(peers, 2)
        if draw(st.booleans())
    ]
    for peer in peers:
        edges += [
            edge(peer, draw(PORTS), protocols=draw(PROTOCOLS))
            for _ in range(draw(st.integers(1, 2)))
        ]
    places = st.lists(st.tuples(st.integers(0, 2), st.sampled_from(peers)), min_size=2, unique=True)
    count, numbers, ranks = draw(st.integers(1, 2)), itertools.count(1), []
    for unit, peer in draw(places):
        levels = []
        for layer in [0, *sorted(draw(st.sets(st.sampled_from([1, 3]))))]:
            planes = [draw(st.sampled_from([None, "0", "b"])) for _ in range(count)]
            addresses = [address(ip(next(numbers)), *draw(PORTS), plane=p) for p in planes]
            instance = draw(st.sampled_from("xxy")) if layer else f"u{unit}"
            levels.append(level(layer, instance, *addresses))
        ranks.append((peer, levels))
    return table_v2(ranks), topo(peers, edges)


def reference_v1(table, layer, src, dst):
    homes = {
        server["server_id"]: superpod["super_pod_id"]
        for superpod in table.get("super_pod_list", ())
        for server in superpod["server_list"]
    }
    devices = {int(d["rank_id"]): s | d for s in table["server_list"] for d in s["device"]}
    one, other = devices[src], devices[dst]
    if one["server_id"] == other["server_id"]:
        at, protocol, hop, key = 0, "HCCS", 1, "device_id"
    elif homes and homes[one["server_id"]] == homes[other["server_id"]]:
        at, protocol, hop, key = 1, "HCCS", 2, "super_device_id"
    else:
        at, protocol, hop, key = 2 if homes else 1, "ROCE", 2, "device_ip"
    return {(protocol, hop, (one[key],), (other[key],))} if at == layer else set()


def reference_v2(table, wiring, layer, src, dst):
    one, other = table["rank_list"][src], table["rank_list"][dst]
    levels = [
        {each["net_layer"]: each for each in r["level_list"]}.get(layer) for r in (one, other)
    ]
    if not all(levels) or levels[0]["net_instance_id"] != levels[1]["net_instance_id"]:
        return set()
    found = set()
    for a, b in itertools.product(levels[0]["rank_addr_list"], levels[1]["rank_addr_list"]):
        for e, f in itertools.product(wiring["edge_list"], repeat=2):
            if e is f and "local_b" in e and layer == 0:
                ways = [(1, e, near, e, far) for near, far in ("ab", "ba")]
            elif "local_b" not in e | f and a.get("plane_id", "0") == b.get("plane_id", "0"):
                ways = [(2, e, "a", f, "a")]
            else:
                continue
            for hop, first, near, second, far in ways:
                peers = first[f"local_{near}"], second[f"local_{far}"]
                ours = sorted(set(a["ports"]) & set(first[f"local_{near}_ports"]))
                theirs = sorted(set(b["ports"]) & set(second[f"local_{far}_ports"]))
                fits = ours and theirs and (hop == 1 or len(ours) == len(theirs))
                if fits and peers == (one["local_id"], other["local_id"]):
                    for protocol in set(e["protocols"]) & set(f["protocols"]):
                        found.add((protocol, hop, (a["addr"], *ours), (b["addr"], *theirs)))
    return found


def check(graph, layers_of, reference):
    everyone = range(len(graph.ranks))
    assert [graph.as_rank(rank).layers() for rank in everyone] == list(map(layers_of, everyone))
    for layer in graph.layers():
        present = [rank for rank in everyone if layer in layers_of(rank)]
        instances = graph.instances(layer)
        assert sorted(rank for instance in instances for rank in instance.ranks) == present
        for instance in instances:
            assert {tuple(graph.as_rank(r).ranks(layer)) for r in instance.ranks} == {
                instance.ranks
            }
        assert sum(graph.as_rank(present[0]).instance_sizes(layer)) == len(present)
        for src, dst in itertools.permutations(present, 2):
            links = graph.links(layer, src, dst)
            back = {(k.protocol, k.hop, k.dst, k.src) for k in graph.links(layer, dst, src)}
            assert {(k.protocol, k.hop, k.src, k.dst) for k in links} == back
            plain = [
                (k.protocol, k.hop, (k.src.address, *k.src.ports), (k.dst.address, *k.dst.ports))
                for k in links
            ]
            assert sorted(plain) == sorted(reference(layer, src, dst))
    whole = graph.to_networkx()
    for fabric in (node for node, kind in whole.nodes(data="kind") if kind == "fabric"):
        assert {whole.nodes[node]["kind"] for node in whole[fabric]} == {"rank"}


@given(tables_v1())
def test_tables_1_x_agree_with_the_reference(table):
    count = 1 + (len(table["server_list"]) > 1) + (len(table.get("super_pod_list", ())) > 1)
    check(load(table), lambda _: list(range(count)), lambda *query: reference_v1(table, *query))


@given(tables_v2())
def test_tables_2_0_agree_with_the_reference(files):
    def layers_of(rank):
        return [each["net_layer"] for each in files[0]["rank_list"][rank]["level_list"]]

    check(load(*files), layers_of, lambda *query: reference_v2(*files, *query))


@given(tables_v1())
def test_an_exported_table_reads_back_equal(table):
    graph = load(table)
    pieces, notes = render(GraphWithNotes(graph), "rank-table")
    written = json.loads("".join(pieces))
    assert (written["version"], notes) == ("1.2", [])
    assert load(written) == graph
    for query in itertools.product(range(3), [0], range(1, len(graph.ranks))):
        assert reference_v1(written, *query) == reference_v1(table, *query)
    written["server_list"][0]["device"][0]["device_ip"] = "203.0.113.1"
    assert load(written) != graph


@settings(max_examples=30)
@given(tables_v2())
def test_graphml_reads_back_as_the_networkx_graph(files):
    graph = load(*files)
    read = nx.parse_graphml(
        "".join(render(GraphWithNotes(graph), "graphml")[0]), force_multigraph=True
    )

    def content(g):
        edges = [(sorted(map(str, e[:2])), sorted(e[2].items())) for e in g.edges(data=True)]
        return {str(node): data for node, data in g.nodes(data=True)}, sorted(edges)

    assert content(read) == content(graph.to_networkx())


def gang(places, cuts):
    """`places` has the SuperPod and the server of each rank."""
    ranks = [Rank(super_pod_id=str(pod), server_id=f"{pod}-{server}") for pod, server in places]
    builder = ServerBuilder(ranks)
    superpods = grouped(ranks, lambda rank: rank.super_pod_id)
    for members in superpods.values():
        builder.add_instance(1, members, TopoType.CUSTOM)
    builder.add_cuts((f"{pod}-{one}", f"{pod}-{other}") for pod, one, other in cuts)
    if len(superpods) > 1:
        builder.add_network(2)
    return builder.build()


def crossings(order, places, cuts):
    """Count the ring's crossings, or return None if it uses a cut link."""
    count = 0
    for one, other in zip(order, order[1:] + order[:1], strict=True):
        (pod, a), (other_pod, b) = places[one], places[other]
        if pod == other_pod and (pod, min(a, b), max(a, b)) in cuts:
            return None
        count += pod != other_pod
    return count


@st.composite
def gangs(draw):
    pods = st.sampled_from(draw(st.sampled_from([[0], [0, 0, 0, 1], [0, 0, 1, 2]])))
    places = draw(st.lists(st.tuples(pods, st.integers(0, 4)), min_size=1, max_size=7))
    pairs = itertools.combinations(sorted(set(places)), 2)
    return places, {(p, a, b) for (p, a), (q, b) in pairs if p == q and draw(st.booleans())}


@settings(max_examples=max(400, settings.default.max_examples))
@given(gangs())
def test_no_order_beats_the_suggested_ring(case):
    places, cuts = case
    graph, everyone = gang(places, cuts), range(len(places))
    orders = ((0, *rest) for rest in itertools.permutations(everyone[1:]))
    counts = {crossings(order, places, cuts) for order in orders} - {None}
    ring = suggest_ring(graph)
    assert (ring.crossings, ring.proven) == (min(counts, default=None), True)
    if counts:
        assert sorted(ring.order) == list(everyone)
        assert crossings(ring.order, places, cuts) == ring.crossings
    pairs = [(a, b) for a, b in itertools.combinations(everyone, 2) if places[a][0] != places[b][0]]
    assert (sorted(crossing_pairs(graph)), crossing_count(graph)) == (pairs, len(pairs))


def test_a_ring_through_large_meshes_with_many_cuts():
    places = [(pod, server) for pod in range(3) for server in range(64) for _ in range(2)]
    pairs = itertools.combinations(range(64), 2)
    cuts = {(pod, a, b) for a, b in pairs if (a * b + a + b) % 5 == 0 for pod in range(3)}
    ring = suggest_ring(gang(places, cuts))
    assert (ring.crossings, ring.proven, crossings(ring.order, places, cuts)) == (3, True, 3)


def test_a_search_that_runs_out_says_so(monkeypatch):
    monkeypatch.setattr(hamiltonian, "BUDGET", 0)
    # Two halves of 6 and 7 servers with links only between them: no cycle passes all.
    halves = range(6), range(6, 13)
    cuts = {(0, a, b) for half in halves for a, b in itertools.combinations(half, 2)}
    ring = suggest_ring(gang([(0, server) for server in range(13)], cuts))
    assert (ring.order, ring.proven) == (None, False)
