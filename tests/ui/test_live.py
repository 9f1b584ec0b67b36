"""When the picture is worked out again. It happens in a thread, so these run in real time."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from superpod.ui import live
from testing.rig import until


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_it_is_made_once_for_each_change_and_a_slow_one_holds_up_no_request(monkeypatch):
    made, may_finish = [], threading.Event()

    def picture(revision, _tags):
        made.append(revision)
        assert revision == 1 or may_finish.wait(30)
        return revision

    monkeypatch.setattr(live, "picture", picture)
    monkeypatch.setattr(live, "_REST", 0.0)
    watch = SimpleNamespace(revision=1, snapshot=lambda: (watch.revision,))
    shown = live.Live(watch)
    assert await asyncio.gather(shown.picture(), shown.picture()) == [1, 1]
    assert (await shown.picture(), made) == (1, [1])

    watch.revision = 2
    assert await shown.picture() == 1
    await until(lambda: made == [1, 2])
    may_finish.set()
    async with asyncio.timeout(30):
        while await shown.picture() != 2:
            pass
    assert made == [1, 2]
