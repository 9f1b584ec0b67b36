"""One leader in the cluster, whichever namespaces the candidates start in."""

import asyncio
import itertools

import pytest

from simulator import virtual_time
from simulator.cluster.apiserver.server import ApiFault
from superpod.kube.api import Api
from superpod.kube.lease import LEASE_DURATION, Election, LeaseLostError
from testing.rig import until


class Candidates:
    def __init__(self, rig):
        self.rig, self.elections, self.tasks, self.working, self.overlaps = rig, {}, {}, [], []

    def start(self, name, namespace):
        async def work():
            self.overlaps += [(other, name) for other in self.working]
            self.working.append(name)
            try:
                await asyncio.Event().wait()
            finally:
                self.working.remove(name)

        api, env = Api(self.rig.api.connect(name)), virtual_time.environment(name)
        self.elections[name] = election = Election(api, namespace, "lease", name, env)
        self.tasks[name] = asyncio.create_task(election.lead(work))

    async def stop(self, *names):
        tasks = [self.tasks.pop(name) for name in names]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def led_by(self, name, within=5.0):
        return await until(lambda: self.working == [name], within)

    def forbid(self, name, *verbs, key="", status=403):
        return self.rig.api.inject(ApiFault("status", name, "leases", verbs, key, status=status))

    def abandon(self, namespace, seconds=15, year=2000):
        spec = {"holderIdentity": "dead", "leaseDurationSeconds": seconds}
        spec |= {"renewTime": f"{year}-01-01T00:00:00.000000Z"}
        meta = {"name": "lease", "namespace": namespace}
        self.rig.storage.create("leases", {"metadata": meta, "spec": spec})


@pytest.fixture
async def candidates(rig):
    candidates = Candidates(rig)
    yield candidates
    await candidates.stop(*candidates.tasks)


async def test_a_candidate_in_another_namespace_stands_by_and_writes_nothing(candidates, caplog):
    caplog.set_level("INFO")
    candidates.start("first", "zulu")
    await candidates.led_by("first")
    candidates.start("stray", "default")
    assert await candidates.rig.writes_during(120, "stray") == 0
    assert caplog.text.count("standing by: first holds Lease zulu/lease") == 1
    await candidates.stop("first")
    await candidates.led_by("stray", within=2.5)
    assert candidates.overlaps == []


@pytest.mark.parametrize("gap", [0.0, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05])
async def test_of_several_that_start_at_once_exactly_one_leads(candidates, gap):
    for name, namespace in zip("abcd", itertools.cycle(("one", "two", "three"))):
        candidates.start(name, namespace)
        await asyncio.sleep(gap)
    await until(lambda: candidates.working, within=10)
    (leader,) = candidates.working
    await asyncio.sleep(120)
    assert (candidates.working, candidates.overlaps) == ([leader], [])


@pytest.mark.parametrize(("seconds", "year"), [(15, 2000), (15, 2999), (10**9, 2000)])
async def test_a_dead_lease_elsewhere_is_waited_out_whatever_it_says(candidates, seconds, year):
    candidates.abandon("default", seconds, year)
    candidates.start("first", "kube-system")
    candidates.start("second", "kube-system")
    assert await until(lambda: candidates.working, within=20) >= LEASE_DURATION
    await asyncio.sleep(60)
    await candidates.stop(*candidates.working)
    await until(lambda: candidates.working, within=2.5)


async def test_the_lease_of_a_node_of_that_name_is_no_rival(candidates):
    candidates.abandon("kube-node-lease")
    candidates.start("only", "kube-system")
    await candidates.led_by("only", within=1)


async def test_a_leader_that_is_cut_off_stops_before_one_elsewhere_starts(candidates):
    candidates.start("first", "one")
    await candidates.led_by("first")
    candidates.start("second", "two")
    await asyncio.sleep(30)
    candidates.rig.api.inject(ApiFault("hang", "first"))
    await candidates.led_by("second", within=22)
    assert candidates.overlaps == []


async def test_a_list_that_fails_stops_a_candidate_and_not_a_leader(candidates):
    candidates.start("first", "one")
    await candidates.led_by("first")
    candidates.rig.api.inject(ApiFault("status", plural="leases", verbs=["list"]))
    candidates.start("second", "two")
    await asyncio.sleep(120)
    assert (candidates.working, candidates.overlaps) == (["first"], [])


async def test_one_that_may_not_list_still_reads_the_usual_namespace(candidates):
    candidates.start("first", "kube-system")
    await candidates.led_by("first")
    candidates.forbid("stray", "list")
    candidates.start("stray", "default")
    assert await candidates.rig.writes_during(120, "stray") == 0


async def test_a_leader_gives_way_to_one_that_cannot_see_it(candidates):
    candidates.start("first", "one")
    await candidates.led_by("first")
    candidates.forbid("stray", "list")
    candidates.start("stray", "two")
    await candidates.led_by("stray", within=12.5)
    with pytest.raises(LeaseLostError, match="stray holds Lease two/lease"):
        await candidates.tasks.pop("first")
    candidates.start("again", "one")
    await asyncio.sleep(60)
    assert candidates.working == ["stray"]


async def test_without_permission_in_its_namespace_it_uses_the_usual_one_or_says_so(candidates):
    candidates.forbid("only", key="default/lease")
    usual = candidates.forbid("only", key="kube-system/lease")
    candidates.start("only", "default")
    await asyncio.sleep(30)
    assert "Lease default/lease: 403" in candidates.elections["only"].refusal
    candidates.rig.api.clear(usual)
    await candidates.led_by("only")
    assert list(candidates.rig.all("leases")) == ["kube-system/lease"]
    assert candidates.elections["only"].refusal is None


async def test_without_its_namespace_it_uses_the_usual_one(candidates):
    fault = candidates.forbid("only", "create", status=404)
    candidates.start("only", "gone")
    await until(lambda: fault.fired)
    candidates.rig.api.clear(fault)
    await candidates.led_by("only")
    assert list(candidates.rig.all("leases")) == ["kube-system/lease"]
