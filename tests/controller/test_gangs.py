"""The controller's watch of gangs, in virtual time."""

import asyncio

import pytest

from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.training.devices import put
from superpod.controller.gangs import watch
from superpod.controller.gangs.metrics import MOST_NAMED
from superpod.kube.events import BURST
from testing.rig import DEBOUNCE, hypernode, parent_hypernode, until
from testing.volcano import CONFIGURATION, WITHOUT_PLUGIN, pod, podgroup, scheduler_config

HARD = {"mode": "hard", "highestTierAllowed": 1}
TIER_2 = HARD | {"highestTierAllowed": 2}
ANNOTATIONS = {
    "volcano.sh/network-topology-mode": "hard",
    "volcano.sh/network-topology-highest-tier": "1",
}
LAYOUT = {"0": "a1 a2 a3 a4", "1": "b1 b2"}
KINDS = ("pods", "podgroups", "jobs", "limitranges", "runtimeclasses", "configmaps")
SETTLED = DEBOUNCE + watch.SETTLE + 5
"""By then a void constraint or a split has its Event."""


@pytest.fixture
async def cluster(rig):
    for plural in ("podgroups", "jobs"):
        rig.install_crd(plural)
    for label, nodes in LAYOUT.items():
        rig.domain(int(label), nodes, label)
    return rig


async def started(rig, **settings):
    name = rig.controller(**settings)
    await rig.reaches(LAYOUT)
    return name


def create(rig, plural, obj, **metadata):
    meta = obj["metadata"] | {"namespace": "ml"} | metadata
    return rig.storage.create(plural, obj | {"metadata": meta})


def add_pods(rig, group, nodes, requests=None, **spec):
    for number, node in enumerate(nodes):
        wanted = {"cpu": "1"} if requests is None else requests
        made = pod(f"{group}-{number}", wanted, group, nodeName=node, **spec)
        create(rig, "pods", made, labels={"part": str(number // 2)})


def add_gang(rig, nodes, topology=HARD, name="gang", **metadata):
    spec = {"networkTopology": topology} if topology else {}
    create(rig, "podgroups", podgroup(name, len(nodes.split()), **spec), **metadata)
    add_pods(rig, name, nodes.split())


def add_job(rig, topology=HARD, requests=None):
    template = {"spec": pod("", {"cpu": "1"} if requests is None else requests)["spec"]}
    spec = {"tasks": [{"name": "work", "replicas": 2, "template": template}]}
    job = {"metadata": {"name": "train"}, "spec": spec | {"networkTopology": topology}}
    uid = create(rig, "jobs", job)["metadata"]["uid"]
    return {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "train", "uid": uid}


async def problems(rig, controller):
    samples = (s for s in await rig.scrape(controller) if s.name == "superpod_gang_problem")
    keys = ("gang_kind", "gang_name", "reason", "cause")
    return sorted(" ".join(sample.labels[key] for key in keys) for sample in samples)


def reasons(rig, name="gang"):
    return sorted(reason for _, reason, _ in rig.events(name))


def watched(rig):
    return {plural for plural in KINDS if rig.api.watches("controller", plural)}


def requests_for(rig):
    return sum(rig.api.count("controller", ("list", "watch"), plural) for plural in KINDS)


@pytest.mark.parametrize(
    ("topology", "metadata", "cause", "words"),
    [
        (None, {"annotations": ANNOTATIONS}, "constraint-in-annotations", "Volcano does not read"),
        ({"mode": "hard"}, {}, "constraint-no-tier", "it gives no tier"),
        ({"highestTierName": "rack"}, {}, "constraint-no-tier", "the tierName 'rack'"),
        (TIER_2, {}, "constraint-tier-too-high", "tier 2 is above every HyperNode"),
    ],
)
async def test_a_void_constraint_gets_one_event_and_a_series_while_it_lasts(
    cluster, topology, metadata, cause, words
):
    controller = await started(cluster)
    add_gang(cluster, "a1 a2", topology, **metadata)
    add_gang(cluster, "a1 a2", name="sound")
    add_gang(cluster, "a1 b1", {"mode": "hard", "highestTierName": "superpod"}, name="named")
    await asyncio.sleep(SETTLED)
    ((kind, reason, message),) = cluster.events("gang")
    assert (kind, reason) == ("Warning", "ConstraintVoid")
    assert words in message
    assert "Fix: set spec.networkTopology" in message
    split = "PodGroup named GangSplit gang-split"
    assert await problems(cluster, controller) == [f"PodGroup gang ConstraintVoid {cause}", split]

    cluster.storage.edit("podgroups", "ml/gang", lambda g: g["spec"].update(networkTopology=HARD))
    await asyncio.sleep(2)
    assert await problems(cluster, controller) == [split]
    assert (len(cluster.events("gang")), cluster.events("sound")) == (1, [])


async def test_pods_that_escape_the_constraint_are_found(cluster):
    controller = await started(cluster)
    for name in ("bare", "foreign", "stray"):
        add_gang(cluster, "", name=name)
    add_pods(cluster, "bare", ["", ""], {})
    add_pods(cluster, "foreign", [""], schedulerName="default-scheduler")
    misnamed = {"scheduling.volcano.sh/group-name": "stray"}
    create(cluster, "pods", pod("lost", {"cpu": "1"}), annotations=misnamed)
    await asyncio.sleep(SETTLED)
    assert await problems(cluster, controller) == [
        "PodGroup bare ConstraintVoid constraint-no-requests",
        "PodGroup foreign ConstraintVoid constraint-bypassed",
        "PodGroup stray ConstraintVoid constraint-bypassed",
    ]
    assert "bare-0, bare-1" in cluster.events("bare")[0][2]
    for key in list(cluster.all("pods")):
        cluster.storage.delete("pods", key, grace=0)
    await asyncio.sleep(2)
    assert await problems(cluster, controller) == []


async def test_a_constraint_turns_void_when_its_tier_goes(cluster):
    controller = await started(cluster)
    cluster.storage.create("hypernodes", parent_hypernode("spine", "hn-t1-0", "hn-t1-1"))
    add_gang(cluster, "a1 b1", TIER_2)
    await asyncio.sleep(SETTLED)
    assert await problems(cluster, controller) == []
    cluster.storage.delete("hypernodes", "spine")
    await until(lambda: reasons(cluster) == ["ConstraintVoid"], SETTLED)


async def test_with_linkage_but_no_hypernode_the_advice_is_not_to_turn_linkage_on(rig):
    rig.install_crd("podgroups")
    rig.controller()
    add_gang(rig, "")
    await until(lambda: rig.events("gang"))
    assert rig.events("gang")[0][2] == (
        "the cluster has no HyperNodes, so its hard constraint is ignored."
        " Fix: `superpod doctor` says why there are none"
    )


async def test_the_event_is_on_the_job_and_is_not_repeated_for_its_podgroup(cluster):
    controller = await started(cluster)
    job = add_job(cluster, TIER_2)
    await until(lambda: cluster.events("train"))
    add_gang(cluster, "a1 a2", TIER_2, "train-uid", ownerReferences=[job])
    await asyncio.sleep(SETTLED)
    (event,) = (e for e in cluster.all("events").values() if e["reason"] == "ConstraintVoid")
    assert event["involvedObject"] == job | {"namespace": "ml"}
    assert event["metadata"]["namespace"] == "ml"
    assert "create the Job again" in event["message"]
    assert await problems(cluster, controller) == [
        "Job train ConstraintVoid constraint-tier-too-high"
    ]

    done = cluster.storage.get("jobs", "ml/train") | {"status": {"state": {"phase": "Completed"}}}
    cluster.storage.update("jobs", done, status=True)
    await asyncio.sleep(2)
    assert await problems(cluster, controller) == []


@pytest.mark.parametrize("readable", [True, False])
async def test_a_queued_job_is_judged_by_its_templates_if_their_defaults_are_known(
    cluster, readable
):
    if not readable:
        cluster.api.inject(ApiFault("status", plural="limitranges", status=403))
    await started(cluster)
    add_job(cluster, requests={})
    await asyncio.sleep(SETTLED)
    assert reasons(cluster, "train") == ["ConstraintVoid"] * readable


async def test_a_limit_range_gives_a_queued_job_its_requests_until_it_is_deleted(cluster):
    limits = [{"type": "Container", "defaultRequest": {"cpu": "1"}}]
    create(cluster, "limitranges", {"metadata": {"name": "usual"}, "spec": {"limits": limits}})
    await started(cluster)
    add_job(cluster, requests={})
    await asyncio.sleep(2 * SETTLED)
    assert cluster.events("train") == []
    cluster.storage.delete("limitranges", "ml/usual")
    await until(lambda: reasons(cluster, "train") == ["ConstraintVoid"], SETTLED)


async def test_a_relabel_that_splits_a_gang_is_reported_until_the_node_is_gone(cluster):
    controller = await started(cluster)
    add_gang(cluster, "a1 a2")
    add_gang(cluster, "a1 a2", {"mode": "soft"}, name="soft")
    await asyncio.sleep(SETTLED)
    cluster.label("a2", "1")
    await until(lambda: cluster.events("gang"))
    assert "superpod-0 (a1), superpod-1 (a2)" in cluster.events("gang")[0][2]
    cluster.label("a2", "7")
    await asyncio.sleep(2 * SETTLED)
    assert await problems(cluster, controller) == ["PodGroup gang GangSplit gang-split"]
    assert reasons(cluster) == ["GangSplit"]
    cluster.storage.delete("nodes", "a2")
    await asyncio.sleep(2)
    assert await problems(cluster, controller) == []


async def test_a_gang_in_somebody_elses_hypernode_is_not_split(cluster):
    cluster.domain(None, "g1 g2", agents=False, clos=True)
    cluster.storage.create("hypernodes", hypernode("gpu-rack", ["g1", "g2"]))
    controller = cluster.controller()
    add_gang(cluster, "g1 g2")
    add_gang(cluster, "a1 g2", name="astride")
    await asyncio.sleep(60)
    assert (reasons(cluster), reasons(cluster, "astride")) == ([], ["GangSplit"])
    cluster.storage.delete("hypernodes", "gpu-rack")
    await asyncio.sleep(SETTLED)
    assert "PodGroup gang GangSplit gang-split" in await problems(cluster, controller)


async def test_sub_groups_that_are_split_share_one_event(cluster):
    await started(cluster)
    policy = {"name": "part", "matchLabelKeys": ["part"], "networkTopology": HARD}
    create(cluster, "podgroups", podgroup("gang", 6, subGroupPolicy=[policy]))
    add_pods(cluster, "gang", ["a1", "a2", "a3", "b1", "a4", "b2"])
    await asyncio.sleep(SETTLED)
    ((_, _, message),) = cluster.events("gang")
    assert message.startswith("its sub-group part-1 is meant for one SuperPod")
    assert "lists 1 more" in message


async def test_a_gang_is_split_while_its_superpods_have_different_parents(cluster):
    controller = await started(cluster)
    cluster.storage.create("hypernodes", parent_hypernode("spine", "hn-t1-0", "hn-t1-1"))
    add_gang(cluster, "a1 b1", TIER_2)
    await asyncio.sleep(SETTLED)
    assert await problems(cluster, controller) == []
    for children in (["hn-t1-0"], ["hn-t1-0", "hn-t1-1"]):
        spec = parent_hypernode("spine", *children)["spec"]
        cluster.storage.patch("hypernodes", "spine", {"spec": spec})
        await asyncio.sleep(SETTLED)
        assert len(await problems(cluster, controller)) == 2 - len(children)
    ((_, reason, message),) = cluster.events("gang")
    assert (reason, "has pods in hn-t1-1 (b1), spine (a1)" in message) == ("GangSplit", True)


async def test_void_sub_groups_and_spread_npus_are_told(cluster):
    controller = await started(cluster)
    policy = {"name": "part", "networkTopology": HARD}
    create(cluster, "podgroups", podgroup("void", 2, subGroupPolicy=[policy]))
    create(cluster, "podgroups", podgroup("gang", 2))
    add_pods(cluster, "gang", ["a1", "b1"], {"huawei.com/Ascend910": "8"})
    await asyncio.sleep(SETTLED)
    assert await problems(cluster, controller) == [
        "PodGroup gang GangSpread gang-spread",
        "PodGroup void ConstraintVoid sub-group-void",
    ]
    assert reasons(cluster) == ["GangSpread"]


async def test_passing_states_get_no_event_and_no_series(cluster):
    add_gang(cluster, "a1 a2 a3 a4")
    controller = await started(cluster)
    add_gang(cluster, "b1 b2", TIER_2, name="mistyped")
    for node in ("a1", "a2"):
        cluster.label(node, "7")
    await until(lambda: cluster.layout().keys() == {"0", "1", "7"})
    for node in ("a3", "a4"):
        await asyncio.sleep(2)
        assert await problems(cluster, controller) == []
        cluster.label(node, "7")
    cluster.storage.delete("podgroups", "ml/mistyped")
    await asyncio.sleep(10 * SETTLED)
    assert cluster.layout() == {"7": LAYOUT["0"], "1": LAYOUT["1"]}
    assert cluster.events("gang") == cluster.events("mistyped") == []


async def test_each_fault_is_told_to_the_running_gangs_that_it_touches(cluster):
    controller = await started(cluster)
    add_gang(cluster, "a1 a2 a3", None)
    add_gang(cluster, "a1 a4", name="one-end")
    add_gang(cluster, "a1 a2", name="ended")
    add_gang(cluster, "", name="waiting")
    add_pods(cluster, "waiting", ["", ""])
    failed = cluster.storage.get("pods", "ml/ended-1") | {"status": {"phase": "Failed"}}
    cluster.storage.update("pods", failed, status=True)
    cluster.fabric.set_link("a1", "a2", up=False)
    await until(lambda: cluster.faults(0))
    await until(lambda: cluster.events("gang"), 2)
    assert "in superpod-0: no link between a1 and a2" in cluster.events("gang")[0][2]

    cluster.fabric.set_urma("a3", "bonding_dev_1", faulty=True)
    await until(lambda: reasons(cluster) == ["FabricFault"] * 2)
    assert await problems(cluster, controller) == [
        "PodGroup gang FabricFault LinkMissing",
        "PodGroup gang FabricFault UrmaFault",
    ]
    assert await cluster.metric(controller, "superpod_gangs_with_problem") == [0, 0, 0, 1]

    cluster.fabric.set_urma("a3", "bonding_dev_1", faulty=False)
    cluster.fabric.set_link("a1", "a2", up=True)
    await until(lambda: not cluster.faults(0))
    await asyncio.sleep(2)
    assert await problems(cluster, controller) == []
    cluster.fabric.set_link("a1", "a2", up=False)
    await until(lambda: reasons(cluster) == ["FabricFault"] * 3)
    assert [cluster.events(name) for name in ("one-end", "ended", "waiting")] == [[], [], []]


async def test_a_gang_that_starts_on_an_old_fault_is_told_too(cluster):
    cluster.fabric.set_urma("b1", "bonding_dev_1", faulty=True)
    await started(cluster)
    await until(lambda: cluster.faults(1))
    await asyncio.sleep(600)
    add_gang(cluster, "b1 b2")
    await until(lambda: reasons(cluster) == ["FabricFault"], 2)


async def with_all_three_problems(rig, **settings):
    add_gang(rig, "a1 b1", None, annotations=ANNOTATIONS)
    rig.fabric.set_urma("b1", "bonding_dev_1", faulty=True)
    controller = await started(rig, **settings)
    await until(lambda: reasons(rig) == ["ConstraintVoid", "FabricFault", "GangSplit"])
    return controller


async def test_lasting_problems_cost_no_writes_through_changes_relists_and_outages(cluster):
    controller = await with_all_three_problems(cluster)
    await asyncio.sleep(300)
    found, before = (
        await problems(cluster, controller),
        cluster.api.count(controller, plural="events"),
    )
    cluster.storage.edit("pods", "ml/gang-0", lambda p: p["metadata"]["labels"].update(step="2"))
    cluster.api.expire_watches("controller")
    for plural in KINDS:
        outage = cluster.api.inject(ApiFault("unreachable", plural=plural))
        await asyncio.sleep(120)
        assert await problems(cluster, controller) == []
        cluster.api.clear(outage)
        await asyncio.sleep(60)
    assert cluster.api.count(controller, plural="events") == before
    assert await cluster.writes_during(7200) == 0
    assert await problems(cluster, controller) == found


@pytest.mark.parametrize("kill", [False, True])
async def test_a_new_leader_repeats_no_event_and_reports_what_happened_meanwhile(cluster, kill):
    leader = await with_all_three_problems(cluster, leader_elect=True)
    found, standby = await problems(cluster, leader), cluster.controller(leader_elect=True)
    await asyncio.sleep(SETTLED)
    assert not [s for s in await cluster.scrape(standby) if s.name.startswith("superpod_gang")]
    assert not cluster.api.watches(standby, "podgroups")
    cluster.signal(leader, kill=kill)
    add_gang(cluster, "a1 b2", name="later")
    await until(lambda: reasons(cluster, "later") == ["GangSplit"])
    await asyncio.sleep(SETTLED)
    assert len(cluster.events("gang")) == 3
    assert await problems(cluster, standby) == [*found, "PodGroup later GangSplit gang-split"]
    assert await cluster.metric(standby, "superpod_controller_events_total", result="error") == []


@pytest.mark.parametrize("fault", [("status", 500), ("status", 429), ("lose_reply", 0)])
async def test_an_event_that_fails_is_sent_again_and_stored_once(cluster, fault):
    await started(cluster)
    await asyncio.sleep(120)
    cluster.api.inject(ApiFault(fault[0], plural="events", status=fault[1], times=3))
    add_gang(cluster, "a1 b1")
    assert await cluster.writes_during(600, plural="events") == 4
    assert reasons(cluster) == ["GangSplit"]


@pytest.mark.parametrize(("status", "attempts"), [(403, 1), (500, BURST + 5)])
async def test_an_event_that_is_never_accepted_is_given_up(cluster, status, attempts):
    controller = await started(cluster)
    await asyncio.sleep(120)
    cluster.api.inject(ApiFault("status", plural="events", status=status))
    add_gang(cluster, "a1 b1")
    assert 1 <= await cluster.writes_during(3600, plural="events") <= attempts
    assert await cluster.writes_during(3600) == 0
    assert await problems(cluster, controller) == ["PodGroup gang GangSplit gang-split"]


async def test_every_gang_gets_its_event_and_is_counted_but_the_series_are_bounded(cluster):
    controller = await started(cluster)
    add_gang(cluster, "", TIER_2, name="oldest")
    await asyncio.sleep(SETTLED)
    for number in range(2100):
        add_gang(cluster, "", TIER_2, name=f"gang-{number}")
    await asyncio.sleep(120)
    assert sum(e["reason"] == "ConstraintVoid" for e in cluster.all("events").values()) == 2101
    assert await cluster.metric(controller, "superpod_gangs_with_problem") == [2101, 0, 0, 0]
    named = await problems(cluster, controller)
    assert len(named) == MOST_NAMED
    assert any("oldest" in line for line in named)


async def test_a_change_has_only_the_gangs_that_it_concerns_judged(cluster, monkeypatch):
    async def judged_after(change, seconds):
        judged.clear()
        change()
        await asyncio.sleep(seconds)
        return set(judged)

    def counting(gang, around, judge=watch.judge):
        judged.append(gang.metadata.name)
        return judge(gang, around)

    def edit_pod(change):
        return lambda: cluster.storage.edit("pods", "ml/one-0", change)

    judged = []
    monkeypatch.setattr(watch, "judge", counting)
    for name, nodes in {"one": "a1 a2", "two": "a3 a4", "far": "b1 b2"}.items():
        add_gang(cluster, nodes, name=name)
    await started(cluster)
    await asyncio.sleep(120)
    assert await judged_after(lambda: cluster.fabric.set_used("a1", 0), 900) == set()
    unread = edit_pod(lambda p: p["metadata"]["annotations"].update(step="2"))
    assert await judged_after(unread, 5) == set()
    read = edit_pod(lambda p: p["metadata"]["labels"].update(step="2"))
    assert await judged_after(read, 5) == {"one"}
    assert await judged_after(lambda: cluster.fabric.set_link("a3", "a4", up=False), 200) == {"two"}
    assert await judged_after(lambda: cluster.label("b1", "7"), 60) == {"far"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, set()),
        ({"hypernode_enabled": False}, set()),
        ({"capacity_metrics": True}, {"pods"}),
        ({"quarantine": "on"}, {"pods"}),
        ({"quarantine": "dry-run"}, {"pods"}),
        ({"hypernode_enabled": True, "quarantine": "off"}, set(KINDS)),
        ({"hypernode_enabled": True, "capacity_metrics": True}, set(KINDS)),
    ],
)
async def test_workloads_are_watched_only_where_something_needs_them(cluster, settings, expected):
    add_gang(cluster, "a1 b1")
    controller = cluster.controller(**{"hypernode_enabled": None} | settings)
    await asyncio.sleep(600)
    assert watched(cluster) == expected
    assert cluster.api.count(controller, ("list",), "pods") == len(expected & {"pods"})
    assert bool(requests_for(cluster)) == bool(expected)
    assert bool(cluster.events("gang")) == ("jobs" in expected)


async def test_the_watch_follows_the_stored_choice_of_linkage(cluster):
    def choose(enabled):
        change = {"spec": {"hypernodeEnabled": enabled}}
        cluster.storage.edit("superpodconfigs", "cluster", lambda config: config.update(change))

    first = await started(cluster)
    await until(lambda: cluster.all("superpodconfigs"))
    await cluster.stop(first)
    controller = cluster.controller(hypernode_enabled=None)
    add_gang(cluster, "a1 b1")
    await until(lambda: cluster.events("gang"))

    choose(False)
    await until(lambda: not watched(cluster), 2)
    before = requests_for(cluster)
    cluster.storage.delete("pods", "ml/gang-1", grace=0)
    add_gang(cluster, "a2 b2", name="later")
    await asyncio.sleep(600)
    assert requests_for(cluster) == before
    names = {sample.name for sample in await cluster.scrape(controller)}
    assert not names & {"superpod_gang_watch_up", "superpod_free_nodes"}

    choose(True)
    await asyncio.sleep(2 * SETTLED)
    assert await problems(cluster, controller) == ["PodGroup later GangSplit gang-split"]
    assert await cluster.metric(controller, "superpod_free_nodes") == [2, 1]


@pytest.mark.parametrize("plural", KINDS)
@pytest.mark.parametrize("fault", [("status", 403), ("status", 500), ("hang", 0)])
async def test_a_kind_that_cannot_be_read_delays_nothing_else(cluster, plural, fault):
    refusal = cluster.api.inject(ApiFault(fault[0], plural=plural, status=fault[1]))
    add_gang(cluster, "a1 b1")
    controller = cluster.controller()
    await cluster.reaches(LAYOUT, within=2)
    assert cluster.ready(controller)
    await asyncio.sleep(60)
    assert sorted(await cluster.metric(controller, "superpod_gang_watch_up")) == [0, 1, 1, 1, 1, 1]
    cluster.api.clear(refusal)
    await until(lambda: watched(cluster) == set(KINDS) and reasons(cluster) == ["GangSplit"])
    assert await cluster.metric(controller, "superpod_gang_watch_up") == [1] * 6


async def test_what_can_be_read_is_judged_while_the_rest_is_forbidden(cluster):
    failure = cluster.api.inject(ApiFault("status", plural="pods", status=500))
    for plural in ("pods", "jobs"):
        cluster.api.inject(ApiFault("status", plural=plural, status=403))
    add_gang(cluster, "a1 b1", TIER_2, ownerReferences=[add_job(cluster, TIER_2)])
    await started(cluster)
    await asyncio.sleep(120)
    assert cluster.events("train") == []
    cluster.api.clear(failure)
    await until(lambda: reasons(cluster, "train") == ["ConstraintVoid"])


async def test_volcano_may_be_installed_after_the_controller(rig):
    for label, nodes in LAYOUT.items():
        rig.labelled(label, nodes)
    controller = await started(rig)
    assert await rig.metric(controller, "superpod_gang_watch_up") == [1] * 6
    rig.install_crd("podgroups")
    add_gang(rig, "a1 b1")
    await until(lambda: reasons(rig) == ["GangSplit"])


async def test_every_hard_constraint_is_void_while_the_scheduler_lacks_its_plugin(cluster):
    put(cluster.storage, scheduler_config(CONFIGURATION))
    controller = await started(cluster)
    add_gang(cluster, "a1 a2")
    add_gang(cluster, "a3 b1", None, name="free")
    await asyncio.sleep(SETTLED)
    assert await problems(cluster, controller) == []

    put(cluster.storage, scheduler_config(WITHOUT_PLUGIN))
    await asyncio.sleep(SETTLED)
    void = "PodGroup gang ConstraintVoid scheduler-plugin-missing"
    assert await problems(cluster, controller) == [void]
    ((_, _, message),) = cluster.events("gang")
    assert "kubectl edit configmap -n volcano-system volcano-scheduler-configmap" in message

    put(cluster.storage, scheduler_config("tiers: ["))
    await asyncio.sleep(2)
    assert await problems(cluster, controller) == []
