"""No Job and no checkpoint is lost, and nothing that has ended comes back."""

import asyncio
import copy
import itertools

import pytest

from simulator.cluster.apiserver.errors import StatusError
from simulator.cluster.apiserver.server import ApiFault
from simulator.cluster.training import jobs
from superpod.runtime.environment import monotonic
from testing.rig import until
from tests.elastic.cluster import GRACE

KEY = "default/train"
# Of a scale-in, and of the scale-out after it.
WRITES = 24


def label(**labels):
    return lambda job: job["metadata"]["labels"].update(
        {k.replace("_", "-"): v for k, v in labels.items()}
    )


def annotate(key, value):
    return lambda job: job["metadata"]["annotations"].update({key: value})


async def there_and_back(cluster):
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    await asyncio.sleep(60)
    cluster.npu("a2", None)
    # A restart begins the scale-out delay again.
    await cluster.runs(4, within=700)
    await asyncio.sleep(60)
    assert cluster.sizes() == ["4x8", "2x8", "4x8"]
    assert (cluster.records(), cluster.job()["metadata"].get("finalizers")) == ({}, None)


async def test_the_tests_below_reach_every_write(cluster):
    await cluster.running()
    left = cluster.on_write(WRITES, lambda _: None)
    await there_and_back(cluster)
    assert left == [0]


@pytest.mark.parametrize("number", range(1, WRITES + 1))
async def test_a_kill_after_any_write_loses_nothing(cluster, number):
    def restart(change):
        cluster.signal(change.actor, kill=True)
        asyncio.get_running_loop().call_later(3, cluster.elastic)

    name = await cluster.running()
    cluster.on_write(number, restart)
    await there_and_back(cluster)
    assert name not in cluster.processes


@pytest.mark.parametrize("number", range(1, WRITES))
async def test_a_lost_reply_to_any_write_loses_nothing(cluster, number):
    fault = ApiFault("lose_reply", "elastic", verbs=("create", "update", "delete"), times=1)
    await cluster.running()
    cluster.on_write(number, lambda _: cluster.api.inject(fault))
    await there_and_back(cluster)
    assert fault.fired == 1


async def test_the_record_and_the_dry_run_come_before_the_job_is_stopped(cluster):
    await cluster.running()
    asked = []
    cluster.api.observers.append(lambda who, route, status: asked.append((route, status)))
    cluster.npu("a2", "chip")
    await until(lambda: jobs.phase_of(cluster.job()) == "Aborting")
    writes = [
        (r.verb, r.plural, s)
        for r, s in asked
        if r.verb not in ("get", "list", "watch") and r.plural in ("jobs", "elasticrecords")
    ]
    assert writes == [
        ("create", "jobs", 409),
        ("delete", "jobs", 200),
        ("create", "elasticrecords", 201),
        ("update", "jobs", 200),
    ]
    (record,) = cluster.records().values()
    assert jobs.size_of(record["original"]) == (4, 8)
    assert jobs.size_of(record["resize"]["replacement"]) == (2, 8)


@pytest.mark.parametrize(("mode", "least", "most"), [("grace", GRACE, GRACE + 5), ("force", 0, 5)])
async def test_a_pod_that_does_not_end_gets_its_grace_time(cluster, mode, least, most):
    cluster.volcano.eviction_delay = 3600
    await cluster.running(fault_scheduling=mode)
    cluster.power("a1", False)
    await until(lambda: cluster.records())
    started = monotonic()
    await until(lambda: cluster.sizes()[1:])
    assert least <= monotonic() - started <= most


@pytest.mark.parametrize("end", ["delete", "Completed", "Failed"])
async def test_a_shrunk_job_that_ends_never_comes_back(cluster, end):
    name = await cluster.running()
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    await asyncio.sleep(20)
    await cluster.stop(name)
    if end == "delete":
        cluster.storage.delete("jobs", KEY)
    else:
        cluster.volcano.set_phase(cluster.job(), end)
    cluster.npu("a2", None)
    cluster.elastic()
    await asyncio.sleep(3600)
    assert (cluster.sizes(), cluster.records()) == (["4x8", "2x8"], {})


@pytest.mark.parametrize("end", ["delete", "Completed"])
async def test_a_job_that_ends_just_before_we_stop_it_is_not_recreated(cluster, end):
    def end_it():
        if end == "delete":
            cluster.storage.delete("jobs", KEY)
        else:
            cluster.volcano.set_phase(cluster.job(), end)

    await cluster.running()
    cluster.on_write(1, lambda _: asyncio.get_running_loop().call_soon(end_it))
    cluster.npu("a2", "chip")
    await asyncio.sleep(600)
    assert (cluster.sizes(), cluster.records()) == (["4x8"], {})
    assert (
        cluster.job() is None if end == "delete" else "finalizers" not in cluster.job()["metadata"]
    )


async def test_a_stopped_job_whose_record_is_deleted_is_not_left_stopped(cluster):
    await cluster.running()
    cluster.power("a1", False)
    await until(lambda: jobs.phase_of(cluster.job()) == "Aborting")
    cluster.storage.delete("elasticrecords", *cluster.records())
    await cluster.runs(2)


async def test_a_new_job_of_the_same_name_inherits_nothing(cluster):
    await cluster.running()
    cluster.npu("a2", "chip")
    await cluster.runs(2)
    await asyncio.sleep(20)
    cluster.storage.delete("jobs", KEY)
    cluster.submit(2)
    cluster.npu("a2", None)
    await asyncio.sleep(3600)
    assert (cluster.sizes(), cluster.records()) == (["4x8", "2x8", "2x8"], {})


async def test_its_owners_edits_are_kept_and_a_size_that_they_set_stands(cluster):
    await cluster.running(policy="fit")
    cluster.npu("a2", "chip")
    await cluster.runs(3)
    cluster.storage.edit("jobs", KEY, label(team="vision"))
    cluster.npu("a3", "chip")
    await cluster.runs(2)
    assert cluster.job()["metadata"]["labels"]["team"] == "vision"
    await asyncio.sleep(20)
    cluster.storage.edit("jobs", KEY, lambda job: job["spec"]["tasks"][0].update(replicas=1))
    await until(lambda: not cluster.records())


@pytest.mark.parametrize(
    ("edit", "reason", "advice"),
    [
        (
            lambda j: j["spec"]["tasks"].append({"name": "b"}),
            "NotResizable",
            "task b has no containers",
        ),
        (
            lambda j: j["spec"]["tasks"][0].update(partitionPolicy={}),
            "NotResizable",
            "not 0 partitions",
        ),
        (
            lambda j: j["metadata"].update(
                ownerReferences=[{"kind": "JobFlow", "name": "f", "controller": True}]
            ),
            "NotResizable",
            "JobFlow f",
        ),
        (label(fault_scheduling="off"), "NotResizable", "grace or force"),
        (label(elastic_scheduling="true"), "NotResizable", "in quotes"),
        (annotate("matrix.openfuyao.cn/elastic-policy", "Fit"), "NotResizable", "halve or fit"),
        (lambda job: job["spec"].update(note="x" * 600_000), "NotResizable", "larger than 500 kB"),
        *[
            (annotate("minReplicas", v), "InvalidMinReplicas", "from 1 to 4")
            for v in ("0", "5", "two", "1.5", "", "-1", "٢")
        ],
    ],
)
async def test_a_job_that_cannot_be_resized_is_told_why_once(cluster, edit, reason, advice):
    await cluster.running(edit=edit)
    cluster.npu("a2", "chip")
    await asyncio.sleep(600)
    (message,) = cluster.said(reason)
    assert advice in message
    assert (cluster.sizes(), cluster.records()) == (["4x8"], {})


async def test_a_job_that_is_not_elastic_hears_nothing(cluster):
    await cluster.running(edit=label(elastic_scheduling="off"))
    cluster.npu("a2", "chip")
    assert await cluster.writes_during(600, "elastic") == 0


def refuse_jobs(cluster, **details):
    def admission(plural, obj):
        if plural == "jobs":
            raise StatusError(403, "Forbidden", "denied by policy", details)

    before, cluster.storage.admission = cluster.storage.admission, admission
    return before


async def test_nothing_is_deleted_if_admission_would_refuse_the_replacement(cluster):
    await cluster.running()
    allow = refuse_jobs(cluster)
    cluster.npu("a2", "chip")
    assert "denied by policy" in await cluster.says("ReplacementRefused")
    await asyncio.sleep(600)
    assert (jobs.phase_of(cluster.job()), cluster.sizes(), cluster.records()) == (
        "Pending",
        ["4x8"],
        {},
    )
    cluster.storage.admission = allow
    await cluster.runs(2)


async def test_a_refusal_while_the_pods_end_lets_the_job_start_again(cluster):
    await cluster.running()
    cluster.npu("a2", "chip")
    await until(lambda: cluster.records())
    refuse_jobs(cluster)
    assert "denied by policy" in await cluster.says("ResizeCancelled")
    cluster.npu("a2", None)
    await cluster.runs(4)
    await until(lambda: not cluster.records(), 10)
    assert cluster.sizes() == ["4x8"]


@pytest.mark.parametrize(
    "opt_out",
    [
        annotate("matrix.openfuyao.cn/elastic-cancel", "true"),
        lambda job: job["metadata"]["labels"].pop("elastic-scheduling"),
    ],
    ids=["annotation", "label"],
)
async def test_a_job_of_its_original_size_that_opts_out_keeps_no_record(cluster, opt_out):
    await cluster.running()
    cluster.npu("a2", "chip")
    await until(lambda: cluster.records())
    allow = refuse_jobs(cluster)
    await cluster.says("ResizeCancelled")
    assert cluster.records()
    cluster.storage.admission = allow
    cluster.storage.edit("jobs", KEY, opt_out)
    await until(lambda: not cluster.records(), 30)
    cluster.npu("a2", None)
    await cluster.runs(4)
    assert cluster.sizes() == ["4x8"]


def refuse_once_deleted(cluster, **details):
    def watch(change):
        if change.plural == "jobs" and change.new is None:
            refuse_jobs(cluster, **details)

    cluster.storage.observers.append(watch)


async def test_a_replacement_that_is_refused_later_is_retried_for_as_long_as_it_takes(cluster):
    name = await cluster.running()
    allow = cluster.storage.admission
    refuse_once_deleted(cluster)
    cluster.npu("a2", "chip")
    assert "denied by policy" in await cluster.says("ResizeDelayed")
    await asyncio.sleep(3600)
    assert (await cluster.metric(name, "superpod_elastic_resize_overdue_seconds"))[0] > 3500
    cluster.storage.admission = allow
    await cluster.runs(2)


async def test_a_deleted_namespace_ends_the_resize(cluster):
    await cluster.running()
    cluster.npu("a2", "chip")
    await until(lambda: cluster.records())
    refuse_once_deleted(
        cluster, causes=[{"reason": "NamespaceTerminating", "field": "metadata.namespace"}]
    )
    assert "namespace has been deleted" in await cluster.says("ResizeCancelled")
    await until(lambda: not cluster.records())


async def test_a_job_with_another_finalizer_is_left_alone_until_that_goes(cluster):
    await cluster.running(edit=lambda job: job["metadata"].update(finalizers=["example.org/audit"]))
    assert "example.org/audit" in await cluster.says("NotResizable")
    cluster.npu("a2", "chip")
    assert await cluster.writes_during(600, "elastic") == 0
    cluster.storage.edit("jobs", KEY, lambda job: job["metadata"].pop("finalizers"))
    await cluster.runs(2)


def stops(cluster):
    phases = [jobs.phase_of(c.new) for c in cluster.history if c.plural == "jobs" and c.new]
    return [phase for phase, _ in itertools.groupby(phases)].count("Aborting")


def protect(cluster, *, when=lambda job: True):
    def admission(plural, obj, actor):
        if plural == "jobs" and when(obj):
            raise StatusError(403, "Forbidden", "protected from deletion")

    cluster.storage.delete_admission = admission


async def test_a_job_that_may_not_be_deleted_is_not_stopped(cluster):
    await cluster.running()
    protect(cluster)
    cluster.npu("a2", "chip")
    assert "protected from deletion" in await cluster.says("ReplacementRefused")
    await asyncio.sleep(600)
    assert (stops(cluster), cluster.sizes(), cluster.records()) == (0, ["4x8"], {})


async def test_a_job_that_is_stopped_in_vain_is_stopped_ever_more_rarely(cluster):
    await cluster.running()
    protect(cluster, when=lambda job: jobs.phase_of(job) in ("Aborting", "Aborted"))
    cluster.npu("a2", "chip")
    assert "protected from deletion" in await cluster.says("ResizeCancelled")
    await asyncio.sleep(3600)
    # At once, and 5, 15 and 35 minutes later.
    assert (stops(cluster), cluster.sizes()) == (4, ["4x8"])
    (record,) = cluster.records().values()
    assert (record["unplaced"], record.get("resize")) == (True, None)
    cluster.npu("a2", None)
    await cluster.runs(4)
    await until(lambda: not cluster.records(), 10)


@pytest.mark.parametrize("reason", ["ResizeDelayed", "ResizeCancelled"])
async def test_a_kind_that_cannot_be_listed_is_named_and_keeps_no_job_stopped(cluster, reason):
    await cluster.running()
    cluster.npu("a2", "chip")
    if reason == "ResizeCancelled":
        await until(cluster.records)
    fault = cluster.api.inject(ApiFault("status", "elastic", "secrets", ["list"], status=500))
    assert "secrets cannot be listed" in await cluster.says(reason, within=200)
    await until(lambda: jobs.phase_of(cluster.job()) == "Pending")
    cluster.api.clear(fault)
    await cluster.runs(2, within=400)


@pytest.mark.parametrize("change", [{"name": "other"}, {"submitted": 5}])
async def test_a_record_that_cannot_be_read_is_kept_and_its_job_left_alone(cluster, change):
    await cluster.running(policy="fit")
    cluster.npu("a2", "chip")
    await cluster.runs(3)
    await asyncio.sleep(20)
    cluster.storage.edit("elasticrecords", *cluster.records(), lambda r: r["spec"].update(change))
    before = copy.deepcopy(cluster.records())
    cluster.npu("a3", "chip")
    await asyncio.sleep(600)
    assert "is unreadable" in await cluster.says("NotResizable")
    assert (cluster.sizes(), cluster.records()) == (["4x8", "3x8"], before)
