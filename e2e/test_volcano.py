"""Where Volcano really puts the gang of three in examples/, and that its stand-in agrees."""

import pytest

from e2e.doctor_cases import child, existing, other_hypernode
from testing.processes import wait_for
from testing.volcano import CONFIGURATION, add_node, example, pod, podgroup
from testing.workloads import REAL, REAL_ON_OUR_CRDS, STAND_IN, against

contract = against(REAL, REAL_ON_OUR_CRDS, STAND_IN)
HARD = {"mode": "hard", "highestTierAllowed": 1}
ANNOTATIONS = {
    "volcano.sh/network-topology-mode": "hard",
    "volcano.sh/network-topology-highest-tier": "1",
}
TWO_AND_TWO = {"0": "a1 a2", "1": "b1 b2"}
WORKER = {"cpu": "8"}
FAULT = {"key": "example.org/fault", "effect": "NoSchedule"}


@pytest.fixture
def volcano(volcano):
    """The objects of the last test could pass for this one's, since the names are the same."""
    volcano.site.reaches({})
    return volcano


def arrange(volcano, layout, **allocatable):
    """Each node has room for one worker."""
    for label, nodes in layout.items():
        for node in nodes.split():
            add_node(volcano.site, node, label, cpu="9", **allocatable)
    volcano.site.reaches(layout)
    volcano.catch_up()


def submit(volcano, topology=HARD, annotations=None, **spec):
    (group,) = example("podgroup-gang-in-superpod.yaml")
    assert group["spec"]["networkTopology"] == HARD
    group["spec"] |= {"networkTopology": topology, **spec}
    group["metadata"]["annotations"] = annotations
    volcano.cluster.apply(group, *example("workers.yaml"))


def racks(volcano):
    return sorted(node[0] for node in volcano.placed().values())


def assert_pending(volcano):
    volcano.catch_up()
    assert list(volcano.placement().values()) == [None] * 3
    wait_for(lambda: "Unschedulable" in volcano.cluster.kubectl("get", "pg", "-ndefault", "-ojson"))


@contract
def test_the_gang_lands_in_the_one_superpod_that_has_room(volcano):
    arrange(volcano, {"0": "a1 a2", "1": "b1 b2 b3", "2": "c1 c2"})
    submit(volcano)
    assert racks(volcano) == ["b", "b", "b"]
    counts = lambda: [h["status"]["nodeCount"] for h in volcano.site.all("hypernodes").values()]  # noqa: E731
    assert counts() == [2, 3, 2]


@contract
def test_with_two_and_two_slots_it_waits_and_then_follows_a_relabel(volcano):
    arrange(volcano, TWO_AND_TWO)
    submit(volcano)
    assert_pending(volcano)
    volcano.site.label("a2", "1")
    assert sorted(volcano.placed().values()) == ["a2", "b1", "b2"]


@contract
def test_in_soft_mode_it_spreads(volcano):
    arrange(volcano, TWO_AND_TWO)
    submit(volcano, HARD | {"mode": "soft"})
    assert set(racks(volcano)) == {"a", "b"}


@contract
def test_annotations_on_a_podgroup_constrain_nothing(volcano):
    arrange(volcano, TWO_AND_TWO)
    submit(volcano, None, ANNOTATIONS, priorityClassName="high")
    assert set(racks(volcano)) == {"a", "b"}


@pytest.mark.parametrize("topology", [{"mode": "hard"}, HARD | {"highestTierAllowed": 2}])
@contract
def test_a_hard_constraint_without_tier_1_constrains_nothing(volcano, topology):
    arrange(volcano, TWO_AND_TWO)
    submit(volcano, topology)
    assert set(racks(volcano)) == {"a", "b"}


@contract
def test_without_hypernodes_a_hard_constraint_is_void(volcano):
    arrange(volcano, {})
    for node in ("a1", "a2", "b1"):
        add_node(volcano.site, node, None, cpu="9")
    submit(volcano)
    assert racks(volcano) == ["a", "a", "b"]


@against(REAL)
def test_placement_follows_when_a_superpod_changes_all_its_nodes(volcano):
    arrange(volcano, {"0": "a1 a2 a3", "1": "b1 b2", "2": "c1 c2"})
    moves = {"a1": "1", "a2": "1", "a3": "2", "b1": "0", "b2": "0", "c1": "0"}
    for node, label in moves.items():
        volcano.site.label(node, label)
    volcano.site.reaches({"0": "b1 b2 c1", "1": "a1 a2", "2": "a3 c2"})
    volcano.catch_up()
    submit(volcano)
    assert racks(volcano) == ["b", "b", "c"]


def is_vacant(site, name):
    return site.hypernodes().get(name, "").startswith("superpod-vacant-")


def spine():
    parent = other_hypernode("spine", child("hn-t1-0"))
    parent["spec"]["members"].append(child("hn-t1-1"))
    return parent


@pytest.mark.parametrize("tier", [1, 2])
@against(REAL)
def test_the_scheduler_survives_an_emptied_child_and_places_nothing_in_it(volcano, tier):
    site = volcano.site
    arrange(volcano, {"0": "a1 a2", "1": "b1 b2 b3"})
    with existing(site, spine()):
        volcano.catch_up()
        for node in ("b1", "b2", "b3"):
            site.label(node, None)
        wait_for(lambda: site.layout() == {"0": "a1 a2"})
        volcano.catch_up()
        submit(volcano, HARD | {"highestTierAllowed": tier})
        assert_pending(volcano)
        assert is_vacant(site, "1")
        site.label("b1", "0")
        assert sorted(volcano.placed().values()) == ["a1", "a2", "b1"]
    site.reaches({"0": "a1 a2 b1"})


@against(REAL)
def test_a_bare_controller_keeps_a_gang_constrained_and_only_false_ends_linkage(volcano):
    def replace_controller(*flags, **options):
        running = [daemon for daemon in site.daemons if daemon.popen.returncode is None]
        new = site.start("controller", *flags, **options).wait_until_ready()
        assert [daemon.stop() for daemon in running] == [0]
        new.logs("leading as")

    site = volcano.site
    arrange(volcano, TWO_AND_TWO)
    try:
        replace_controller("--namespace=default", admin=True)
        submit(volcano)
        assert_pending(volcano)
        with existing(site, spine()):
            replace_controller("--no-hypernode-enabled")
            wait_for(lambda: is_vacant(site, "0") and is_vacant(site, "1"))
            # Volcano still has HyperNodes, none of which has room.
            assert_pending(volcano)
        assert set(racks(volcano)) == {"a", "b"}
    finally:
        replace_controller("--hypernode-enabled")


@contract
def test_without_the_plugin_a_hard_constraint_is_void(volcano):
    volcano.configure(CONFIGURATION.replace("network-topology-aware", "network-topology"))
    try:
        arrange(volcano, TWO_AND_TWO)
        submit(volcano)
        assert set(racks(volcano)) == {"a", "b"}
    finally:
        volcano.configure(CONFIGURATION)


def gang(volcano, size, topology=HARD, requests=WORKER, **spec):
    workers = [pod(f"worker-{n}", requests, "gang", **spec) for n in range(size)]
    volcano.cluster.apply(podgroup("gang", size, networkTopology=topology), *workers)


def set_spec(volcano, node, **spec):
    volcano.site.core.patch_node(node, {"spec": spec})


@contract
def test_taints_and_cordons_close_a_node_and_its_ready_condition_does_not(volcano):
    arrange(volcano, {"0": "a1 a2 a3", "1": "b1 b2 b3", "2": "c1 c2 c3"})
    set_spec(volcano, "a1", taints=[FAULT])
    set_spec(volcano, "b1", unschedulable=True)
    set_spec(volcano, "c1", taints=[FAULT | {"effect": "NoExecute"}])
    not_ready = {"conditions": [{"type": "Ready", "status": "False"}]}
    volcano.site.core.patch_node_status("c2", {"status": not_ready})
    volcano.catch_up()
    submit(volcano)
    assert_pending(volcano)
    set_spec(volcano, "c1", taints=[FAULT | {"effect": "PreferNoSchedule"}])
    assert racks(volcano) == ["c", "c", "c"]


@contract
def test_a_toleration_opens_a_node_and_selectors_close_others(volcano):
    arrange(volcano, {"0": "a1 a2", "1": "b1 b2", "2": "c1 c2 c3"})
    for node in ("b1", "b2", "c1", "c2", "c3"):
        volcano.site.core.patch_node(node, {"metadata": {"labels": {"pool": "x"}}})
    set_spec(volcano, "c1", taints=[FAULT])
    volcano.catch_up()
    rule = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["b1", "c2"]}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}
    gang(
        volcano,
        2,
        tolerations=[{"key": FAULT["key"], "operator": "Exists"}],
        nodeSelector={"pool": "x"},
        affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
    )
    assert sorted(volcano.placed().values()) == ["c1", "c3"]


@contract
def test_a_tier_name_confines_a_gang_only_if_a_hypernode_has_it(volcano):
    arrange(volcano, TWO_AND_TWO)
    submit(volcano, {"highestTierName": "superpod"})
    assert_pending(volcano)
    patch = '-p{"spec": {"networkTopology": {"highestTierName": "rack"}}}'
    volcano.cluster.kubectl("patch", "-ndefault", "pg/gang-in-superpod", "--type=merge", patch)
    assert set(racks(volcano)) == {"a", "b"}


@contract
def test_tier_2_allows_the_superpods_of_one_parent(volcano):
    arrange(volcano, TWO_AND_TWO | {"2": "c1 c2"})
    with existing(volcano.site, spine()):
        volcano.catch_up()
        gang(volcano, 4, HARD | {"highestTierAllowed": 2})
        assert racks(volcano) == ["a", "a", "b", "b"]


@contract
def test_soft_mode_prefers_one_superpod(volcano):
    arrange(volcano, {"0": "a1 a2", "1": "b1 b2 b3", "2": "c1 c2"})
    submit(volcano, HARD | {"mode": "soft"})
    assert racks(volcano) == ["b", "b", "b"]


@contract
def test_pods_without_requests_escape_the_constraint(volcano):
    arrange(volcano, TWO_AND_TWO, pods="1")
    gang(volcano, 3, requests={})
    assert set(racks(volcano)) == {"a", "b"}


@contract
def test_a_gang_waits_for_its_last_pod_and_a_later_one_stays_with_the_others(volcano):
    arrange(volcano, {"0": "a1 a2", "1": "b1"})
    first, second, third = (pod(f"worker-{n}", WORKER, "gang") for n in range(3))
    volcano.cluster.apply(podgroup("gang", 2, networkTopology=HARD), first)
    volcano.catch_up()
    assert volcano.placement() == {"worker-0": None}
    volcano.cluster.apply(second)
    assert racks(volcano) == ["a", "a"]
    volcano.cluster.apply(third)
    volcano.catch_up()
    assert volcano.placement()["worker-2"] is None
    assert volcano.cluster.get("-ndefault", "pg/gang")["status"]["phase"] == "Running"


@contract
def test_each_sub_group_stays_in_one_superpod(volcano):
    arrange(volcano, {"0": "a1 a2 a3", "1": "b1", "2": "c1 c2"})
    policy = {"name": "part", "subGroupSize": 2, "matchLabelKeys": ["part"]}
    policy |= {"labelSelector": {"matchLabels": {"app": "x"}}, "networkTopology": HARD}
    workers = [pod(f"worker-{n}", WORKER, "gang") for n in range(4)]
    for number, worker in enumerate(workers):
        worker["metadata"]["labels"] = {"app": "x", "part": str(number % 2)}
    volcano.cluster.apply(podgroup("gang", 4, subGroupPolicy=[policy]), *workers)
    homes = [node[0] for _, node in sorted(volcano.placed().items())]
    assert homes in (list("acac"), list("caca"))


@contract
def test_pods_without_a_podgroup_get_one_from_their_annotations_and_their_owner(volcano):
    arrange(volcano, TWO_AND_TWO)
    # No controller makes pods for it, since it wants none.
    template = {"metadata": {"labels": {"app": "x"}}, "spec": pod("", WORKER)["spec"]}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "x"}}, "template": template}
    meta = {"name": "workers", "annotations": {"scheduling.volcano.sh/group-min-member": "3"}}
    kind = {"apiVersion": "apps/v1", "kind": "ReplicaSet"}
    with existing(volcano.site, kind | {"metadata": meta | {"namespace": "default"}, "spec": spec}):
        uid = volcano.cluster.get("-ndefault", "rs/workers")["metadata"]["uid"]
        owner = kind | {"name": "workers", "uid": uid, "controller": True}
        workers = [pod(f"worker-{n}", WORKER) for n in range(3)]
        for worker in workers:
            worker["metadata"] |= {"annotations": ANNOTATIONS, "ownerReferences": [owner]}
        volcano.cluster.apply(*workers, pod("alone", {"cpu": "1"}))
        assert volcano.placed("alone")
        assert_pending(volcano)
        group = volcano.cluster.get("-ndefault", f"pg/podgroup-{uid}")["spec"]
        assert (group["minMember"], group["networkTopology"]) == (3, HARD)
