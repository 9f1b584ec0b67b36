"""The simulated kubelets and the stand-in for Volcano, each on a thread of a test."""

import contextlib
import json

import pytest
from anyio.from_thread import start_blocking_portal

from simulator.cluster.training.devices import configmap
from simulator.workloads.crds import volcano_crds
from simulator.workloads.kubelets import run_kubelets
from simulator.workloads.volcano import run_stand_in
from superpod.kube.client import connect
from testing.processes import wait_for
from testing.volcano import CONFIGURATION, Volcano, remove_workloads


def _documents(objects):
    return "\n---\n".join(map(json.dumps, objects))


@contextlib.contextmanager
def running(cluster, component, *arguments):
    """Run the component during the block, and fail if it ends before that."""

    async def run():
        async with connect(str(cluster.kubeconfig), "test") as transport:
            await component(transport, *arguments)

    with start_blocking_portal() as portal:
        task = portal.start_task_soon(run)
        try:
            yield
        finally:
            if not task.cancel():
                task.result()


def kubelets(site):
    return running(site.cluster, run_kubelets, lambda: site.hardware.fabric.servers)


class StandIn(Volcano):
    def start(self):
        self.site.install_crds(_documents(volcano_crds()))
        self.enter_context(running(self.cluster, run_stand_in))
        self.callback(remove_workloads, self.site)
        wait_for(lambda: "Open" in self.cluster.kubectl("get", "queue/default", "-ojson", check=0))
        return self

    def configure(self, text):
        """With the example's text it gets no ConfigMap, which must mean the same."""
        name, namespace = "volcano-scheduler-configmap", "volcano-system"
        self.cluster.kubectl("create", "namespace", namespace, check=False)
        self.cluster.kubectl("delete", "configmap", name, "-n", namespace, "--ignore-not-found")
        if text != CONFIGURATION:
            data = {"volcano-scheduler.conf": text}
            self.cluster.apply(configmap(namespace, name, data), namespace=namespace)

    def admit_jobs(self):
        """It has no admission."""


class VolcanoOnOurCrds(Volcano):
    """Real Volcano as the sandbox runs it."""

    def crds(self):
        return _documents(volcano_crds(for_real_volcano=True))


_REAL, _LOCAL = pytest.mark.volcano, pytest.mark.no_kubelet
STAND_IN = pytest.param(StandIn, id="stand-in", marks=_LOCAL)
REAL = pytest.param(Volcano, id="volcano", marks=_REAL)
REAL_ON_OUR_CRDS = pytest.param(VolcanoOnOurCrds, id="volcano-on-our-crds", marks=[_REAL, _LOCAL])


def against(*volcanoes):
    """Mark tests to run once with each of these as their fixture `volcano`."""
    return pytest.mark.parametrize("running_volcano", volcanoes, indirect=True)
