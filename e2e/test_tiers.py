"""The tiers above the SuperPod on a real API server, and where Volcano puts gangs in them."""

import itertools
import json
import random
from collections import Counter

import kubernetes
import pytest

from testing.deployment import hypernode_crds, stores_tier_name
from testing.processes import wait_for
from testing.tiers import RACK, ZONE, flaws, upper_tree
from testing.volcano import add_node, example, pod, podgroup
from testing.workloads import REAL, STAND_IN, against

FLAG = f"--tier-labels=rack={RACK},zone={ZONE}"
TIERS = [{"name": "rack", "label": RACK}, {"name": "zone", "label": ZONE}]
HYPERNODES = ("topology.volcano.sh", "v1alpha1", "hypernodes")


def place(site, nodes, rack, zone):
    for node in nodes:
        site.core.patch_node(node, {"metadata": {"labels": {RACK: rack, ZONE: zone}}})


def has_tree(site, tree):
    wait_for(lambda: upper_tree(site.all("hypernodes")) == tree, what=lambda: site.hypernodes())


def assert_always_sound(site, since):
    """Go through every state of the HyperNodes after this list of them. Return their number."""
    state = {h["metadata"]["name"]: h for h in since["items"]}
    version, count = since["metadata"]["resourceVersion"], 0
    final = {name: h["spec"] for name, h in site.all("hypernodes").items()}
    lister = site.custom.list_cluster_custom_object
    for event in kubernetes.watch.Watch().stream(
        lister, *HYPERNODES, resource_version=version, timeout_seconds=2
    ):
        state[name := event["object"]["metadata"]["name"]] = event["object"]
        if event["type"] == "DELETED":
            del state[name]
        assert (flaws(state), {h["spec"]["tier"] for h in state.values()}) == ([], {1, 2, 3})
        count += 1
    assert {name: h["spec"] for name, h in state.items()} == final
    return count


@pytest.mark.parametrize("version", [min(hypernode_crds()), max(hypernode_crds())])
def test_the_tree_follows_the_labels_and_only_none_removes_it(bare_site, version):
    site, definition = bare_site, hypernode_crds()[version]
    site.install_our_crds()
    site.install_hypernode_crd(definition)
    site.add_domain(None, "a1 a2", "0")
    site.add_domain(None, "b1", "1")
    place(site, ["a1", "a2", "b1"], "r1", "z1")
    first = site.start("controller", "--hypernode-enabled", FLAG)
    has_tree(site, {"t2-r1": "t1-0 t1-1", "t3-z1": "t2-r1"})
    site.shows("superpod-1", TiersConsistent="Consistent", HyperNodeReady="InSync")
    name = site.all("hypernodes")["hn-t2-r1"]["spec"].get("tierName")
    assert name == ("rack" if stores_tier_name(definition) else None)
    assert first.stop() == 0

    second = site.start("controller")
    place(site, ["b1"], "r2", "z1")
    has_tree(site, {"t2-r1": "t1-0", "t2-r2": "t1-1", "t3-z1": "t2-r1 t2-r2"})
    wait_for(lambda: "hn-t2-r2" in site.kubectl("get", "superpod/superpod-1", "-oyaml"))
    assert second.stop() == 0

    site.start("controller", TIER_LABELS="none")
    site.reaches({"0": "a1 a2", "1": "b1"})


def test_the_stored_choice_takes_no_name_that_would_mean_two_tiers(site):
    def refusal(*names):
        tiers = [{"name": name, "label": f"label{n}"} for n, name in enumerate(names)]
        config = {"apiVersion": "matrix.openfuyao.cn/v1", "kind": "SuperPodConfig"}
        config |= {"metadata": {"name": "cluster"}, "spec": {"tierLabels": tiers}}
        command = "kubectl", "--kubeconfig", site.cluster.kubeconfig, "create", "--dry-run=server"
        return site.cluster.run(*command, "-f-", stdin=json.dumps(config), check=False).stderr

    assert refusal("rack", "Zone_1.a") == ""
    assert "Duplicate value" in refusal("rack", "rack")
    assert "superpod is the name of tier 1" in refusal("superpod")
    assert "should match" in refusal("my rack")


@pytest.fixture
def tiered(volcano):
    """The controller follows the stored choice, since it has no flag for the tiers."""

    def choose(tiers):
        patch = json.dumps({"spec": {"tierLabels": tiers}})
        volcano.site.kubectl("patch", "superpodconfig/cluster", "--type=merge", f"--patch={patch}")

    wait_for(lambda: volcano.site.cluster.get("superpodconfigs"))
    volcano.site.reaches({})
    choose(TIERS)
    yield volcano
    choose([])


def arrange(volcano, tree, **places):
    """Each letter is a SuperPod, with its size, its rack and its zone."""
    for letter, (size, rack, zone) in places.items():
        for node in (nodes := [f"{letter}{number}" for number in range(size)]):
            add_node(volcano.site, node, letter, cpu="9")
        place(volcano.site, nodes, rack, zone)
    has_tree(volcano.site, tree)
    volcano.catch_up()


def submit(volcano, name, size, cpu="8", **topology):
    group = podgroup(name, size, networkTopology={"mode": "hard", **topology})
    volcano.site.custom.create_namespaced_custom_object(
        "scheduling.volcano.sh", "v1beta1", "default", "podgroups", group
    )
    for number in range(size):
        volcano.site.core.create_namespaced_pod(
            "default", pod(f"{name}-{number}", {"cpu": cpu}, name)
        )


def remove(volcano, name):
    for member in volcano.placement(f"{name}-"):
        volcano.site.core.delete_namespaced_pod(member, "default", grace_period_seconds=0)
    volcano.site.custom.delete_namespaced_custom_object(
        "scheduling.volcano.sh", "v1beta1", "default", "podgroups", name
    )


def superpods(volcano, name):
    return "".join(sorted(node[0] for node in volcano.placed(f"{name}-").values()))


def assert_pending(volcano, name):
    volcano.catch_up()
    assert set(volcano.placement(f"{name}-").values()) == {None}


@against(REAL, STAND_IN)
def test_a_gang_waits_for_a_rack_with_room_and_follows_a_relabel(tiered):
    tree = {"t2-r1": "t1-a", "t2-r2": "t1-b", "t3-z": "t2-r1 t2-r2"}
    arrange(tiered, tree, a=(2, "r1", "z"), b=(2, "r2", "z"))
    tiered.cluster.apply(*example("job-in-rack.yaml"))
    wait_for(lambda: len(tiered.placement("in-rack")) == 3)
    assert_pending(tiered, "in-rack")
    place(tiered.site, ["b0", "b1"], "r1", "z")
    assert set(superpods(tiered, "in-rack")) == {"a", "b"}


@against(REAL)
def test_gangs_land_in_one_group_of_their_tier(tiered):
    tree = {"t2-r1": "t1-a t1-b", "t2-r2": "t1-c", "t2-r3": "t1-d t1-e"}
    tree |= {"t3-y": "t2-r1 t2-r2", "t3-z": "t1-f t2-r3"}
    places = {"a": (2, "r1", "y"), "b": (2, "r1", "y"), "c": (3, "r2", "y")}
    places |= {"d": (1, "r3", "z"), "e": (2, "r3", "z"), "f": (2, None, "z")}
    arrange(tiered, tree, **places)
    submit(tiered, "large", 5, highestTierAllowed=2)
    assert_pending(tiered, "large")
    submit(tiered, "rack", 4, highestTierAllowed=2)
    assert superpods(tiered, "rack") == "aabb"
    submit(tiered, "zone", 5, highestTierName="zone")
    assert superpods(tiered, "zone") == "deeff"


@against(REAL)
def test_a_constraint_holds_after_the_last_rack_has_gone(tiered):
    arrange(
        tiered,
        {"t2-r": "t1-a", "t3-z": "t2-r"},
        a=(1, "r", "z"),
        b=(2, None, None),
        c=(1, None, None),
    )
    tiered.site.core.delete_node("a0")
    has_tree(tiered.site, {"t2-r": "", "t3-z": ""})
    tiered.catch_up()
    submit(tiered, "name", 3, highestTierName="rack")
    submit(tiered, "number", 3, highestTierAllowed=3)
    assert_pending(tiered, "name")
    assert_pending(tiered, "number")
    submit(tiered, "small", 2, highestTierAllowed=2)
    assert superpods(tiered, "small") == "bb"


@against(REAL)
def test_a_constraint_holds_in_a_tier_whose_label_no_node_has(tiered):
    tree = {"t2-rack--vacant": "", "t3-z": "t1-a t1-b"}
    arrange(tiered, tree, a=(2, None, "z"), b=(1, None, "z"))
    submit(tiered, "large", 3, highestTierName="rack")
    assert_pending(tiered, "large")
    submit(tiered, "small", 2, highestTierName="rack")
    assert superpods(tiered, "small") == "aa"


def settled_sizes(site):
    """Once the HyperNodes are as the statuses say, count the nodes of each tier's largest group."""

    def sizes():
        statuses = {name: s.get("status", {}) for name, s in site.all("superpods").items()}
        nodes, named = Counter(), set()
        for name, status in statuses.items():
            parents = [parent["name"] for parent in status.get("parents", ())]
            chain = [name.replace("superpod", "hn-t1"), *parents]
            nodes.update(dict.fromkeys(chain, status.get("nodeCount", 0)))
            named |= set(itertools.pairwise(chain))
        tree = upper_tree(site.all("hypernodes"))
        if named != {(f"hn-{c}", f"hn-{p}") for p in tree for c in tree[p].split()}:
            return None
        return {t: max(n for name, n in nodes.items() if int(name[4]) <= t) for t in (2, 3)}

    return wait_for(sizes)


@pytest.mark.timeout(1200)
@against(REAL)
def test_random_relabels_under_running_gangs_never_crash_or_stall_the_scheduler(tiered):
    site, choose = tiered.site, random.Random(1)
    tree = {"t2-r0": "t1-a t1-b", "t2-r1": "t1-c t1-d", "t2-r2": "t1-e t1-f"}
    tree |= {"t3-z0": "t2-r0 t2-r1", "t3-z1": "t2-r2"}
    places = {letter: (2, f"r{n // 2}", f"z{n // 4}") for n, letter in enumerate("abcdef")}
    arrange(tiered, tree, **places)
    members = {letter: [f"{letter}0", f"{letter}1"] for letter in places}
    for tier, size in ((1, 2), (2, 4), (3, 8)):
        # Even with all of these, a node has room for one of the large pods.
        submit(tiered, f"running{tier}", size, "50m", highestTierAllowed=tier)
    running = wait_for(lambda: len(found := tiered.placed("running")) == 14 and found)
    # These never fit, so the scheduler searches the whole tree in each of its cycles.
    for tier in (1, 2, 3):
        submit(tiered, f"waiting{tier}", 1, "10", highestTierAllowed=tier)
    history = site.custom.list_cluster_custom_object(*HYPERNODES)
    states = 0

    for number in range(1, 201):
        letter = choose.choice([letter for letter in members if members[letter]])
        other = choose.choice(sorted(members.keys() - {letter}))
        rack, zone = f"r{choose.randrange(4)}", f"z{choose.randrange(3)}"
        kind = choose.choice(["superpod", "superpod", "one node", "lost", "membership"])
        if kind == "membership":
            for node in members[letter]:
                site.label(node, other)
            members[letter], members[other] = [], members[other] + members[letter]
            fullest = max(members.values(), key=len)
            if choose.random() < 0.8:
                members[letter] = [fullest.pop() for _ in range(len(fullest) // 2)]
                place(site, members[letter], rack, zone)
                for node in members[letter]:
                    site.label(node, letter)
        elif kind == "lost":
            place(site, members[letter], None, None)
        else:
            place(site, members[letter][: 1 if kind == "one node" else None], rack, zone)
        submit(tiered, "probe", 1, "100m", highestTierAllowed=choose.choice([1, 2, 3]))
        tiered.placed("probe-")
        remove(tiered, "probe")
        if number % 20 == 0:
            # The scheduler's own picture of the tree is still right, to the node.
            marker = f"check{number}"
            add_node(site, marker, marker, cpu="0")
            place(site, [marker], "r0", "z0")
            site.shows(f"superpod-{marker}", TiersConsistent="Consistent")
            site.core.delete_node(marker)
            wait_for(lambda marker=marker: f"hn-t1-{marker}" not in site.all("hypernodes"))
            for tier, size in settled_sizes(site).items():
                tiered.catch_up()
                submit(tiered, "over", size + 1, highestTierAllowed=tier)
                assert_pending(tiered, "over")
                remove(tiered, "over")
                submit(tiered, "exact", size, highestTierAllowed=tier)
                tiered.placed("exact-")
                remove(tiered, "exact")
            states += assert_always_sound(site, history)
            history = site.custom.list_cluster_custom_object(*HYPERNODES)

    assert tiered.placement("running") == running
    assert states > 400
