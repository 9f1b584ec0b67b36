"""A real API server with our CRDs, for one benchmark."""

import contextlib

from benchmarks.fleet import RACK, ZONE
from benchmarks.usage import so_far, until_idle
from superpod.controller.settings import ControllerSettings
from testing.backends.local import LocalCluster
from testing.deployment import ACCOUNTS, Site, values
from testing.hardware import ServedHardware
from testing.processes import wait_for
from testing.volcano import example

WRITES = ("create", "update", "patch", "delete")
SETTLED = ControllerSettings.debounce + 1
"""A controller that has been idle for this long has no debounce window open."""
ALL_FEATURES = (
    "--quarantine=on",
    f"--tier-labels=rack={RACK},zone={ZONE}",
    "--webhook-listen=127.0.0.1:0",
)


@contextlib.contextmanager
def real_site(folder, taint_new_nodes=True):
    """No node controller is here to remove the not-ready taint that a new Node gets."""
    cluster = LocalCluster(folder)
    if not taint_new_nodes:
        cluster.servers.apiserver_flags["disable-admission-plugins"] = "TaintNodesByCondition"
    with contextlib.ExitStack() as stack:
        stack.callback(cluster.stop)
        cluster.start()
        site = Site(cluster, stack.enter_context(ServedHardware()), folder, quick=False)
        stack.callback(lambda: [daemon.stop() for daemon in site.daemons])
        site.install_our_crds()
        site.install_hypernode_crd()
        yield site


def register_admission(site):
    """The chart's controller serves admission, which takes memory. Nothing here calls it."""
    objects = example("admission.yaml")
    for subject in (subject for obj in objects for subject in obj.get("subjects", ())):
        subject["name"] = ACCOUNTS["controller"]
    site.cluster.apply(*objects, namespace="kube-system")


def start_controller(site, superpods, *flags, port=None):
    """Returns once it has checked every SuperPod. The reports have no agents to renew them.

    Its `at_start` is what it had used by then, without the scrape that shows this.
    """
    site.issue_token("controller")
    # A later flag overrides an earlier one.
    controller = site.start(
        "controller", "--hypernode-enabled", "--stale-after=24h", *flags, port=port
    )
    wait_for(lambda: "caches synced" in controller.log, within=300, what=lambda: controller.log)

    def has_started():
        until_idle(controller)
        if controller.get("/readyz")[0] != 200:
            return False
        controller.at_start = so_far(controller)
        # A controller that waits for a slow API server looks idle too.
        return values(controller, "superpod_controller_reconciles_total") >= [superpods]

    wait_for(has_started, within=900, what=lambda: controller.log[-2000:])
    return controller


def converge(site, superpods, *flags):
    """Have a controller make its objects, so that the next ones have nothing to write."""
    controller = start_controller(site, superpods, *flags)
    until_idle(controller, period=SETTLED)
    controller.stop()


def restart(start):
    """Start a controller whose objects are right already, and return what that took."""
    controller = start()
    writes = written(controller)
    controller.stop()
    assert not writes, controller.log
    return controller.at_start


def written(controller):
    return sum(values(controller, "superpod_controller_writes_total"))
