"""Admission on a real API server, with Volcano's scheduler, controllers and own webhook."""

import contextlib

import pytest

from e2e.admission import Registration
from e2e.test_volcano import TWO_AND_TWO, arrange, assert_pending, racks
from e2e.training import Training
from simulator.sandbox.servers import free_port
from testing.admission import (
    BOTH,
    CASES,
    HARD,
    MODE,
    NO_TIER,
    TIER_1,
    TIER_2,
    UNREAD,
    UNSEEN_REFUSAL,
    constraints,
    group,
    job,
    task,
)
from testing.backends.base import ROOT
from testing.deployment import scrape
from testing.processes import wait_for
from testing.volcano import WITHOUT_PLUGIN, pod, scheduler_config

pytestmark = [pytest.mark.volcano, pytest.mark.no_kubelet]


@pytest.fixture(scope="module")
def admission(running_volcano):
    """The replica that serves is a standby."""
    running_volcano.admit_jobs()
    running_volcano.site.daemons[0].logs("leading as")
    with Registration(running_volcano.site) as registration:
        registration.apply()
        registration.replica = registration.start().wait_until_ready()
        yield registration


@pytest.fixture
def two_and_two(volcano, admission):
    arrange(volcano, TWO_AND_TWO)
    admission.wait_until_it_repairs()
    return volcano


@contextlib.contextmanager
def webhook_down(admission):
    admission.route_to(free_port())
    try:
        wait_for(lambda: not admission.repairs())
        yield
    finally:
        admission.route_to(admission.port)
        admission.wait_until_it_repairs()


def counts(admission):
    samples = scrape(admission.replica, "superpod_controller_admissions_total")
    return {(labels["kind"], labels["result"]): value for labels, value in samples}


def counted_since(admission, before):
    return {key: n - before[key] for key, n in counts(admission).items() if n != before[key]}


def podgroup_of(cluster, name):
    def made():
        groups = cluster.get("podgroups", "-ndefault")
        return [g for g in groups if g["metadata"]["ownerReferences"][0]["name"] == name]

    return wait_for(made)[0]


def apply_example_3(cluster):
    command = "kubectl", f"--kubeconfig={cluster.kubeconfig}", "apply", "-ndefault"
    return cluster.run(*command, "-f", ROOT / "fixtures/example-3.yaml").stderr


def test_example_3_waits_on_two_and_two_and_lands_in_one_superpod_with_room(two_and_two):
    volcano = two_and_two
    assert apply_example_3(volcano.cluster) == ""
    assert_pending(volcano)
    # Applying it again must not take the repair away.
    assert apply_example_3(volcano.cluster) == ""
    assert_pending(volcano)
    volcano.site.label("a2", "1")
    assert sorted(volcano.placed().values()) == ["a2", "b1", "b2"]


def test_example_3_lands_in_the_one_superpod_that_has_room(volcano, admission):
    arrange(volcano, {"0": "a1 a2", "1": "b1 b2 b3", "2": "c1 c2"})
    admission.wait_until_it_repairs()
    apply_example_3(volcano.cluster)
    assert racks(volcano) == ["b", "b", "b"]


def test_each_verdict_reaches_kubectl_and_a_dry_run_leaves_no_trace(two_and_two, admission):
    before = counts(admission)
    for case in (*CASES.values(), UNSEEN_REFUSAL):
        case.check(*admission.create(case.obj))
    assert admission.cluster.get("podgroups,jobs.batch.volcano.sh", "-A") == []
    assert counts(admission) == before


def test_a_hard_gang_is_warned_while_the_scheduler_lacks_its_plugin(two_and_two, admission):
    def warnings():
        return admission.create(group(BOTH))[1]

    cluster, config = admission.cluster, scheduler_config(WITHOUT_PLUGIN)
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "volcano-system"}}
    cluster.apply(namespace, config, namespace="volcano-system")
    try:
        (warning,) = wait_for(warnings)
    finally:
        cluster.kubectl("delete", "configmap", config["metadata"]["name"], "-nvolcano-system")
    assert warning.startswith("the plugin network-topology-aware is not configured")
    wait_for(lambda: not warnings())


def test_with_the_webhook_down_only_requests_that_need_it_fail(two_and_two, admission):
    with webhook_down(admission):
        errors = {name: admission.create(case.obj)[2] for name, case in CASES.items()}
    failed = {name for name, error in errors.items() if error}
    assert failed == {name for name, case in CASES.items() if case.repaired or case.refusal}
    assert all('failed calling webhook "repairs.' in errors[name] for name in failed)


def test_a_job_is_repaired_once_and_volcano_hands_that_to_its_podgroup(two_and_two, admission):
    volcano, before = two_and_two, counts(admission)
    submitted = job(None, None, task("worker", {MODE: "hard"}, cpu="8", replicas=3))
    submitted["metadata"]["name"] = "worker"
    _, warnings, error = admission.create(submitted, dry_run=False)
    assert (warnings, error) == ([f"the constraint {NO_TIER}"], "")
    assert constraints(podgroup_of(volcano.cluster, "worker")) == [TIER_1]
    wait_for(lambda: len(volcano.placement()) == 3)
    assert counted_since(admission, before) == {("Job", "repaired"): 1, ("Job", "passed"): 1}
    assert_pending(volcano)
    volcano.site.label("a2", "1")
    assert sorted(volcano.placed().values()) == ["a2", "b1", "b2"]


def test_the_podgroup_that_volcano_makes_for_a_pod_gets_its_tier(two_and_two, admission):
    plain = pod("worker", {"cpu": "1"})
    plain["metadata"]["annotations"] = {MODE: "hard"}
    admission.cluster.apply(plain)
    assert constraints(podgroup_of(admission.cluster, "worker")) == [TIER_1]
    assert two_and_two.placed()


def test_an_update_is_left_alone_and_a_refusal_is_counted(two_and_two, admission):
    cluster, before = admission.cluster, counts(admission)
    assert "use hard or soft" in admission.create(group({MODE: "firm"}), dry_run=False)[2]
    assert len(admission.create(group(None, TIER_2), dry_run=False)[1]) == 1
    no_tier = '{"spec": {"networkTopology": {"highestTierAllowed": null}}}'
    cluster.kubectl("patch", "podgroup/gang", "-ndefault", "--type=merge", "-p", no_tier)
    assert constraints(cluster.get("podgroup/gang", "-ndefault")) == [HARD]
    expected = {("PodGroup", "refused"): 1, ("PodGroup", "warned"): 1}
    assert counted_since(admission, before) == expected


def test_the_api_server_names_a_field_of_the_wrong_type(two_and_two, admission):
    error = admission.create(group(None, HARD | {"highestTierAllowed": "one"}))[2]
    assert "spec.networkTopology.highestTierAllowed: Invalid value" in error
    assert "$.spec.minMember" in admission.create(group(BOTH) | {"spec": {"minMember": "x"}})[2]


def test_a_limit_range_counts_as_requests(two_and_two, admission):
    bare = job(None, TIER_1, task(cpu=None))
    assert "request nothing" in admission.create(bare)[1][0]
    limits = [{"type": "Container", "defaultRequest": {"cpu": "1"}}]
    kind = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "default"}}
    admission.cluster.apply(kind | {"spec": {"limits": limits}})
    try:
        wait_for(lambda: admission.create(bare)[1:] == ([], ""))
    finally:
        admission.cluster.kubectl("delete", "limitrange/default", "-ndefault")


def test_without_hypernodes_it_only_warns(volcano, admission):
    arrange(volcano, {})
    wait_for(lambda: not admission.repairs())
    for name, case in CASES.items():
        if case.repaired or case.refusal:
            admitted, warnings, error = admission.create(case.obj)
            assert (error, bool(warnings)) == ("", True), name
            assert constraints(admitted) == constraints(case.obj), name
    assert UNREAD in apply_example_3(volcano.cluster)


def test_an_elastic_job_keeps_its_repair_through_a_resize_with_the_webhook_down(
    two_and_two, admission
):
    def annotated(job):
        del job["spec"]["networkTopology"]
        job["metadata"]["annotations"] |= BOTH

    volcano = two_and_two
    elastic = volcano.site.start("elastic", "--leader-elect").wait_until_ready()
    with Training(volcano.site) as training:
        training.run_kubelets()
        training.rack("2", "c1 c2 c3 c4")
        volcano.site.reaches(TWO_AND_TWO | {"2": "c1 c2 c3 c4"})
        volcano.catch_up()
        training.submit(annotated)
        assert constraints(training.has_size(4, "Running")) == [TIER_1]
        with webhook_down(admission):
            training.break_npus("c2", 3)
            assert constraints(training.has_size(2, "Running")) == [TIER_1]
    assert elastic.stop() == 0
