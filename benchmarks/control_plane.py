"""A real API server with our CRDs, for one benchmark."""

import contextlib

from benchmarks.usage import until_idle
from testing.backends.local import LocalCluster
from testing.deployment import Site, values
from testing.hardware import ServedHardware
from testing.processes import wait_for

WRITES = ("create", "update", "patch", "delete")


@contextlib.contextmanager
def real_site(folder):
    cluster = LocalCluster(folder)
    with contextlib.ExitStack() as stack:
        stack.callback(cluster.stop)
        cluster.start()
        site = Site(cluster, stack.enter_context(ServedHardware()), folder, quick=False)
        stack.callback(lambda: [daemon.stop() for daemon in site.daemons])
        site.install_our_crds()
        site.install_hypernode_crd()
        yield site


def start_controller(site, superpods, *flags, port=None):
    """Returns once it has checked every SuperPod. The reports have no agents to renew them."""
    site.issue_token("controller")
    # A later flag overrides an earlier one.
    controller = site.start(
        "controller", "--hypernode-enabled", "--stale-after=24h", *flags, port=port
    )
    wait_for(lambda: "caches synced" in controller.log, within=300, what=lambda: controller.log)
    until_idle(controller)
    # A controller that waits for a slow API server looks idle too.
    while values(controller, "superpod_controller_reconciles_total") < [superpods]:
        until_idle(controller)
    assert controller.get("/readyz")[0] == 200
    return controller


def written(controller):
    return sum(values(controller, "superpod_controller_writes_total"))
