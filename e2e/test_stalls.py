"""What Volcano's scheduler does with each tree and configuration that doctor calls an error."""

import pytest

from e2e.diagnosis import ask_in_process, doctor
from e2e.doctor_cases import child, configure, other_hypernode
from e2e.gangs import TIER_2, WORKER, arrange, found, group, homes, policy, waits, workers
from testing.processes import wait_for
from testing.scheduler_configs import FATAL, HARMLESS, REFUSED, SWITCHES, WITHOUT_ALLOCATE
from testing.volcano import CONFIGURATION, add_node, pod, remove_workloads

pytestmark = [pytest.mark.volcano, pytest.mark.no_kubelet]
FAULT = {"key": "example.org/fault", "effect": "NoSchedule"}
PATTERN = {"type": "HyperNode", "selector": {"regexMatch": {"pattern": "^hn-t1-"}}}


@pytest.fixture
def volcano(volcano):
    ask_in_process(site := volcano.site)
    site.kubectl("create", "namespace", "volcano-system", check=False)
    arrange(volcano, a=2, b=2)
    yield volcano
    remove_workloads(site)
    site.kubectl("delete", "hypernodes", "-l", "!app.kubernetes.io/managed-by")
    site.kubectl("delete", "configmaps", "--all", "-nvolcano-system")
    volcano.configure(CONFIGURATION)


def parent(name, *members, **spec):
    made = other_hypernode(name, child(""))
    members = [child(member) if isinstance(member, str) else member for member in members]
    return made | {"spec": {"tier": 2, "members": members} | spec}


def build(volcano, *hypernodes):
    for hypernode in hypernodes:
        volcano.cluster.apply(hypernode)
        volcano.catch_up()


STALLING = {
    "two parents": ("hypernode-two-parents", parent("one", "hn-t1-a"), parent("two", "hn-t1-a")),
    "own member": ("hypernode-cycle", parent("two", "hn-t1-b", "two")),
    "cycle": (
        "hypernode-cycle",
        parent("one", "hn-t1-a"),
        parent("two", "hn-t1-b", "one", tier=3),
        parent("one", "hn-t1-a", "two"),
    ),
}


@pytest.mark.parametrize("name", STALLING)
def test_no_gang_is_placed_until_the_fix_is_followed(volcano, name):
    code, *tree = STALLING[name]
    build(volcano, *tree)
    volcano.cluster.apply(group(2), *workers(2))
    assert waits(volcano)
    (finding,) = found(volcano.site, code)
    assert finding["fix"].endswith("restart Volcano's scheduler")
    volcano.cluster.apply(parent("two", "hn-t1-b"), parent("one", "hn-t1-a"))
    volcano.configure(CONFIGURATION)
    assert homes(volcano) in ("aa", "bb")


def test_a_child_that_is_deleted_crashes_it(volcano):
    leaf = other_hypernode("leaf", {"type": "Node", "selector": {"exactMatch": {"name": "x"}}})
    build(volcano, leaf, parent("spine", "hn-t1-a", "leaf"))
    volcano.site.kubectl("delete", "hypernode", "leaf")
    found(volcano.site, "hypernode-dangling")
    volcano.cluster.apply(group(2), *workers(2))
    wait_for(volcano.has_exited)


def test_a_pattern_links_no_child_and_crashes_it_after_another_mistake(volcano):
    build(volcano, parent("spine", PATTERN))
    assert "by a pattern" in found(volcano.site, "hypernode-invalid")[0]["message"]
    volcano.cluster.apply(group(4, TIER_2), *workers(4))
    assert waits(volcano)
    build(volcano, parent("other", "hn-t1-a"), parent("spine", PATTERN, "hn-t1-a"))
    volcano.cluster.apply(parent("spine", PATTERN))
    wait_for(volcano.has_exited)


def test_a_parent_in_the_tier_of_its_children_lets_a_gang_span_them(volcano):
    build(volcano, parent("spine", "hn-t1-a", "hn-t1-b", tier=1))
    assert "is not above" in found(volcano.site, "hypernode-invalid")[0]["message"]
    volcano.cluster.apply(group(3), *workers(3))
    assert set(homes(volcano)) == {"a", "b"}


def test_a_name_of_two_tiers_means_either(volcano):
    build(volcano, parent("spine", "hn-t1-a", "hn-t1-b", tierName="superpod"))
    assert "gets either" in found(volcano.site, "hypernode-invalid")[0]["message"]
    volcano.cluster.apply(group(3, {"highestTierName": "superpod"}), *workers(3))
    assert set(homes(volcano)) == {"a", "b"}


def use(volcano, text, code="scheduler-config-invalid"):
    """Start the scheduler with this configuration, which doctor must find fault with."""
    configure(volcano.site, text)
    volcano.configure(text)
    found(volcano.site, code)


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_it_refuses_leaves_hard_constraints_void(volcano, name):
    use(volcano, REFUSED[name])
    volcano.cluster.apply(group(3), *workers(3))
    assert set(homes(volcano)) == {"a", "b"}


@pytest.mark.parametrize("name", FATAL)
def test_an_argument_with_which_it_exits(volcano, name):
    use(volcano, FATAL[name])
    wait_for(volcano.has_exited)


def test_without_allocate_only_pods_that_request_nothing_are_placed(volcano):
    use(volcano, WITHOUT_ALLOCATE)
    volcano.cluster.apply(group(2), *workers(2))
    for name in ("bare-0", "bare-1"):
        volcano.cluster.apply(pod(name, {}))
        volcano.placed(name)
    assert set(volcano.placement().values()) == {None}


@pytest.mark.parametrize(
    ("switch", "podgroup", "placed"),
    [
        ("enableJobReady", group(3), 2),
        ("enabledSubJobReady", group(1, None, subGroupPolicy=policy(3)), 2),
        ("enabledHyperNodeGradient", group(3), 3),
    ],
)
def test_a_switch_that_lets_a_gang_start_where_it_does_not_fit(volcano, switch, podgroup, placed):
    # Volcano does not even try a HyperNode that has too few free resources in all.
    add_node(volcano.site, "a3", "a", [FAULT], **WORKER)
    arrange(volcano)
    volcano.cluster.apply(podgroup, *workers(3, 3))
    assert waits(volcano)
    use(volcano, SWITCHES[switch], "scheduler-plugin-missing")
    wait_for(lambda: sum(map(bool, volcano.placement().values())) == placed)


def test_without_its_predicates_it_binds_no_pod(volcano):
    use(volcano, SWITCHES["enablePredicate"], "scheduler-plugin-missing")
    volcano.cluster.apply(group(1), *workers(1))
    log = volcano.site.folder / "vc-scheduler.log"
    wait_for(lambda: log.read_text().count("failed for pod default/worker-00") > 10)
    assert volcano.placement() == {"worker-00": None}


def test_a_switch_that_makes_it_ignore_taints(volcano):
    volcano.site.kubectl("taint", "nodes", "a1", "b1", "example.org/fault:NoSchedule")
    use(volcano, SWITCHES["TaintTolerationEnable"], "scheduler-plugin-missing")
    volcano.cluster.apply(group(2), *workers(2))
    assert homes(volcano) in ("aa", "bb")


def test_oddities_that_do_no_harm_are_no_error(volcano):
    configure(volcano.site, HARMLESS)
    volcano.configure(HARMLESS)
    build(volcano, parent("spine", "hn-t1-a", "hn-t1-a", tier=5))
    assert [f for f in doctor(volcano.site) if f["severity"] == "error"] == []
    volcano.cluster.apply(group(3), *workers(3))
    assert waits(volcano)
    arrange(volcano, c=3)
    assert homes(volcano) == "ccc"
