"""A daemon that loses its Lease is replaced within its process."""

import asyncio
import gc
import logging
import weakref

import pytest

from simulator import virtual_time
from simulator.cluster.apiserver.server import ApiFault
from superpod.controller.daemon import Controller
from superpod.controller.settings import ControllerSettings
from superpod.kube.lease import LeaseLostError
from superpod.kube.rejoining import Rejoining
from testing.rig import until


async def test_a_deposed_controller_stands_by_and_leads_again(rig):
    def build():
        name = f"controller-{len(built)}"
        settings = ControllerSettings(hypernode_enabled=True, identity=name)
        built.append(
            Controller(rig.api.connect("controller"), settings, virtual_time.environment(name))
        )
        return built[-1]

    built = []
    rig.labelled("0", "n1")
    daemon = Rejoining(build)
    task = asyncio.create_task(daemon.run())
    try:
        await rig.reaches({"0": "n1"})
        outage = rig.api.inject(ApiFault("unreachable"))
        await asyncio.sleep(60)
        assert daemon.why_not_ready()
        assert b"superpod_controller_leader 0" in await daemon.metrics()
        rig.api.clear(outage)
        rig.label("n1", "1")
        await rig.reaches({"1": "n1"})
        assert (len(built), daemon.why_not_ready()) == (2, None)
        # A process ignores SIGTERM while its main task counts as being cancelled.
        assert not task.cancelling()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def test_a_deposed_controllers_caches_are_freed_before_the_next_ones_fill(rig, caplog):
    def build():
        name = f"controller-{len(stores)}"
        settings = ControllerSettings(hypernode_enabled=True, identity=name)
        built = Controller(rig.api.connect("controller"), settings, virtual_time.environment(name))
        stores.append(weakref.ref(built.caches.nodes.store))
        return built

    # A captured log record would keep its error, and with that the frames of an informer.
    caplog.set_level(logging.CRITICAL, "superpod")
    stores = []
    rig.labelled("0", "n1")
    task = asyncio.create_task(Rejoining(build).run())
    gc.disable()
    try:
        await rig.reaches({"0": "n1"})
        rig.api.inject(ApiFault("unreachable"))
        await until(lambda: len(stores) == 2, within=60)
        await asyncio.sleep(0.01)
        assert stores[0]() is None
    finally:
        gc.enable()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def test_a_stop_at_the_moment_of_losing_the_lease_ends_it():
    class DeposedWhileStopping:
        async def run(self):
            try:
                await asyncio.Event().wait()
            finally:
                raise ExceptionGroup("tasks", [LeaseLostError("lost")])

    builds = iter([DeposedWhileStopping()])
    task = asyncio.create_task(Rejoining(builds.__next__).run())
    await asyncio.sleep(1)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


async def test_any_other_failure_ends_it(rig):
    class Broken:
        async def run(self):
            raise ExceptionGroup("tasks", [KeyError("bug")])

    with pytest.RaisesGroup(KeyError):
        await Rejoining(Broken).run()
