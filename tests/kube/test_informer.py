import asyncio
import contextlib
import json

import pytest

from simulator.cluster.apiserver.server import ApiFault
from superpod.api.resources import NODES
from superpod.kube.api import Api
from superpod.kube.informer import Informer, State
from superpod.kube.transport import Response
from testing.rig import until


class Recorder:
    """A transport that notes each request, and can answer some itself."""

    def __init__(self, inner):
        self.inner = inner
        self.params = []
        self.intercept = lambda request: None

    @contextlib.asynccontextmanager
    async def send(self, request):
        self.params.append(request.params)
        if answer := self.intercept(request):
            yield Response(answer[0], pieces(answer[1]))
        else:
            async with self.inner.send(request) as response:
                yield Response(response.status, rechunked(response.chunks), response.retry_after)

    def lists(self):
        return [p for p in self.params if "watch" not in p and p["limit"] != "1"]

    def watches(self):
        return [p["resourceVersion"] for p in self.params if "watch" in p]


async def pieces(data):
    for start in range(0, len(data), 97):
        yield data[start : start + 97]


async def rechunked(chunks):
    async for chunk in chunks:
        async for piece in pieces(chunk):
            yield piece


@pytest.fixture
async def wire(rig):
    rig.labelled("0", "n1 n2")
    return Recorder(rig.api.connect("client"))


@pytest.fixture
async def informer(rig, wire):
    informer = Informer(Api(wire), NODES, rig.env.random, watch_timeout=60)
    task = asyncio.create_task(informer.run())
    await informer.wait_for(State.CURRENT)
    await asyncio.sleep(2)
    yield informer
    assert not task.done()
    task.cancel()


async def sees_relabel(rig, informer, value, within=5):
    rig.label("n1", value)
    return await until(lambda: informer.items["n1"].label == value, within)


async def test_lists_in_pages(rig, wire, informer):
    for prefix in "ab":
        rig.labelled("0", " ".join(f"{prefix}{number}" for number in range(550)))
    wire.params.clear()
    informer.relist()
    await informer.wait_for(State.CURRENT)
    assert len(informer.items) == 1102
    assert ["continue" in params for params in wire.lists()] == [False, True, True, True, True]


@pytest.mark.parametrize(
    "answer",
    [
        (410, b"{}"),
        (500, b"{}"),
        (502, b"<html>"),
        (200, b'{"metadata":'),
        (200, b"{}"),
        (200, b"\xff"),
    ],
)
async def test_a_list_that_fails_half_way_changes_nothing(rig, wire, informer, answer):
    rig.labelled("0", " ".join(f"m{number}" for number in range(600)))
    await until(lambda: len(informer.items) == 602)
    wire.intercept = lambda request: "continue" in request.params and answer
    informer.relist()
    await asyncio.sleep(60)
    assert (informer.state, len(informer.items)) == (State.FAILING, 602)
    wire.intercept = lambda request: None
    await until(lambda: informer.current, within=31)


async def test_an_object_that_is_nested_too_deeply_for_python_is_read(rig, wire, informer):
    def node(name):
        deep = "[" * 9000 + "]" * 9000
        return f'{{"metadata":{{"name":"{name}","resourceVersion":"900"}},"unknown":{deep}}}'

    listed = f'{{"metadata":{{"resourceVersion":"800"}},"items":[{node("listed")}]}}'
    added = f'{{"type":"ADDED","object":{node("added")}}}\n'
    wire.intercept = lambda request: (
        200,
        (added if "watch" in request.params else listed).encode(),
    )
    informer.relist()
    await until(lambda: informer.items.keys() == {"listed", "added"})


async def test_resumes_from_bookmarks_without_listing_again(rig, wire, informer):
    for _ in range(10):
        rig.storage.version += 5
        await asyncio.sleep(61)
    assert len(wire.lists()) == 1
    assert wire.watches()[-1] == str(rig.storage.version)


async def test_a_410_brings_a_fresh_list_and_the_version_is_not_reused(rig, wire, informer):
    rig.api.watches()[0].end()
    await asyncio.sleep(0)
    rig.storage.delete("nodes", "n2")
    rig.storage.compact()
    wire.params.clear()
    await until(lambda: "n2" not in informer.items)
    await sees_relabel(rig, informer, "1")
    expired, fresh = wire.watches()
    assert int(expired) < int(fresh)


async def test_a_silent_watch_is_abandoned_for_a_fresh_list(rig, wire, informer):
    rig.api.watches()[0].silent = True
    assert await sees_relabel(rig, informer, "1", within=67) > 28
    assert len(wire.lists()) == 2


def lose_writes(rig):
    """Returns the function that restores the Nodes as they are now, 50 writes later."""
    version, snapshot = rig.storage.version, {"nodes": dict(rig.all("nodes"))}
    for number in range(50):
        rig.label("n2", f"lost{number}")
    return lambda: rig.storage.restore(version, snapshot)


@pytest.mark.parametrize("later_writes", [0, 100], ids=["behind", "caught up"])
async def test_a_restore_of_etcd_during_an_outage_is_noticed(rig, informer, later_writes):
    restore = lose_writes(rig)
    await until(lambda: informer.items["n2"].label == "lost49")
    fault = rig.api.inject(ApiFault("unreachable"))
    restore()
    for number in range(later_writes):
        rig.label("n1", str(number))
    rig.api.clear(fault)
    await sees_relabel(rig, informer, "new")
    assert informer.items["n2"].label == "0"


async def test_a_restore_of_etcd_during_a_long_throttling_is_noticed(rig, informer):
    restore = lose_writes(rig)
    await until(lambda: informer.items["n2"].label == "lost49")
    fault = rig.api.inject(ApiFault("status", status=429, seconds=1))
    rig.api.watches()[0].end()
    await asyncio.sleep(10)
    restore()
    for number in range(100):
        rig.label("n1", str(number))
    rig.api.clear(fault)
    await sees_relabel(rig, informer, "new")
    assert informer.items["n2"].label == "0"


async def test_a_single_429_costs_no_list(rig, wire, informer):
    rig.api.inject(ApiFault("status", verbs=["watch"], status=429, seconds=1, times=1))
    rig.api.watches()[0].end()
    await sees_relabel(rig, informer, "1")
    assert (informer.failures, len(wire.lists())) == (1, 1)


async def test_a_restore_of_etcd_between_two_watches_is_noticed(rig, informer, caplog):
    restore = lose_writes(rig)
    await until(lambda: informer.items["n2"].label == "lost49")
    rig.api.watches()[0].end()
    restore()
    await sees_relabel(rig, informer, "new")
    assert informer.items["n2"].label == "0"
    assert "etcd has been restored" in caplog.text
    assert await sees_relabel(rig, informer, "newer") < 0.2


async def test_lists_replace_watches_while_the_servers_cache_is_ahead_of_etcd(rig, wire, informer):
    restore = lose_writes(rig)
    await asyncio.sleep(61)
    cached = json.dumps({"metadata": {"resourceVersion": str(rig.storage.version)}}).encode()
    wire.intercept = lambda request: request.params.get("resourceVersion") == "0" and (200, cached)
    restore()
    await sees_relabel(rig, informer, "new", within=61)
    await sees_relabel(rig, informer, "newer", within=16)
    assert informer.current
    assert rig.api.watches() == []
    wire.intercept = lambda request: None
    await until(rig.api.watches, within=16)


async def test_a_clean_close_and_then_a_truncated_line_are_both_resumed(rig, wire, informer):
    rig.api.watches()[0].end()
    await sees_relabel(rig, informer, "1")
    rig.api.watches()[0].send(b'{"type":"DELETED","object":{"metadata":{"name":"n2"')
    rig.api.watches()[0].end()
    await sees_relabel(rig, informer, "2")
    assert (len(wire.lists()), len(wire.watches()), len(informer.items)) == (1, 3, 2)


@pytest.mark.parametrize(
    "line",
    [
        b"not json",
        b'{"type":"MODIFIED","object":{"kind":"Node"}}',
        b'{"type":"MODIFIED","object":{"metadata":{"name":"\xff"}}}',
        b'{"type":"ERROR","object":{"code":500,"message":"etcd is sad"}}',
    ],
)
async def test_a_bad_event_is_logged_and_brings_a_fresh_list(rig, wire, informer, line, caplog):
    rig.api.watches()[0].send(line + b"\n")
    await sees_relabel(rig, informer, "1")
    assert len(wire.lists()) == 2
    assert "watching nodes failed and will be retried" in caplog.text


async def test_unicode_line_ends_are_data(rig, wire, informer):
    note = {"annotations": {"note": "a\u0085b\u2028c\rd"}}
    rig.storage.edit("nodes", "n1", lambda node: node["metadata"].update(note))
    await sees_relabel(rig, informer, "1")
    assert len(wire.params) == 2


@pytest.mark.parametrize("verb", ["list", "watch"])
async def test_429_waits_for_retry_after(rig, informer, verb):
    rig.api.inject(ApiFault("status", verbs=[verb], status=429, seconds=7, times=1))
    informer.relist()
    await asyncio.sleep(0.01)
    assert 7 <= await until(rig.api.watches) < 7.2


@pytest.mark.parametrize(
    "answer",
    [(200, b""), (200, json.dumps({"type": "ERROR", "object": {"code": 410}}).encode() + b"\n")],
)
async def test_watches_that_end_at_once_are_not_reopened_in_a_tight_loop(wire, informer, answer):
    wire.intercept = lambda request: "watch" in request.params and answer
    informer.relist()
    await asyncio.sleep(120)
    assert 5 < len(wire.watches()) < 20


async def test_a_second_list_keeps_no_second_copy_of_an_unchanged_object(rig, informer):
    before = dict(informer.items)
    informer.relist()
    rig.label("n2", "1")
    await informer.wait_for(State.CURRENT)
    assert informer.items["n1"] is before["n1"]
    assert informer.items["n2"].label == "1"
