import json
from collections import Counter

import kubernetes

from superpod.api.names import Pair
from testing.processes import wait_for
from testing.rig import hypernode, members_of


def test_a_move_and_a_swap_never_put_a_node_in_two_hypernodes(site):
    site.add_domain(None, "a1 a2", label="0")
    site.add_domain(None, "b1 b2", label="1")
    site.start("controller", "--hypernode-enabled", "--debounce=1s")
    site.reaches({"0": "a1 a2", "1": "b1 b2"})
    where = ("topology.volcano.sh", "v1alpha1", "hypernodes")
    start = site.custom.list_cluster_custom_object(*where)
    uids = site.uids()

    site.label("a2", "1")
    site.reaches({"0": "a1", "1": "a2 b1 b2"})
    for node, value in {"a1": "1", "a2": "0", "b1": "0", "b2": "0"}.items():
        site.label(node, value)
    site.reaches({"0": "a2 b1 b2", "1": "a1"})
    assert site.uids() == uids

    state = {h["metadata"]["name"]: members_of(h) for h in start["items"]}
    history = kubernetes.watch.Watch().stream(
        site.custom.list_cluster_custom_object,
        *where,
        resource_version=start["metadata"]["resourceVersion"],
        timeout_seconds=1,
    )
    for event in history:
        state[event["object"]["metadata"]["name"]] = members_of(event["object"])
        assert max(Counter(node for nodes in state.values() for node in nodes).values()) == 1
    assert state == {"hn-t1-0": ["a2", "b1", "b2"], "hn-t1-1": ["a1"]}

    site.label("a1", None)
    site.reaches({"0": "a2 b1 b2"})


def test_label_values_that_are_no_object_names(site):
    values = ["Rack_A", "rack_a", "rack-a", "a..b", "A" * 63]
    for number, value in enumerate(values):
        site.add_domain(None, f"n{number}", label=value)
    # This character ends a line for httpx, but not for a watch.
    site.start("controller", "--hypernode-enabled").wait_until_ready()
    site.kubectl("annotate", "node", "n0", "note=a\u0085b")
    for value in values:
        site.shows(Pair.of_id(value).superpod, HyperNodeReady="InSync")
    assert site.layout() == {value: f"n{number}" for number, value in enumerate(values)}


def test_edits_strays_adoption_and_somebody_elses_hypernodes(site):
    def create(obj, api_version="topology.volcano.sh/v1alpha1", kind="HyperNode"):
        site.kubectl(
            "create", "-f-", stdin=json.dumps(obj | {"apiVersion": api_version, "kind": kind})
        )

    site.add_domain(None, "a1", label="0")
    site.add_domain(None, "b1 b2", label="1")
    for name in ("leaf-hn-0", "hn-t1-0"):
        create(hypernode(name, ["a1"], labels={"volcano.sh/network-topology-source": "ufm"}))
    create(hypernode("hn-t1-1", ["old"]))
    stray = {"metadata": {"name": "stray"}, "spec": {"superPodId": "9", "tier": 1, "groups": []}}
    create(stray, "matrix.openfuyao.cn/v1", "SuperPod")
    before = site.all("hypernodes")

    site.start("controller", "--hypernode-enabled")
    site.shows("superpod-0", HyperNodeReady="NameClash")
    site.shows("superpod-1", HyperNodeReady="InSync")
    wait_for(lambda: "stray" not in site.all("superpods"))
    after = site.all("hypernodes")
    assert after.pop("hn-t1-1")["metadata"]["uid"] == before.pop("hn-t1-1")["metadata"]["uid"]
    assert after == before

    def specs():
        return {n: o["spec"] for n, o in (site.all("superpods") | site.all("hypernodes")).items()}

    right = specs()
    site.kubectl(
        "patch", "superpod", "superpod-0", "--type=merge", '-p{"spec":{"hyperNodeRef":"x"}}'
    )
    site.kubectl("patch", "hypernode", "hn-t1-1", "--type=merge", '-p{"spec":{"tier":2}}')
    site.kubectl("delete", "superpod", "superpod-1", "--wait=false")
    wait_for(lambda: specs() == right)


def test_an_unlabelled_node_outlasts_its_agent_and_is_held_when_its_id_turns_to_zero(site):
    site.add_domain(3, "n1 n2")
    agents = [site.start("agent", "--heartbeat=1s", node=node) for node in ("n1", "n2")]
    site.start("controller", "--hypernode-enabled", "--stale-after=5s")
    site.reaches({"3": "n1 n2"})
    untouched = site.all("hypernodes")
    assert agents[0].stop() == 0
    site.shows("superpod-3", ReportsCurrent="ReportStale")
    site.hardware.fabric.servers["n1"].firmware = "zero"
    site.start("agent", "--heartbeat=1s", node="n1")
    site.shows("superpod-3", ReportsCurrent="MemberHeld")
    assert site.all("hypernodes") == untouched
    site.reaches({"0": "n1", "3": "n2"})


def test_a_malformed_report_gets_a_log_line_and_loses_nothing(site):
    site.add_domain(3, "n1")
    agent = site.start("agent", node="n1")
    controller = site.start("controller", "--hypernode-enabled")
    site.reaches({"3": "n1"})
    assert agent.stop() == 0
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    loosen = [
        {"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema", "value": anything}
    ]
    site.kubectl(
        "patch", "crd", "matrixmetrics.matrix.openfuyao.cn", "--type=json", "-p", json.dumps(loosen)
    )
    garble = '-p{"spec":{"node_network_topology_info":{"slotId":"one"}}}'
    wait_for(
        lambda: site.kubectl("patch", "matrixmetric", "n1", "--type=merge", garble, check=False)
    )

    controller.logs("MatrixMetric n1 is malformed: .*slotId")
    site.shows("superpod-3", ReportsCurrent="ReportMalformed")
    site.reaches({"3": "n1"})
    site.install_our_crds()
    site.start("agent", node="n1")
    site.shows("superpod-3", ReportsCurrent="AllCurrent")
