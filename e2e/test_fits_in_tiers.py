"""`status --fits` for tiers and partitions, against the real scheduler."""

import itertools
import json
from collections import Counter
from random import Random

import pytest

from e2e.random_nodes import random_node
from testing.processes import wait_for
from testing.volcano import add_node, pod, podgroup

pytestmark = pytest.mark.volcano
RACK, ZONE = "example.com/rack", "example.com/zone"
SERIAL = itertools.count()


@pytest.fixture(scope="module", autouse=True)
def _tiers(running_volcano):
    running_volcano.site.daemons[-1].stop()
    running_volcano.site.start(
        "controller", "--hypernode-enabled", f"--tier-labels=rack={RACK},zone={ZONE}"
    )


def status(site, *flags):
    result = site.command("status", "--tolerate=npu=yes", "-ojson", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def settle(volcano, layout, labels):
    """Label the nodes, and wait until the statuses and the HyperNodes have followed."""
    site = volcano.site
    for label, nodes in layout.items():
        for node in nodes:
            site.core.patch_node(node, {"metadata": {"labels": labels[label]}})
    members = {label: " ".join(nodes) for label, nodes in layout.items()}
    wait_for(lambda: site.layout() == members, what=site.layout)
    wait_for(lambda: site.hypernodes().items() >= members.items(), what=site.hypernodes)

    def followed():
        stored, hypernodes = site.all("superpods"), site.all("hypernodes")
        for label, wanted in labels.items():
            parents = stored[f"superpod-{label}"]["status"].get("parents", [])
            chain = [f"hn-t1-{label}", *(parent["name"] for parent in parents)]
            if {parent["label"]: parent["value"] for parent in parents} != wanted:
                return False
            for child, parent in itertools.pairwise(chain):
                named = hypernodes[parent]["spec"]["members"] if parent in hypernodes else ()
                if child not in [member["selector"]["exactMatch"]["name"] for member in named]:
                    return False
        return True

    wait_for(followed, what=lambda: site.all("hypernodes"))
    volcano.catch_up()


def hard(tier):
    return tier and {"mode": "hard", "highestTierAllowed": tier}


def submit(volcano, cpu, count, tier, size=1, partition_tier=None):
    """Create a gang of `count` partitions, or of `count` pods, and return its name."""
    site, name = volcano.site, f"gang{next(SERIAL)}"
    policy = {"name": "p", "subGroupSize": size, "minSubGroups": count, "matchLabelKeys": ["part"]}
    policies = [policy | {"networkTopology": hard(partition_tier)}] if partition_tier else []
    workers = [
        pod(f"{name}-{n:03}", {"cpu": cpu}, name, tolerations=[{"key": "npu", "value": "yes"}])
        for n in range(count * size)
    ]
    for number, worker in enumerate(workers):
        worker["metadata"]["labels"] = {"part": str(number // size), "gang": name}
        site.core.create_namespaced_pod("default", worker)
    site.cluster.apply(
        podgroup(name, len(workers), networkTopology=hard(tier), subGroupPolicy=policies)
    )
    return name


def check(volcano, cpu, count, *constraints):
    """Require that `count` are placed and that one more is not. Return the nodes."""
    site, nodes = volcano.site, []
    for asked in filter(None, (count + 1, count)):
        name = submit(volcano, cpu, asked, *constraints)
        if asked == count:
            nodes = list(volcano.placed(f"{name}-").values())
        else:
            volcano.catch_up()
            assert not any(volcano.placement(f"{name}-").values()), (count, constraints)
        site.kubectl("delete", "podgroup", name, "-ndefault")
        site.core.delete_collection_namespaced_pod(
            "default", label_selector=f"gang={name}", grace_period_seconds=0
        )
    return nodes


@pytest.mark.parametrize("seed", range(4))
def test_what_fits_in_each_tier_is_placed_and_more_is_not(volcano, seed):
    site, random = volcano.site, Random(seed)
    layout = {f"s{seed}{n}": [f"n{n}-{m}" for m in range(random.randint(1, 3))] for n in range(6)}
    labels = {}
    for number, (label, nodes) in enumerate(layout.items()):
        # A rack's value repeats in both zones, and one SuperPod lacks a label or both.
        labels[label] = {RACK: random.choice("ab"), ZONE: random.choice("xy")}
        for key in random.choice([[RACK], [ZONE], [RACK, ZONE]]) if number == 5 else ():
            del labels[label][key]
        for node in nodes:
            random_node(site, random, node, label)
    settle(volcano, layout, labels)
    cpu, size, inner = random.choice(["7", "8"]), random.randint(2, 3), 1 + seed % 2
    answer = status(
        site, f"--fits=cpu={cpu}", f"--partition-size={size}", f"--partition-tier={inner}"
    )
    assert [tier["name"] for tier in answer["tiers"]] == ["rack", "zone"]
    assert answer["partitions"]["count"] > 0

    for tier in answer["tiers"]:
        check(volcano, cpu, tier["largestGang"], tier["tier"])
        check(volcano, cpu, tier["mostPartitions"], tier["tier"], size, inner)
    nodes = check(volcano, cpu, answer["partitions"]["count"], None, size, inner)
    places = {
        node["name"]: [s["name"], *(p["name"] for p in s["parents"] if p["tier"] <= inner)][-1]
        for s in answer["superPods"]
        for node in s["nodes"]
    }
    promised = {name: count * size for name, count in answer["partitions"]["places"].items()}
    assert Counter(map(places.get, nodes)) == promised


def test_two_partitions_of_six_fit_superpods_of_eight_eight_and_four(volcano):
    site = volcano.site
    layout = {label: [f"{label}{n}" for n in range(int(label[1]))] for label in ("a8", "b8", "c4")}
    for label, nodes in layout.items():
        for node in nodes:
            add_node(site, node, label)
    settle(volcano, layout, {label: {RACK: "r", ZONE: "z"} for label in layout})
    shown = site.command("status", "--fits=cpu=40", "--partition-size=6")
    assert "Largest gang in one rack: 20, in hn-t2-r." in shown.stderr
    assert "of 6 pods that fit: 2 (1 in superpod-a8, 1 in superpod-b8)." in shown.stderr
    assert [row.split() for row in shown.stdout.splitlines() if "hn-t3" in row] == [
        ["hn-t3-z", "zone", "z", "20", "20", "20", "2", "-"]
    ]
    assert Counter(node[0] for node in check(volcano, "40", 2, 2, 6, 1)) == {"a": 6, "b": 6}
