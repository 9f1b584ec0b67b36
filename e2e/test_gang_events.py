"""The Events about gangs that a real Volcano has made and placed."""

import json

import pytest

from superpod.controller.gangs.watch import SETTLE
from testing.deployment import scrape
from testing.processes import wait_for
from testing.volcano import add_node, pod, podgroup

pytestmark = pytest.mark.volcano
HARD = {"mode": "hard", "highestTierAllowed": 1}
OURS = "reportingComponent=matrixcontroller"


def job(name, replicas, topology, **spec):
    template = {"spec": pod(name, {"cpu": "40"}, **spec)["spec"]}
    tasks = [{"name": "worker", "replicas": replicas, "template": template}]
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {
            "schedulerName": "volcano",
            "queue": "default",
            "minAvailable": replicas,
            "networkTopology": topology,
            "tasks": tasks,
        },
    }


def told(site):
    """The Events that the controller has recorded about gangs."""
    listed = site.core.list_namespaced_event("default", field_selector=OURS).items
    about = ((event.involved_object, event.reason) for event in listed)
    return sorted(f"{o.kind}/{o.name} {why}" for o, why in about if o.kind in ("Job", "PodGroup"))


def series(controller):
    keys = ("gang_kind", "gang_name", "cause")
    found = scrape(controller, "superpod_gang_problem")
    return sorted(" ".join(labels[key] for key in keys) for labels, _ in found)


def repeats(site):
    """Count the Events that the API server has refused because it has them already."""
    sent = (r for r in site.requests("controller", "create") if "/events" in r["requestURI"])
    return sum(request["responseStatus"]["code"] == 409 for request in sent)


def running_controller(site):
    (controller,) = (
        daemon
        for daemon in site.daemons
        if daemon.log_path.name.startswith("controller") and daemon.popen.returncode is None
    )
    return controller


@pytest.mark.control_plane
def test_void_and_split_gangs_get_what_doctor_finds_and_a_restart_repeats_nothing(volcano):
    site, layout = volcano.site, {"0": "a1 a2", "1": "b1 b2", "2": "c1 c2"}
    for label, nodes in layout.items():
        for node in nodes.split():
            add_node(site, node, label)
    site.reaches(layout)
    volcano.catch_up()
    volcano.cluster.apply(job("sound", 2, HARD))
    wait_for(lambda: len(volcano.placement("sound")) == 2)
    volcano.placed("sound")
    group = podgroup("example", 3)
    group["metadata"]["annotations"] = {"volcano.sh/network-topology-highest-tier": "1"}
    pods = (pod(f"example-{n}", {"cpu": "40"}, "example") for n in range(3))
    volcano.cluster.apply(group, *pods, job("high", 1, HARD | {"highestTierAllowed": 2}))
    assert len({node[0] for node in volcano.placed("example").values()}) == 2

    events = ["Job/high ConstraintVoid", "PodGroup/example ConstraintVoid"]
    events += ["PodGroup/example GangSplit"]
    wait_for(lambda: told(site) == events, what=lambda: told(site))
    assert "tier 2 is above every HyperNode" in site.kubectl("describe", "vcjob/high", "-ndefault")
    assert "Volcano does not read" in site.kubectl("describe", "pg/example", "-ndefault")
    codes = ["constraint-tier-too-high", "constraint-in-annotations", "gang-split"]
    found = series(running_controller(site))
    assert [line.split()[-1] for line in found] == codes
    findings = json.loads(site.command("doctor", "-ojson").stdout)["findings"]
    about_gangs = (f for f in findings if f["object"].startswith(("PodGroup", "Job")))
    assert sorted(finding["code"] for finding in about_gangs) == sorted(codes)

    earlier = repeats(site)
    assert running_controller(site).stop() == 0
    moved = volcano.placed("sound")["sound-worker-0"]
    site.label(moved, "7")
    controller = site.start("controller", "--hypernode-enabled")
    expected = sorted([*found, "Job sound gang-split"])
    wait_for(lambda: series(controller) == expected, 60 + SETTLE, lambda: series(controller))
    events = sorted([*events, "Job/sound GangSplit"])
    wait_for(lambda: told(site) == events, what=lambda: told(site))
    wait_for(lambda: repeats(site) == earlier + 3, what=lambda: repeats(site))
    assert told(site) == events


def test_a_running_job_is_told_of_a_cut_link_between_its_nodes(volcano):
    site, nodes = volcano.site, ["m1", "m2", "m3"]
    site.core.delete_collection_namespaced_event("default")
    site.add_domain(5, " ".join(nodes), label="5")
    for node in nodes:
        site.core.patch_node(node, [{"op": "add", "path": "/spec/taints", "value": []}])
        site.start("agent", node=node)
    site.shows("superpod-5", FabricHealthy="Healthy")
    volcano.catch_up()
    volcano.cluster.apply(job("train", 2, HARD), job("small", 1, HARD))
    wait_for(lambda: len(volcano.placement("")) == 3)
    one, other = sorted(volcano.placed("train").values())
    volcano.placed("small")

    site.hardware.fabric.set_link(one, other, up=False)
    wait_for(lambda: told(site) == ["Job/train FabricFault"], what=lambda: told(site))
    assert f"no link between {one} and {other}" in dict(site.events("train"))["FabricFault"]
    controller = running_controller(site)
    assert series(controller) == ["Job train LinkMissing"]
    site.hardware.fabric.set_link(one, other, up=True)
    wait_for(lambda: series(controller) == [])
