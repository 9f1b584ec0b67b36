import asyncio
from random import Random

import pytest

from superpod.kube.api import Api
from superpod.ui.picture import Tags, picture
from superpod.ui.watch import Watch
from testing.rig import STALE_AFTER, until
from tests.doctor.conftest import healthy  # noqa: F401


class Viewer:
    """Watches a simulated cluster as `superpod ui` does."""

    def __init__(self, rig):
        self.watch = Watch(Api(rig.api.connect("ui"), rig.env.now), Random(0), STALE_AFTER)
        self.task = asyncio.create_task(self.watch.run())
        self._tags = Tags()

    async def picture(self, after=1):
        await asyncio.sleep(after)
        return picture(*await self._snapshot(), self._tags)

    async def _snapshot(self):
        await until(self.watch.snapshot)
        return self.watch.snapshot()


@pytest.fixture
async def viewer(healthy):  # noqa: F811
    viewer = Viewer(healthy)
    yield viewer
    viewer.task.cancel()
    await asyncio.wait([viewer.task])
    assert viewer.task.cancelled()
