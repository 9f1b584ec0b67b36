import asyncio
import gc

import pytest

from simulator.cluster.apiserver.server import ApiFault
from superpod.api.resources import LIMIT_RANGES
from superpod.controller.caches import Caches
from superpod.kube.lease import LeaseLostError
from testing.rig import STALE_AFTER, until

LAYOUT = {"0": "n1 n2", "1": "n3"}


@pytest.fixture
async def formed(rig):
    rig.domain(0, "n1 n2")
    rig.domain(None, "n3", label="1")
    rig.controller()
    await asyncio.sleep(20)
    await rig.reaches(LAYOUT)
    return rig


@pytest.mark.parametrize("plural", ["matrixmetrics", "nodes"])
@pytest.mark.parametrize("effect", ["hang", "status"])
async def test_starting_with_a_failing_list_shrinks_nothing(formed, plural, effect):
    await formed.stop("controller-1")
    uids = formed.uids()
    fault = formed.api.inject(ApiFault(effect, "controller", plural, ["list"]))
    name = formed.controller()
    await asyncio.sleep(STALE_AFTER * 2)
    assert plural in formed.processes[name].daemon.why_not_ready()
    assert plural in await formed.shows("0", "ReportsCurrent", "Unknown", "ListFailed")
    assert formed.layout() == formed.hypernodes() == LAYOUT
    assert formed.writes(name) == {"superpods": 2, "events": 2}
    formed.api.clear(fault)
    await formed.shows("0", "ReportsCurrent", "True", "AllCurrent")
    assert formed.ready(name)
    assert formed.uids() == uids


async def test_a_restart_of_the_api_server_causes_no_write(formed):
    fault = formed.api.inject(ApiFault("unreachable"))
    await asyncio.sleep(15)
    assert not formed.ready("controller-1")
    formed.storage.compact()
    formed.api.clear(fault)
    assert await formed.writes_during(300) == 0
    assert formed.ready("controller-1")


async def test_a_node_deleted_behind_a_410_is_dropped(formed):
    for watch in formed.api.watches("controller", "nodes"):
        watch.silent = True
    formed.storage.delete("nodes", "n2")
    formed.storage.compact()
    await formed.reaches({"0": "n1", "1": "n3"})


async def test_a_relabel_behind_a_silent_watch_is_applied(formed):
    for watch in formed.api.watches("controller"):
        watch.silent = True
    formed.label("n3", "2")
    assert 10 < await formed.reaches({"0": "n1 n2", "2": "n3"}) < 75


@pytest.mark.parametrize("plural", ["superpods", "matrixmetrics"])
async def test_waits_with_backoff_for_our_own_crds(rig, plural, caplog):
    rig.remove_crd(plural)
    rig.domain(0, "n1")
    name = rig.controller()
    await asyncio.sleep(120)
    assert not rig.ready(name)
    assert not rig.ready("agent/n1") or plural == "superpods"
    assert f"{plural}.matrix.openfuyao.cn failed and will be retried: its CRD is" in caplog.text
    assert 10 < rig.api.count(name, ["list"], plural) < 30
    rig.install_crd(plural)
    await rig.reaches({"0": "n1"}, within=45)


@pytest.mark.parametrize("plural", ["superpods", "matrixmetrics"])
async def test_a_crd_that_is_deleted_and_restored_loses_no_member(formed, plural):
    hypernodes = dict(formed.all("hypernodes"))
    formed.remove_crd(plural)
    await asyncio.sleep(120)
    formed.install_crd(plural)
    await asyncio.sleep(120)
    await formed.reaches(LAYOUT)
    assert formed.all("hypernodes") == hypernodes


async def test_throttled_writes_wait_as_long_as_they_are_told(formed):
    formed.api.inject(ApiFault("status", verbs=["create"], status=429, seconds=20, times=1))
    formed.label("n3", "2")
    assert 25 <= await formed.reaches({"0": "n1 n2", "2": "n3"}) < 27


async def test_a_standby_is_ready_writes_nothing_and_takes_over_at_once(rig):
    rig.labelled("0", "n1 n2")
    leader = rig.controller(leader_elect=True)
    await rig.reaches({"0": "n1 n2"})
    standby = rig.controller(leader_elect=True)
    rig.label("n2", "1")
    assert await rig.writes_during(120, standby) == 0
    assert rig.ready(standby)
    await rig.stop(leader)
    rig.label("n1", "1")
    assert await rig.reaches({"1": "n1 n2"}) < 3


async def test_a_standby_keeps_nothing_of_superpods_that_have_come_and_gone(rig):
    rig.labelled("0", "n1 n2")
    rig.controller(leader_elect=True)
    await rig.reaches({"0": "n1 n2"})
    rig.controller(leader_elect=True)
    for label in ("passing-1", "passing-2", "passing-3"):
        rig.label("n2", label)
        await rig.reaches({"0": "n1", label: "n2"})
    await asyncio.sleep(60)
    gc.collect()
    changes = [obj.changes for obj in gc.get_objects() if type(obj) is Caches]
    assert len(changes) >= 2
    assert not [p for c in changes for p in c.pairs if p.superpod.startswith("superpod-passing")]


async def test_a_leader_that_is_cut_off_exits_before_another_starts(rig):
    rig.labelled("0", "n1")
    leader = rig.controller(leader_elect=True)
    await rig.reaches({"0": "n1"})
    standby = rig.processes[rig.controller(leader_elect=True)].daemon
    await asyncio.sleep(10)
    rig.api.inject(ApiFault("hang", leader, "leases"))
    await until(rig.processes[leader].task.done, within=15)
    assert not standby.is_leader()
    with pytest.RaisesGroup(LeaseLostError):
        await rig.stop(leader)
    await until(lambda: standby.is_leader(), within=10)


async def test_a_new_leader_does_not_act_on_its_old_view(rig):
    rig.labelled("0", "n1")
    leader = rig.controller(leader_elect=True)
    await rig.reaches({"0": "n1"})
    standby = rig.controller(leader_elect=True)
    await until(lambda: rig.ready(standby))
    rig.api.inject(ApiFault("lag", standby, "nodes", seconds=25))
    rig.labelled("1", "n2")
    await rig.reaches({"0": "n1", "1": "n2"})
    await rig.stop(leader)
    await asyncio.sleep(60)
    assert rig.api.count(standby) == rig.api.count(standby, plural="leases") > 0


async def test_the_caches_of_admission_do_not_hold_up_the_first_plan(rig):
    rig.labelled("0", "n1 n2")
    rig.api.inject(ApiFault("hang", "controller", "limitranges"))
    name = rig.controller()
    rig.processes[name].daemon.informers.watch(LIMIT_RANGES, optional=True)
    await rig.reaches({"0": "n1 n2"}, within=2)


async def test_a_change_is_not_lost_while_a_renewal_of_the_lease_is_late(rig, monkeypatch):
    rig.labelled("0", "n1 n2")
    daemon = rig.processes[rig.controller(leader_elect=True, debounce=0)].daemon
    await rig.reaches({"0": "n1 n2"})
    meet_faults, delays = rig.api._meet_faults, [3.5, 60]

    async def slowly(client, route):
        if (route.plural, route.verb) == ("leases", "get") and delays:
            await asyncio.sleep(delays.pop())
        return await meet_faults(client, route)

    monkeypatch.setattr(rig.api, "_meet_faults", slowly)
    await until(lambda: not daemon.is_leader())
    rig.label("n2", "1")
    await until(daemon.is_leader, within=2)
    await rig.reaches({"0": "n1", "1": "n2"}, within=1)
