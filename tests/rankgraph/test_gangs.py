"""These tests build graphs from pods, reports and scenarios."""

import json

import msgspec
import pytest

from simulator.rankgraph import scenario_graph
from simulator.scenario.loading import parse
from superpod.api.matrixmetric import (
    DeviceHealth,
    FailedRead,
    MatrixMetric,
    OwnLink,
    Peer,
    Report,
    ReportMeta,
    Topology,
    UrmaHealth,
)
from superpod.api.meta import to_time
from superpod.api.node import Node, NodeLabels, NodeMeta
from superpod.api.pod import Pod
from superpod.kube.api import Api
from superpod.rankgraph import Rank, RankGraphError, load, suggest_ring
from superpod.rankgraph.live.cluster import job_graph
from superpod.rankgraph.live.from_membership import graph_from_membership
from superpod.rankgraph.live.pod_ranks import ranks_of
from superpod.rankgraph.live.running_gang import NotRunningError
from superpod.rankgraph.render.rank_table import rank_table
from superpod.topology.membership.model import Inputs, Membership

NPU = "huawei.com/Ascend910"
CONFIGURATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"
SLOTS = {"a": 1, "b": 2, "c": 3}


def pod(name, npus=0, **annotations):
    spec = {"nodeName": f"on-{name}", "containers": [{"resources": {"limits": {NPU: npus}}}]}
    metadata = {"name": name, "annotations": annotations}
    return msgspec.convert({"metadata": metadata, "spec": spec}, Pod)


def test_pods_are_ordered_by_rank_index_then_task_then_name():
    def order(*pods):
        return [rank.pod for rank in ranks_of(pods, ["z", "a"], [NPU])[0]]

    assert order(pod("w-10"), pod("w-2"), pod("w-1")) == ["w-1", "w-2", "w-10"]
    assert order(*(pod(t, **{"volcano.sh/task-spec": t}) for t in "az")) == ["z", "a"]
    indexed = (pod(name, **{"hccl/rankIndex": n}) for name, n in (("a", "10"), ("b", "9")))
    assert order(*indexed) == ["b", "a"]


def test_npus_come_from_the_best_source_that_a_pod_has():
    devices = [
        {"device_id": str(n), "device_ip": f"192.0.2.{n}", "super_device_id": ""} for n in (5, 4)
    ]
    ranks, notes = ranks_of(
        [
            pod("a", 2, **{CONFIGURATION: json.dumps({"devices": devices})}),
            pod("b", 2, **{CONFIGURATION: "{", "huawei.com/AscendReal": "Ascend910-3,Ascend910-0"}),
            pod("c", 2),
            pod("launcher"),
        ],
        [],
        [NPU],
    )
    assert [(rank.pod, rank.device_id, rank.device_ip) for rank in ranks] == [
        ("a", 4, "192.0.2.4"),
        ("a", 5, "192.0.2.5"),
        ("b", 0, None),
        ("b", 3, None),
        *[("c", None, None)] * 2,
    ]
    assert [note.split(": ")[1] for note in notes] == [f"{CONFIGURATION} of b.", "launcher."]
    with pytest.raises(RankGraphError, match="limit of 65536 NPUs"):
        ranks_of([pod("a", 10**12)], [], [NPU])


def noted(name, *devices):
    listed = [{"device_id": str(n)} | device for n, device in enumerate(devices)]
    return pod(name, **{CONFIGURATION: json.dumps({"devices": listed})})


def test_what_the_device_plugin_notes_for_no_address_is_none():
    texts = ["-1", "127.0.0.1", "0.0.0.0", "", "192.0.2.1,192.0.2.2"]
    ranks, _ = ranks_of([noted("a", *({"device_ip": text} for text in texts))], [], [NPU])
    assert [rank.device_ip for rank in ranks] == [*[None] * 4, texts[-1]]


@pytest.mark.parametrize(
    ("by_pod", "expected"),
    [
        (["0 0", "0 0"], [None] * 4),
        (["0", "0"], [None] * 2),
        (["0 1", "0 0"], [0, 1, None, None]),
        (["0", "7"], [0, 7]),
        (["0"], [0]),
        (["-2 -2"], [None] * 2),
    ],
)
def test_what_the_device_plugin_notes_for_no_super_device_id_is_none(by_pod, expected):
    pods = [
        noted(f"w-{n}", *({"super_device_id": text} for text in ids.split()))
        for n, ids in enumerate(by_pod)
    ]
    assert [rank.super_device_id for rank in ranks_of(pods, [], [NPU])[0]] == expected


def member(name, linked, age=0, failed=(), urma=True):
    """`linked` is None for a Clos network, and False for no report."""
    topology = Topology(to_time(1000 - age), SLOTS[name], name)
    if isinstance(linked, str):
        topology = msgspec.structs.replace(
            topology,
            peers=frozenset(Peer(slot, host) for host, slot in SLOTS.items()),
            links=tuple(OwnLink(SLOTS[n], 0, 0, 0, 0) for n in linked),
            offline_slots=(),
        )
    report = Report(
        topology,
        urma=UrmaHealth(to_time(1000), (DeviceHealth("d", urma),)),
        failed_reads=tuple(FailedRead(call, "", "") for call in failed),
        mode="clos" if linked is None else "mesh",
    )
    return name, None if linked is False else report


def membership_of(members=()):
    nodes = {name: Node(NodeMeta(name, labels=NodeLabels("0"))) for name, _ in members}
    reports = {name: MatrixMetric(ReportMeta(name), report) for name, report in members if report}
    return Membership.of(Inputs(nodes, reports, {}), (), (), 1000, 900)


@pytest.mark.parametrize(
    ("members", "kind", "hop", "note"),
    [
        ([member("a", "bc"), member("b", "ac")], "1DMESH", 1, None),
        ([member("a", "bc"), member("b", "c")], "CUSTOM", None, None),
        ([member("a", "bc"), member("b", "c", age=999)], "1DMESH", 1, None),
        ([member("a", "bc"), member("b", "c", failed=["link_list"])], "1DMESH", 1, None),
        ([member("a", "c"), member("b", False)], "CUSTOM", None, None),
        ([member("a", "c", age=999), member("b", False)], "1DMESH", 1, "count as up: a and b"),
        ([member("a", None), member("b", None)], "CLOS", 2, "lists no links"),
        ([member("a", False), member("b", False)], "CLOS", 2, "no current report"),
        ([member("a", None), member("b", None, urma=False)], "CUSTOM", None, "works: b"),
    ],
)
def test_a_link_is_missing_only_on_current_evidence(members, kind, hop, note):
    result = graph_from_membership(
        [Rank(server_id=name) for name, _ in members], membership_of(members)
    )
    assert result.graph.as_rank(0).topo_type(1) == kind
    assert [link.hop for link in result.graph.links(1, 0, 1)] == ([hop] if hop else [])
    assert result.graph.cut_links == (() if hop else (("a", "b"),))
    assert note in result.notes[-1] if note else result.notes == []
    assert any("whole Clos" in line for line in result.notes) == (kind == "CLOS")


def scenario(superpods, timeline="", at=None, nodes=()):
    text = f"version: 1\nsuperPods: [{superpods}]\ntimeline: [{timeline}]"
    return scenario_graph(parse(text.encode(), "test"), at, nodes)


TWO = "{superPodId: 0, nodes: 3, npus: 2}, {superPodId: 1, nodes: 2, npus: 2}"


def test_a_cut_link_is_missing_while_it_lasts():
    cut = "{at: 1m, do: cut-link, nodes: [node1, node2], for: 1m}"
    before, during, after = (scenario(TWO, cut, at).graph for at in (0, 90, None))
    assert before == after != during
    assert [(link.protocol, link.hop) for link in before.links(1, 0, 2)] == [("UB_CTP", 1)]
    assert [during.links(layer, 1, 3) for layer in range(3)] == [[], [], []]
    assert during.links(1, 0, 4) == before.links(1, 0, 4) != []
    gone = set(before.to_networkx().edges()) - set(during.to_networkx().edges())
    assert gone == {(0, 2), (0, 3), (1, 2), (1, 3)}
    ring = suggest_ring(during)
    steps = list(zip(ring.order, ring.order[1:] + ring.order[:1], strict=True))
    assert all(any(during.links(layer, *step) for layer in range(3)) for step in steps)
    assert ring.crossings == sum(bool(during.links(2, *step)) for step in steps) == 2
    assert rank_table(during)[1] == ["A rank table cannot say that a link is cut."]


def test_labels_power_and_the_choice_of_nodes():
    steps = "{at: 1m, do: label, node: node3, value: x}, {do: lose-node, node: node5}"
    result = scenario(TWO, steps)
    names = {instance.name: instance.ranks for instance in result.graph.instances(1)}
    assert names == {"0": (0, 1, 2, 3), "x": (4, 5), "1": (6, 7)}
    assert result.notes == ["Left out, since they have no power: node5."]
    chosen = scenario(TWO, steps, nodes=["node5", "node4"]).graph
    assert (chosen.ranks[0].server_id, chosen.cut_links) == ("node5", (("node4", "node5"),))
    assert suggest_ring(chosen).order is None
    with pytest.raises(RankGraphError, match="there is no node 'node9'"):
        scenario(TWO, nodes=["node9"])


def test_separate_hardware_under_one_id_and_nodes_under_none():
    twins = ", ".join(f"{{name: {n}, superPodId: 0, nodes: 2, labelled: false}}" for n in "pq")
    assert [i.name for i in scenario(twins).graph.instances(1)] == ["0", "ub-node3"]
    labels = ", ".join(f"{{do: label, node: node{n}, value: 0}}" for n in range(1, 5))
    result = scenario(f"{twins}, {{nodes: 1, labelled: false}}", labels)
    names = {instance.name: instance.ranks for instance in result.graph.instances(1)}
    assert names == {"0#1": (0, 1), "0#2": (2, 3), "(node5)": (4,)}
    assert (suggest_ring(result.graph).crossings, len(result.notes)) == (3, 3)
    assert load(rank_table(result.graph)[0]).as_rank(0).instance_sizes(1) == [2, 2, 1]


def test_the_table_of_a_gang_keeps_its_ranks_and_instances():
    graph = scenario(TWO, nodes=["node1", "node4", "node2"]).graph
    read = load(rank_table(graph)[0])
    assert read.ranks == graph.ranks
    for layer in range(3):
        assert [i.ranks for i in read.instances(layer)] == [i.ranks for i in graph.instances(layer)]


def test_the_refusal_of_interleaved_ranks_names_pods_and_nodes():
    ranks = [Rank(server_id=node, pod=f"w-{n}") for n, node in enumerate("aba")]
    with pytest.raises(RankGraphError) as refused:
        rank_table(graph_from_membership(ranks, membership_of()).graph)
    assert str(refused.value).endswith(
        "node a has rank 0 (pod w-0) and rank 2 (pod w-2), while rank 1 (pod w-1) is on node b"
    )


def test_no_table_is_made_without_addresses():
    ranks = [Rank(server_id=name, device_id=0) for name in "ab"]
    with pytest.raises(RankGraphError, match=r"device_ip: is missing.*annotation"):
        rank_table(graph_from_membership(ranks, membership_of()).graph)


async def test_a_job_without_min_available_runs_only_with_all_its_pods(rig):
    rig.install_crd("jobs")
    meta = {"name": "train", "namespace": "default"}
    job = rig.storage.create("jobs", {"metadata": meta, "spec": {"tasks": [{"replicas": 2}]}})
    owned = meta | {"ownerReferences": [{"uid": job["metadata"]["uid"]}]}
    rig.storage.create("pods", {"metadata": owned, "spec": {"nodeName": "a"}})
    with pytest.raises(NotRunningError, match="it needs 2 pods on nodes, and has 1"):
        await job_graph(Api(rig.api.connect("cli")), "default/train", [NPU], 900)
