"""`superpod release` against conflicts, failures and controllers that come and go."""

import asyncio

import pytest

from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.nodes import set_condition, set_taint
from superpod.api.names import FAULT_CONDITION, FAULT_TAINT
from superpod.controller.release import Release, Released
from superpod.kube.api import Api
from superpod.kube.lease import LEASE_DURATION
from superpod.kube.transport import ApiError
from superpod.runtime.environment import monotonic
from testing.rig import until

pytestmark = pytest.mark.anyio
OURS = {"key": FAULT_TAINT, "value": "LinkMissing", "effect": "NoSchedule"}
THEIRS = {"key": "example.org/dedicated", "effect": "NoSchedule"}
NAMES = ["n1", "n2"]


def taint(rig, name, added):
    rig.storage.edit("nodes", name, lambda node: set_taint(node, added, present=True))


def taints(rig):
    return {name: node["spec"].get("taints", []) for name, node in rig.all("nodes").items()}


@pytest.fixture
async def release(rig):
    rig.labelled("0", "n1 n2")
    for name in NAMES:
        taint(rig, name, OURS)
    return Release(Api(rig.api.connect("release")), rig.env)


def after_first_read(rig, name, action):
    """Run the action between the command's read of this Node and its patch."""

    def observe(client, route, _):
        if (client, route.verb, route.key) == ("release", "get", name) and pending:
            pending.pop()()

    pending = [action]
    rig.api.observers.append(observe)


async def test_a_taint_that_another_adds_meanwhile_survives(rig, release):
    after_first_read(rig, "n1", lambda: taint(rig, "n1", THEIRS))
    assert await release.run(dry_run=False) == Released(taints=NAMES)
    assert taints(rig) == {"n1": [THEIRS], "n2": []}
    assert rig.writes("release") == {"nodes": 3}


async def test_a_node_that_is_deleted_meanwhile_is_no_failure_and_stays_deleted(rig, release):
    after_first_read(rig, "n1", lambda: rig.storage.delete("nodes", "n1"))
    assert await release.run(dry_run=False) == Released(taints=["n2"])
    assert taints(rig) == {"n2": []}


@pytest.mark.parametrize(
    ("effect", "status"),
    [("status", 409), ("status", 429), ("status", 503), ("lose_reply", 0), ("unreachable", 0)],
)
async def test_a_passing_failure_is_retried(rig, release, effect, status):
    fault = ApiFault(effect, "release", "nodes", ["patch"], status=status, times=3)
    rig.api.inject(fault)
    assert await release.run(dry_run=False) == Released(taints=NAMES)
    assert (taints(rig), fault.fired > 0) == ({"n1": [], "n2": []}, True)


@pytest.mark.parametrize(("status", "attempts"), [(403, 1), (409, 10)])
async def test_a_node_that_cannot_be_changed_is_named_and_stops_no_other(
    rig, release, status, attempts
):
    fault = rig.api.inject(ApiFault("status", "release", "nodes", ["patch"], "n1", status=status))
    released = await release.run(dry_run=False)
    assert (released.taints, list(released.failures)) == (["n2"], ["Node n1"])
    assert released.failures["Node n1"].startswith(str(status))
    assert (taints(rig), fault.fired) == ({"n1": [OURS], "n2": []}, attempts)


async def test_a_server_that_goes_on_failing_ends_the_command(rig, release):
    rig.api.inject(ApiFault("unreachable", "release", "nodes", ["patch"]))
    started = monotonic()
    with pytest.raises(ApiError, match="no connection"):
        await release.run(dry_run=False)
    assert monotonic() - started < 20


async def test_a_condition_that_is_false_goes_too_and_no_crd_is_needed(rig, release):
    node = rig.all("nodes")["n2"]
    before = list(node["status"]["conditions"])
    rig.storage.edit(
        "nodes", "n2", lambda n: set_condition(n, FAULT_CONDITION, "False"), status=True
    )
    rig.remove_crd("superpods")
    assert await release.run(dry_run=False) == Released(taints=NAMES, conditions=["n2"])
    assert rig.all("nodes")["n2"]["status"]["conditions"] == before


async def start_leader(rig, namespace):
    name = rig.controller(leader_elect=True, namespace=namespace)
    await until(lambda: rig.all("superpods"))
    return name


@pytest.mark.parametrize("namespace", ["kube-system", "elsewhere"])
async def test_the_wait_for_a_leader_is_bounded(rig, release, namespace):
    await start_leader(rig, namespace)
    said, started = [], monotonic()
    leader = await release.lasting_leader(60, said.append)
    assert [leader] == said == [f"controller-1 holds Lease {namespace}/superpod-controller"]
    assert 60 <= monotonic() - started < 62
    assert rig.writes("release") == {}


@pytest.mark.parametrize("namespace", ["kube-system", "elsewhere"])
@pytest.mark.parametrize(("kill", "longest"), [(False, 6), (True, LEASE_DURATION + 7)])
async def test_a_leader_that_has_ended_is_waited_out(rig, release, namespace, kill, longest):
    rig.signal(await start_leader(rig, namespace), kill=kill)
    await rig.stop()
    started = monotonic()
    assert await release.lasting_leader(60, lambda _: None) is None
    assert LEASE_DURATION * kill <= monotonic() - started < longest


@pytest.mark.parametrize("namespace", ["kube-system", "elsewhere"])
@pytest.mark.parametrize("kill", [False, True])
async def test_a_standby_that_takes_over_is_noticed(rig, release, namespace, kill):
    first = await start_leader(rig, "kube-system")
    rig.controller(leader_elect=True, namespace=namespace)
    await asyncio.sleep(10)
    rig.signal(first, kill=kill)
    await rig.stop()
    assert "controller-2 holds" in await release.lasting_leader(60, lambda _: None)


async def test_a_lease_that_cannot_be_read_is_not_taken_for_free(rig, release):
    rig.api.inject(ApiFault("status", "release", "leases", status=403))
    with pytest.raises(ApiError, match="403"):
        await release.lasting_leader(60, lambda _: None)
