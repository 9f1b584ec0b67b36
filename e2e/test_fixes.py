"""Follows each fix that doctor prints about a gang, and sees the gang then run as it asked.

The fixes for a gang that waits for room or for its queue are followed in test_why.py.
"""

import json
import re

import pytest
import yaml

from e2e import doctor_cases
from e2e.diagnosis import ask_in_process, doctor
from e2e.doctor_cases import ANNOTATIONS, npu_data
from e2e.gangs import (
    HARD,
    RACK,
    TIER_2,
    WORKER,
    add_racks,
    arrange,
    found,
    group,
    homes,
    job_homes,
    partitioned_job,
    policy,
    restart_controller,
    without_racks,
    workers,
)
from simulator.cluster.training import devices
from superpod.doctor.findings import CODES
from testing import admission, released
from testing.processes import wait_for
from testing.volcano import CONFIGURATION, add_node, remove_workloads

CASES = {}
SOFT = {"mode": "soft"}


def case(code, name="", **options):
    """Register a function that brings the finding about, follows its fix and checks the result."""

    def register(function):
        CASES[f"{function.__name__} {name}".strip()] = code, function, options
        return function

    return register


class Owner:
    """Does with a gang what its owner would do, by the words of a fix."""

    def __init__(self, volcano, code):
        self.volcano, self.site, self._code = volcano, volcano.site, code
        self.pods = []

    def submit(self, podgroup, pods, on=None):
        """With `on`, the pods start on those nodes, and Volcano places only their successors."""
        self.pods, nodes = pods, on.split() if on else [None] * len(pods)
        bound = [
            p | {"spec": p["spec"] | {"nodeName": n}} for p, n in zip(pods, nodes, strict=True)
        ]
        self.volcano.cluster.apply(podgroup, *bound)
        return homes(self.volcano)

    def fix(self, *args):
        (finding,) = found(self.site, self._code, *args)
        self.advised = finding["fix"]
        return self.advised

    def constraint(self):
        return yaml.safe_load(re.search(r"networkTopology: ({.*?})", self.fix())[1])

    def patch(self, path, value):
        change = json.dumps([{"op": "add", "path": f"/spec/{path}", "value": value}])
        self.site.kubectl("patch", "-ndefault", "podgroup/gang", "--type=json", "-p", change)
        self.volcano.catch_up()

    def restart(self):
        """Restart the pods that the fix names."""
        named = re.search(
            r"restart all (of its pods|pods of its sub-group part-(\d))", self.advised
        )
        part = {"part": named[2]} if named[2] else {}
        pods = [p for p in self.pods if part.items() <= p["metadata"].get("labels", {}).items()]
        return self.create_again(pods)

    def create_again(self, pods):
        self.delete(*(pod["metadata"]["name"] for pod in pods))
        self.volcano.cluster.apply(*pods)
        return homes(self.volcano)

    def delete(self, *names):
        self.site.kubectl("delete", "pods", "-ndefault", "--force", "--ignore-not-found", *names)

    def create_job_again(self, job):
        assert "create the Job again" in self.advised
        remove_workloads(self.site)
        self.volcano.catch_up()
        self.volcano.cluster.apply(job)
        return job_homes(self.volcano, job["spec"]["minAvailable"])

    def drain(self, node):
        """Evict its pods, and have them created again."""
        evicted = [name for name, on in self.volcano.placement().items() if on == node]
        self.site.kubectl("cordon", node)
        self.delete(*evicted)
        self.volcano.catch_up()
        self.volcano.cluster.apply(*(p for p in self.pods if p["metadata"]["name"] in evicted))
        self.volcano.catch_up()


@pytest.mark.volcano
@pytest.mark.no_kubelet
@pytest.mark.parametrize("name", CASES)
def test_the_fix_makes_the_gang_run_as_asked(volcano, request, name):
    ask_in_process(volcano.site)
    request.addfinalizer(lambda: without_racks(volcano.site))
    code, follow, options = CASES[name]
    follow(Owner(volcano, code), volcano, **options)
    left = [f for f in doctor(volcano.site) if f["object"].startswith(("PodGroup/", "Job/"))]
    assert left == []


def test_every_code_about_a_gang_has_a_case():
    shown = {found for _, expected in doctor_cases.CASES.values() for found in expected}
    about_gangs = (found.split() for found in shown | released.FINDINGS)
    codes = {code for code, subject in about_gangs if subject.startswith(("PodGroup/", "Job/"))}
    codes |= {code for code in CODES if code.startswith(("gang-", "constraint-", "sub-group-"))}
    assert codes - {"gang-unplaceable", "gang-waiting"} == {code for code, _, _ in CASES.values()}


@case("constraint-in-annotations", "annotations", topology=None, annotations=ANNOTATIONS)
@case("constraint-no-tier", "no tier", topology={"mode": "hard"})
@case("constraint-no-tier", "tier 0", topology=HARD | {"highestTierAllowed": 0})
@case("constraint-no-tier", "unknown name", topology={"highestTierName": "rack"})
@case("constraint-tier-too-high", "tier 2", topology=TIER_2)
@case("gang-spread", "none", topology=None)
def gang_that_fits_in_one_superpod(owner, volcano, topology, annotations=None):
    arrange(volcano, a=2, b=3)
    podgroup = group(3, topology)
    podgroup["metadata"]["annotations"] = annotations
    owner.submit(podgroup, workers(3), on="a1 a2 b1")
    owner.patch("networkTopology", owner.constraint())
    assert owner.restart() == "bbb"


@case("constraint-tier-too-high", "tier 2", topology=TIER_2)
@case("gang-spread", "none", topology=None)
def gang_too_large_for_one_superpod(owner, volcano, topology):
    arrange(volcano, a=2, b=2, c=2)
    pods = workers(6)
    owner.submit(group(6, topology), pods)
    owner.patch("networkTopology", owner.constraint())
    assert sorted(owner.create_again(pods)) == list("aabbcc")


@case("constraint-tier-too-high", "tier 3", topology=HARD | {"highestTierAllowed": 3})
@case("constraint-no-tier", "misspelt", topology={"highestTierName": "Racks"})
@case("gang-spread", "none", topology=None)
def gang_that_fits_in_one_rack(owner, volcano, topology):
    arrange(volcano, a=2, b=2, c=2)
    add_racks(volcano, r1="ab", r2="c")
    owner.submit(group(4, topology), workers(4), on="a1 a2 c1 c2")
    owner.patch("networkTopology", owner.constraint())
    assert sorted(owner.restart()) == list("aabb")


@case("constraint-tier-too-high", "tier 2", topology=TIER_2)
@case("constraint-no-tier", "no tier", topology={"mode": "hard"})
def two_partitions_of_eight_without_a_higher_tier(owner, volcano, topology):
    arrange(volcano, a=8, b=8)
    volcano.cluster.apply(partitioned_job(topology=topology))
    placed = owner.create_job_again(partitioned_job(topology=owner.constraint()))
    assert placed in ("a" * 8 + "b" * 8, "b" * 8 + "a" * 8)


@case("constraint-tier-too-high")
def tier_that_is_added(owner, volcano):
    arrange(volcano, a=2, b=2, c=2)
    pods = workers(4, 2)
    owner.submit(group(4, TIER_2, subGroupPolicy=policy(2)), pods, on="a1 a2 c1 c2")
    assert "--tier-labels" in owner.fix()
    add_racks(volcano, r1="ab", r2="c")
    owner.advised = found(owner.site, "gang-split")[0]["fix"]
    assert owner.restart() in ("aabb", "bbaa")


@case("constraint-no-tier")
def partitions_of_a_job_without_a_tier(owner, volcano):
    arrange(volcano, a=3, b=1, c=2)
    volcano.cluster.apply(partitioned_job(2, networkTopology={"mode": "hard"}))
    placed = owner.create_job_again(partitioned_job(2, networkTopology=owner.constraint()))
    assert placed in ("aacc", "ccaa")


@case("constraint-tier-too-high")
def sub_groups_with_a_tier_too_high(owner, volcano):
    arrange(volcano, a=3, b=1, c=2)
    owner.submit(group(4, None, subGroupPolicy=policy(2, TIER_2)), workers(4, 2), "a1 a2 a3 b1")
    owner.patch("subGroupPolicy/0/networkTopology", owner.constraint())
    assert owner.restart() in ("aacc", "ccaa")


@case("sub-group-void")
def policy_without_label_keys(owner, volcano):
    arrange(volcano, a=3, b=1)
    void = policy(2, matchLabelKeys=None)
    assert sorted(owner.submit(group(4, None, subGroupPolicy=void), workers(4, 2))) == list("aaab")
    arrange(volcano, c=2)
    assert "set its matchLabelKeys" in owner.fix()
    owner.patch("subGroupPolicy/0/matchLabelKeys", ["part"])
    assert owner.restart() in ("aacc", "ccaa")


@case("sub-group-void", "no label", part_size=None, fields={})
@case("sub-group-void", "unselected", part_size=2, fields={"matchLabels": {"app": "x"}})
def pods_that_a_policy_misses(owner, volcano, part_size, fields):
    arrange(volcano, a=3, b=1)
    podgroup = group(4, None, subGroupPolicy=policy(2, labelSelector=fields))
    assert sorted(owner.submit(podgroup, workers(4, part_size))) == list("aaab")
    arrange(volcano, c=2)
    assert re.fullmatch("create the pods again, .* part", owner.fix())
    pods = workers(4, 2)
    for pod in pods:
        pod["metadata"]["labels"] |= fields.get("matchLabels", {})
    assert owner.create_again(pods) in ("aacc", "ccaa")


@case("constraint-no-hypernodes")
def no_hypernodes(owner, volcano):
    arrange(volcano, a=2, b=3)
    restart_controller(owner.site, "--no-hypernode-enabled")
    wait_for(lambda: not owner.site.hypernodes())
    wait_for(lambda: "HyperNodeReady" not in owner.site.conditions("superpod-a"))
    wait_for(lambda: "HyperNodeReady" not in owner.site.conditions("superpod-b"))
    owner.submit(group(3), workers(3), on="a1 a2 b1")
    name, value = re.search(r"kubectl set env .* (\w+)=(\w+)", owner.fix()).groups()
    restart_controller(owner.site, **{name: value})
    arrange(volcano)
    assert owner.restart() == "bbb"


@case("constraint-no-requests", "requests", words="resources.requests", requests={})
@case("constraint-bypassed", "scheduler", words=": volcano", schedulerName="default-scheduler")
def pods_that_escape_a_sub_group(owner, volcano, words, **spec):
    arrange(volcano, a=2, b=3)
    owner.submit(group(3, None, subGroupPolicy=policy(3)), workers(3, 3, **spec), on="a1 a2 b1")
    assert re.match(f"create the pods again with .*{words}", owner.fix())
    assert owner.create_again(workers(3, 3)) == "bbb"


@case("constraint-bypassed")
def group_in_the_wrong_annotation(owner, volcano):
    arrange(volcano, a=2, b=3)
    pods = workers(3)
    for pod in pods:
        pod["metadata"]["annotations"] = {"scheduling.volcano.sh/group-name": "gang"}
    owner.submit(group(3), pods, on="a1 a2 b1")
    key = re.fullmatch("create the pods again with the annotation (.*)", owner.fix())[1]
    for pod in pods:
        pod["metadata"]["annotations"] = {key: "gang"}
    assert owner.create_again(pods) == "bbb"
    owner.site.kubectl("delete", "podgroups", "-ndefault", "--field-selector=metadata.name!=gang")


@case("gang-split", "restart", undo=False)
@case("gang-split", "undo", undo=True)
def partition_that_a_relabel_splits(owner, volcano, undo):
    arrange(volcano, a=2, b=2)
    before = owner.submit(group(4, None, subGroupPolicy=policy(2)), workers(4, 2))
    arrange(volcano, c=2)
    node = f"{before[0]}1"
    assert (
        "sub-group part-0" in found(owner.site, "gang-split", f"--relabel={node}=x")[0]["message"]
    )
    owner.site.label(node, "x")
    arrange(volcano)
    assert "if a Node's label is wrong" in owner.fix()
    if undo:
        owner.site.label(node, before[0])
        arrange(volcano)
        volcano.configure(CONFIGURATION)
        assert owner.create_again(owner.pods[:1]) == before
    else:
        assert owner.restart() == "cc" + before[2:]


@case("gang-split")
def nodes_that_move_together(owner, volcano):
    arrange(volcano, a=2)
    owner.submit(group(2), workers(2))
    assert "nodes together and then restart Volcano's scheduler" in owner.fix("--relabel=a1=x")
    (left,) = doctor(owner.site, "--relabel=a1=x", "--relabel=a2=x")
    assert (left["severity"], left["fix"]) == ("warning", "afterwards, restart Volcano's scheduler")
    owner.site.kubectl("label", "nodes", "a1", "a2", "--overwrite", "unifiedbus.com/superpod=x")
    arrange(volcano)
    volcano.configure(CONFIGURATION)
    assert owner.create_again(owner.pods[:1]) == "aa"


@case("gang-split")
def gang_whose_superpod_moves_to_another_rack(owner, volcano):
    arrange(volcano, a=2, b=2, c=2)
    add_racks(volcano, r1="ab", r2="c")
    assert sorted(owner.submit(group(4, {"highestTierName": "rack"}), workers(4))) == list("aabb")
    (foreseen,) = found(owner.site, "gang-split", *(f"--relabel=b{n}:{RACK}=r2" for n in (1, 2)))
    add_racks(volcano, r1="a", r2="bc")
    assert found(owner.site, "gang-split")[0]["message"] == foreseen["message"].replace(
        "would have", "has"
    )
    owner.fix()
    assert sorted(owner.restart()) == list("bbcc")


@case("gang-split")
def split_gang_with_only_annotations(owner, volcano):
    arrange(volcano, a=2, b=3)
    podgroup = group(3, None)
    podgroup["metadata"]["annotations"] = ANNOTATIONS
    owner.submit(podgroup, workers(3), on="a1 a2 b1")
    assert "move its constraint to spec.networkTopology" in owner.fix()
    owner.patch("networkTopology", HARD)
    assert owner.restart() == "bbb"


@case("gang-will-split")
def upgrade(owner, volcano):
    site = owner.site
    arrange(volcano, a=2)
    owner.submit(group(2), workers(2))
    arrange(volcano, b=2)
    assert site.daemons[-1].stop() == 0
    site.install_crds(json.dumps(released.CRDS["superpods"]))
    site.label("a1", "x")
    assert "afterwards" in owner.fix()
    site.install_our_crds()
    restart_controller(site)
    arrange(volcano)
    assert owner.restart() == "bb"


@case("gang-on-fault")
def partition_on_a_failed_npu(owner, volcano):
    arrange(volcano, a=2, b=2)
    before = owner.submit(group(4, None, subGroupPolicy=policy(2)), workers(4, 2))
    arrange(volcano, c=2)
    with npu_data(owner.site, devices.device_info(f"{before[-1]}1", [3])):
        owner.site.kubectl("cordon", re.match(r"cordon (\w+)", owner.fix())[1])
        volcano.catch_up()
        assert owner.restart() == before[:2] + "cc"


@case("gang-on-fault")
def gang_on_a_cut_link(owner, volcano):
    site, nodes = owner.site, ["a1", "a2", "a3"]
    restart_controller(site, "--quarantine=off")
    site.add_domain(0, " ".join(nodes), label="a")
    for node in nodes:
        site.core.patch_node(node, [{"op": "remove", "path": "/spec/taints"}])
    agents = [site.start("agent", node=node) for node in nodes]
    site.shows("superpod-a", FabricHealthy="Healthy")
    owner.submit(group(2), workers(2, requests={"cpu": "40"}), on="a1 a2")
    site.hardware.fabric.set_link("a1", "a2", up=False)
    site.kubectl("cordon", re.match(r"cordon (\w+) or", owner.fix())[1])
    volcano.catch_up()
    owner.restart()
    assert sorted(volcano.placed().values()) == ["a2", "a3"]
    assert [agent.stop() for agent in agents] == [0, 0, 0]
    site.kubectl("delete", "matrixmetrics", "--all")


@case("gang-will-stop")
def drain_with_a_spare_node(owner, volcano):
    arrange(volcano, a=3)
    owner.submit(group(2), workers(2), on="a1 a2")
    assert "save a checkpoint" in owner.fix("--drain=a1")
    owner.drain("a1")
    assert sorted(volcano.placed().values()) == ["a2", "a3"]


@case("gang-will-strand", "make room", back=False)
@case("gang-will-strand", "node is back", back=True)
def drain_without_room(owner, volcano, back):
    arrange(volcano, a=2)
    owner.submit(group(2), workers(2))
    assert re.search("make room for it.* until the node is back", owner.fix("--drain=a1"))
    owner.drain("a1")
    assert None in volcano.placement().values()
    if back:
        owner.site.kubectl("uncordon", "a1")
    else:
        add_node(owner.site, "a3", "a", **WORKER)
    assert homes(volcano) == "aa"


@case("gang-will-strand", "whole", podgroup=group(2), on="a1 a2", after="cc")
@case(
    "gang-will-strand",
    "partition",
    podgroup=group(4, SOFT, subGroupPolicy=policy(2)),
    on="a1 a2 b1 b2",
    after="ccbb",
)
def drain_with_room_elsewhere(owner, volcano, podgroup, on, after):
    arrange(volcano, a=2, **dict.fromkeys(after, 2))
    owner.submit(podgroup, workers(len(after), 2), on)
    volcano.catch_up()
    assert owner.fix("--drain=a1").startswith("after the drain, restart")
    owner.drain("a1")
    assert volcano.placement()["worker-00"] is None
    assert owner.restart() == after


@case("elastic-not-resizable")
def elastic_job_with_too_high_a_minimum(owner, volcano):
    arrange(volcano, a=2)
    job = admission.job({"minReplicas": "3"}, SOFT, minAvailable=2, schedulerName="volcano")
    volcano.cluster.apply(admission.elastic(job, name="train"))
    most = re.search(r"annotation to a whole number from 1 to (\d+)", owner.fix())[1]
    annotation = f"minReplicas={most}"
    owner.site.kubectl("annotate", "-ndefault", "--overwrite", "vcjob/train", annotation)
    assert job_homes(volcano, 2) == "aa"
