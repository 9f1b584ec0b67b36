"""These tests check, in virtual time, that pods which outlive their guest are ended."""

import asyncio
from random import Random

import pytest

from simulator.cluster.apiserver.server import ApiFault, ApiServer
from superpod.cpupin.admission.launcher_cleanup import LauncherCleanup
from superpod.kube.api import Api
from superpod.runtime.environment import Environment
from testing.cpupin.objects import exited, guest, launcher


@pytest.fixture
async def server():
    server = ApiServer(Environment(random=Random(0)))
    server.pods = LauncherCleanup(Api(server.connect("webhook")), Random(0))
    running = asyncio.create_task(server.pods.run())
    yield server
    assert running.cancel(), running.exception()
    await asyncio.wait([running])


def add(server, name, status, label="true", annotations=(), **spec):
    pod = launcher(guest(name, label))
    pod["metadata"] |= {"namespace": "home", "annotations": dict(annotations)}
    server.storage.create("pods", pod | {"spec": pod["spec"] | spec, "status": status})


async def ended_after(server, seconds):
    await asyncio.sleep(seconds)
    pods = server.storage.objects("pods").values()
    owners = (
        p["metadata"]["ownerReferences"]
        for p in pods
        if p["spec"].get("activeDeadlineSeconds") == 1
    )
    return {owner["name"] for (owner,) in owners}


async def test_only_pods_whose_launcher_has_exited_are_ended_and_each_once(server):
    add(server, "crashed", exited(137))
    add(server, "limited", exited(1), activeDeadlineSeconds=9999)
    add(server, "lingering", exited(0))
    add(server, "finishing", exited(0))
    add(server, "temporary", exited(0), annotations={"kubevirt.io/ephemeral-provisioning": "true"})
    add(server, "alive", {"phase": "Running"})
    add(server, "unpinned", exited(1), label="false")
    add(server, "restarting", exited(1), restartPolicy="Always")
    add(server, "failed", exited(1) | {"phase": "Failed"})
    sidecar_only = exited(1)
    for status, name in zip(
        sidecar_only["containerStatuses"], ["hook-sidecar-0", "compute"], strict=True
    ):
        status["name"] = name
    add(server, "without-sidecar", sidecar_only)
    assert await ended_after(server, 10) == {"crashed", "limited"}
    server.storage.delete("pods", "home/virt-launcher-finishing")
    assert await ended_after(server, 3600) == {"crashed", "limited", "lingering"}
    assert server.count("webhook") == 3
    assert {"home/alive", "home/unpinned", "home/failed"} & server.pods.guests() == {"home/alive"}


async def test_a_failed_write_is_tried_again(server):
    fault = server.inject(ApiFault("status", verbs=["patch"]))
    add(server, "crashed", exited(137))
    assert await ended_after(server, 60) == set()
    server.clear(fault)
    assert await ended_after(server, 10) == {"crashed"}
