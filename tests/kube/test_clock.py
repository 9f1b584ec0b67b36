"""The API server's time, as a client with a wrong clock of its own comes to know it."""

import asyncio
import contextlib

import pytest

from superpod.kube.api import Api
from superpod.kube.transport import Response
from superpod.runtime.environment import monotonic

NODES = "/api/v1/nodes"
HOURS = 3600


class Dated:
    """Answers every request with this `Date`, after this delay."""

    def __init__(self, date, delay=0.0):
        self.date = date
        self.delay = delay

    @contextlib.asynccontextmanager
    async def send(self, request):
        async def chunks():
            yield b"{}"

        await asyncio.sleep(self.delay)
        yield Response(200, chunks(), date=self.date)


async def test_a_right_clock_is_never_corrected(rig):
    api = Api(rig.api.connect("test"), rig.env.now)
    for _ in range(100):
        await api.read(NODES)
        await asyncio.sleep(0.137)
        assert api.now() == rig.env.now()


@pytest.mark.parametrize("skew", [-8 * HOURS, -3, 3, 8 * HOURS])
async def test_a_wrong_clock_is_corrected_by_one_answer_and_refined_by_more(rig, skew):
    api = Api(rig.api.connect("test"), lambda: rig.env.now() + skew)
    assert api.now() == rig.env.now() + skew
    await api.read(NODES)
    assert abs(api.now() - rig.env.now()) < 1.02
    for _ in range(100):
        await asyncio.sleep(0.137)
        await api.read(NODES)
    assert abs(api.now() - rig.env.now()) < 0.05


async def test_a_step_of_the_local_clock_changes_nothing(rig):
    skew = 0
    api = Api(rig.api.connect("test"), lambda: rig.env.now() + skew)
    await api.read(NODES)
    skew = 8 * HOURS
    await asyncio.sleep(600)
    assert api.now() == rig.env.now()


async def test_a_step_of_the_servers_clock_is_followed():
    server = Dated("Thu, 01 Jan 1970 01:00:00 GMT")
    api = Api(server, lambda: 0.0)
    await api.read(NODES)
    assert api.now() == pytest.approx(HOURS, abs=0.001)
    server.date = "Thu, 01 Jan 1970 00:01:00 GMT"
    await api.read(NODES)
    assert api.now() == pytest.approx(61, abs=0.001)


async def test_a_slow_answer_does_not_set_the_clock_back():
    start = monotonic()
    api = Api(Dated("Thu, 01 Jan 1970 00:00:00 GMT", delay=20), lambda: monotonic() - start)
    await api.read(NODES)
    assert api.now() == pytest.approx(20, abs=0.001)


@pytest.mark.parametrize(
    "date", [None, "", "soon", "Thu, 32 Jan 1970 00:00:00 GMT", f"1 Jan {10**30} 00:00:00 GMT"]
)
async def test_a_missing_or_malformed_date_is_ignored(date):
    api = Api(Dated(date), lambda: 42.0)
    await api.read(NODES)
    await asyncio.sleep(5)
    assert api.now() == 42
