"""What it costs to look at Pods: --capacity-metrics, `elastic`, `status`, `doctor` and `why`."""

import json

from benchmarks import fleet
from benchmarks.control_plane import SETTLED, converge, real_site, start_controller
from benchmarks.usage import cpu, median_of, megabytes, until_idle, usage_of
from testing.deployment import values
from testing.processes import SUPERPOD, clean_environment, wait_for
from testing.volcano import pod, podgroup, workload_crds

PODS_PER_NODE, CHANGES = 4, 1000
TARGET = 1.5
"""`status` and `why` may each take this many seconds of CPU."""
# With HyperNodes the controller watches Pods anyway.
UNLINKED = "--no-hypernode-enabled"
PODS = "/api/v1/namespaces/default/pods"
COMMANDS = (["status"], ["status", "--fits=cpu=8,huawei.com/Ascend910=8"], ["doctor"])


def worker(number):
    made = pod(f"worker-{number}", {"cpu": "4", "memory": "16Gi"})
    made["metadata"]["labels"] = {"app": "train", "shard": str(number)}
    made["spec"]["nodeName"] = fleet.name_of(number // PODS_PER_NODE)
    made["spec"]["containers"][0]["env"] = [
        {"name": f"SETTING_{n}", "value": f"/data/shard-{number}/part-{n}"} for n in range(12)
    ]
    return made


def pooled(requests):
    for method, path, body in requests:
        body["metadata"].setdefault("labels", {})["nodeDEnable"] = "on"
        yield method, path, body


def measure(figures, folder, nodes):
    nodes -= nodes % 8
    pods = nodes * PODS_PER_NODE
    with real_site(folder, taint_new_nodes=False) as site:
        site.install_crds(workload_crds())
        fleet.send(site.cluster, pooled(fleet.labelled_creations(nodes, 8)))
        fleet.send(site.cluster, (("POST", PODS, worker(number)) for number in range(pods)))
        figures.heading(f"{nodes} nodes with {pods} Pods")
        figures.note(
            "size of a Pod", len(site.kubectl("get", "--raw", f"{PODS}/worker-0")) / 1000, "KB"
        )
        converge(site, nodes // 8, UNLINKED)
        # One after the other, since only the controller that holds the Lease does its work.
        watching(figures, site, "controller", start_controller(site, nodes // 8, UNLINKED))
        counting = start_controller(site, nodes // 8, UNLINKED, "--capacity-metrics")
        wait_for(lambda: values(counting, "superpod_free_nodes"))
        watching(figures, site, "with --capacity-metrics", counting)
        watching(figures, site, "elastic", site.start("elastic").wait_until_ready())
        assert json.loads(site.command(*COMMANDS[1], "-ojson").stdout)["largestGang"] == 8
        for command in COMMANDS:
            one_shot(figures, site, command, TARGET if command == ["status"] else None)
        explaining(figures, site, nodes)


def explaining(figures, site, nodes):
    """One gang runs. The other needs whole nodes, so every Pod of the cluster matters to it."""
    linking = start_controller(site, nodes // 8)
    wait_for(lambda: len(site.hypernodes()) == nodes // 8, within=600)
    linking.stop()
    hard = {"mode": "hard", "highestTierAllowed": 1}
    site.cluster.apply(
        podgroup("running", 8, networkTopology=hard) | {"status": {"phase": "Running"}},
        *(
            pod(f"running-{n}", {"cpu": "1"}, "running", nodeName=fleet.name_of(n))
            for n in range(8)
        ),
        podgroup("waiting", 8, networkTopology=hard),
        *(pod(f"waiting-{n}", {"cpu": "190"}, "waiting") for n in range(8)),
    )
    assert "room-fragmented" in site.command("why", "waiting", "-ndefault").stdout
    for name in ("running", "waiting"):
        one_shot(figures, site, ["why", name, "--namespace=default"], TARGET)


def watching(figures, site, name, daemon):
    """Measure a daemon that has just started, and then stop it."""
    until_idle(daemon, period=SETTLED)
    before = figures.note(f"{name}: restart CPU", cpu(daemon), "s")
    change = {"metadata": {"labels": {"step": str(daemon.popen.pid)}}}
    fleet.send(site.cluster, (("PATCH", f"{PODS}/worker-{n}", change) for n in range(CHANGES)))
    until_idle(daemon, period=SETTLED)
    figures.note(f"{name}: CPU of a Pod's change", (cpu(daemon) - before) / CHANGES * 1000, "ms")
    figures.note(f"{name}: peak memory", megabytes(daemon), "MB")
    daemon.stop()


def one_shot(figures, site, command, target=None):
    flag, environment = f"--kubeconfig={site.cluster.kubeconfig}", clean_environment(site.folder)
    used = median_of(lambda: usage_of([*SUPERPOD, *command, flag], environment))
    assert used.status in (0, 1)
    name = " ".join(command).partition("=")[0].removesuffix(" --namespace")
    if target:
        figures.check(f"{name}: CPU", used.cpu, "<=", target, "s")
    else:
        figures.note(f"{name}: CPU", used.cpu, "s")
