"""The verdicts on new gangs, from caches of a simulated cluster. e2e has the registration."""

import asyncio
import base64
import json
from random import Random

import jsonpatch
import pytest

from simulator.cluster.apiserver.collection import Collection
from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.training.devices import put
from superpod.api.names import SCHEDULER_CONFIG
from superpod.api.resources import HYPERNODES, LIMIT_RANGES, RUNTIME_CLASSES
from superpod.controller.admission.judge import Judge
from superpod.controller.admission.warnings import LONGEST
from superpod.controller.scheduler_config import SchedulerConfigCache
from superpod.elastic.obstacles import why_not_resizable
from superpod.kube.api import Api
from superpod.kube.informer import Informers
from superpod.webhook.review import decode, encode
from testing.admission import (
    BOTH,
    CASES,
    ELASTIC,
    HARD,
    MODE,
    TIER,
    TIER_1,
    TIER_2,
    UNREAD,
    UNSEEN_REFUSAL,
    constraints,
    group,
    job,
    sub_group,
    task,
)
from testing.ascend import ascend_job
from testing.rig import hypernode, parent_hypernode
from testing.volcano import WITHOUT_PLUGIN, scheduler_config

EVERY_CASE = CASES | {"unseen refusal": UNSEEN_REFUSAL}


class Replica:
    def __init__(self, rig):
        for kind in (LIMIT_RANGES, RUNTIME_CLASSES):
            collection = Collection(kind.api_version, kind.kind, kind.plural)
            rig.storage.collections.setdefault(kind.plural, collection)
        self.rig = rig
        self.informers = Informers(Api(rig.api.connect("replica")), Random(0), 300, 10)
        scheduler = SchedulerConfigCache(self.informers, SCHEDULER_CONFIG, lambda: self.since_1_14)
        self.since_1_14 = True
        self.judge = Judge(
            self.informers, self.informers.watch(HYPERNODES), scheduler, why_not_resizable
        )

    async def add_hypernode(self):
        spec = hypernode("hn-t1-0", ["a1"])
        spec["spec"]["tierName"] = "superpod"
        self.rig.storage.create("hypernodes", spec)
        await asyncio.sleep(1)

    async def answer(self, path, obj, operation="CREATE"):
        fields = {"uid": "u", "kind": {"kind": obj["kind"]}, "namespace": "default", "object": obj}
        request = decode(json.dumps({"request": fields | {"operation": operation}}).encode())
        return json.loads(encode(request, await getattr(self.judge, path)(request)))["response"]

    async def create(self, obj):
        """Call both entries, and return the admitted object, the warnings and the refusal."""
        first = await self.answer("repair", obj)
        if not first["allowed"]:
            return None, [], first["status"]["message"]
        obj = jsonpatch.apply_patch(obj, json.loads(base64.b64decode(first.get("patch", "W10="))))
        second = await self.answer("warn", obj)
        assert (second["allowed"], "patch" in second) == (True, False)
        return obj, first.get("warnings", []) + second.get("warnings", []), ""


@pytest.fixture
async def replica(rig):
    replica = Replica(rig)
    task = asyncio.create_task(replica.informers.run())
    yield replica
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


@pytest.mark.parametrize("name", EVERY_CASE)
async def test_the_verdict_and_that_a_repaired_object_needs_no_more(replica, name):
    await replica.add_hypernode()
    case = EVERY_CASE[name]
    admitted, warnings, refusal = await replica.create(case.obj)
    case.check(admitted, warnings, refusal)
    assert all(len(warning) < LONGEST for warning in warnings)
    if admitted:
        assert (await replica.create(admitted))[0] == admitted


@pytest.mark.parametrize("volcano", ["installed", "absent"])
async def test_without_hypernodes_nothing_is_changed_or_refused(replica, rig, volcano):
    if volcano == "absent":
        await replica.add_hypernode()
        rig.remove_crd("hypernodes")
        await asyncio.sleep(30)
    for case in EVERY_CASE.values():
        admitted, warnings, refusal = await replica.create(case.obj)
        assert (admitted, refusal) == (case.obj, "")
        assert len(set(warnings)) == len(warnings)
        assert all(len(warning) < LONGEST for warning in warnings)
        if case.refusal:
            assert any(case.refusal in warning for warning in warnings)
        elif case.repaired:
            hard = any(c and c["mode"] == "hard" for c in case.repaired)
            assert sum("the cluster has no HyperNodes" in warning for warning in warnings) == hard


async def test_a_tier_that_somebody_has_built_needs_no_warning(replica, rig):
    rig.storage.create("hypernodes", parent_hypernode("spine", "hn-t1-0"))
    await replica.add_hypernode()
    assert (await replica.create(group(None, TIER_2)))[1:] == ([], "")


async def test_a_replica_that_is_starting_waits_for_the_hypernodes(replica, rig):
    rig.storage.create("hypernodes", hypernode("hn-t1-0", ["a1"]))
    assert constraints((await replica.create(group(BOTH)))[0]) == [TIER_1]


async def test_an_empty_cache_that_is_not_current_proves_nothing(replica, rig):
    await asyncio.sleep(1)
    outage = rig.api.inject(ApiFault("unreachable"))
    await replica.add_hypernode()
    assert (await replica.answer("repair", group(BOTH)))["status"]["code"] == 503
    admitted, (warning,), _ = await replica.create(group(None, TIER_1))
    assert (constraints(admitted), "was not checked" in warning) == ([TIER_1], True)

    rig.api.clear(outage)
    await asyncio.sleep(30)
    rig.api.inject(ApiFault("unreachable"))
    await asyncio.sleep(30)
    # It goes by the HyperNodes that it last saw, and does not guess at the LimitRanges.
    admitted, warnings, _ = await replica.create(job(BOTH, None, task(cpu=None)))
    assert (constraints(admitted), warnings) == ([TIER_1], [])


async def test_warnings_are_few_short_lines_whatever_the_object_holds(replica):
    await replica.add_hypernode()
    names = ["a\nWarning: \x1b[2J", "x" * 999, *map(str, range(50))]
    _, warnings, _ = await replica.create(group(subGroupPolicy=[sub_group(n, HARD) for n in names]))
    assert warnings[0].startswith(r"the subGroupPolicy a\nWarning: \x1b[2J is hard")
    assert (len(warnings[1]), warnings[7:]) == (LONGEST, ["and 45 more warnings"])


@pytest.mark.parametrize("spec", [[], {"tasks": 1}, {"schedulerName": 1}, {"tasks": [None]}])
async def test_a_malformed_job_is_refused_only_by_the_repairs(replica, spec):
    await replica.add_hypernode()
    malformed = job(BOTH) | {"spec": spec}
    assert "cannot be repaired: Expected" in (await replica.create(malformed))[2]
    assert await replica.answer("warn", malformed) == {"uid": "u", "allowed": True}


async def test_only_the_creation_of_a_gang_is_judged(replica):
    await replica.add_hypernode()
    for obj, operation in ((group(BOTH), "UPDATE"), (group(BOTH) | {"kind": "Queue"}, "CREATE")):
        for path in ("repair", "warn"):
            assert await replica.answer(path, obj, operation) == {"uid": "u", "allowed": True}


async def test_a_hard_gang_is_warned_of_a_scheduler_without_the_plugin(replica, rig):
    put(rig.storage, scheduler_config(WITHOUT_PLUGIN))
    await replica.add_hypernode()
    _, (warning,), _ = await replica.create(group(BOTH))
    assert warning.startswith("the plugin network-topology-aware is not configured, so hard")
    assert warning.endswith("volcano-system volcano-scheduler-configmap")
    assert (await replica.create(group(topology={"mode": "soft"})))[1] == []
    replica.since_1_14 = False
    assert (await replica.create(group(BOTH)))[1] == []


@pytest.mark.parametrize(
    ("all_ask", "one_asks"), [({TIER: "1"}, {MODE: "soft"}), ({MODE: "hard"}, {TIER: "2"})]
)
async def test_no_default_overrules_what_one_task_asks_for(replica, all_ask, one_asks):
    await replica.add_hypernode()
    obj = job(None, None, task("a", all_ask | one_asks), task("b", all_ask))
    admitted, warnings, _ = await replica.create(obj)
    assert constraints(admitted) == [None]
    assert UNREAD in warnings[0]


async def test_an_ascend_job_that_cannot_be_resized_gets_a_warning(replica):
    assert "warnings" not in await replica.answer("warn", ascend_job(labels=ELASTIC))
    bad = ascend_job(labels=ELASTIC | {"fault-scheduling": "off"})
    (warning,) = (await replica.answer("warn", bad))["warnings"]
    assert warning.startswith("This Job will not be resized: its label fault-scheduling")
    for spec in ({"replicaSpecs": []}, {"replicaSpecs": {"Worker": {"replicas": -1}}}, {}):
        assert (await replica.answer("warn", ascend_job(labels=ELASTIC) | {"spec": spec}))[
            "allowed"
        ]
