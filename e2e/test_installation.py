"""The release archives on a real node, with the commands that an operator types."""

import hashlib
import json
import os
import re

import pytest

from e2e.shell import Operator
from simulator.hardware.fabric import GI
from testing.processes import wait_for

pytestmark = pytest.mark.kubelet
WORKLOADS = ("ds/kube-matrix-agent", "deploy/kube-matrix-controller", "ds/superpod-exporter")
INSTALL = r"""
gunzip -c ubs-k8s.matrixagent.image.${VERSION}.aarch64.tgz | ctr -n k8s.io images import -
gunzip -c ubs-k8s.matrixcontroller.image.${VERSION}.aarch64.tgz | ctr -n k8s.io images import -
gunzip -c ubs-k8s.superpodexporter.image.${VERSION}.aarch64.tgz | ctr -n k8s.io images import -
helm install matrixagent ubs-k8s.matrixagent.chart.${VERSION}.aarch64.tgz -n kube-system \
  --set images.matrixagent.tag=${VERSION}
helm install matrixcontroller ubs-k8s.matrixcontroller.chart.${VERSION}.aarch64.tgz -n kube-system \
  --set images.matrixcontroller.tag=${VERSION}
helm install superpod-exporter ubs-k8s.superpodexporter.chart.${VERSION}.aarch64.tgz -n kube-system \
  --set image.tag=${VERSION}
"""  # noqa: E501
TOGGLE = """
kubectl set env deployment/kube-matrix-controller -n kube-system HYPERNODE_ENABLED=%s
kubectl rollout restart deployment/kube-matrix-controller -n kube-system
"""
EXPORTERS = "kubectl get pods -n kube-system -l app.kubernetes.io/name=superpod-exporter -o wide"
EXEC = """
POD=$(kubectl -n kube-system get pods -l app.kubernetes.io/name=superpod-exporter -o jsonpath='{.items[0].metadata.name}')
kubectl -n kube-system exec $POD -- curl -s localhost:9102/metrics | grep ubs_exporter_up
"""  # noqa: E501
# As on a real node, root does not own the socket.
UBSE = (os.getuid() or 4242, os.getgid() or 4343)


@pytest.fixture(scope="module")
def site(module_site):
    return module_site


@pytest.fixture(scope="module")
def node(site):
    (node,) = site.cluster.real_nodes
    socket = site.cluster.ubse_folder / "ubse.sock"
    site.hardware.add_domain(5, [node, "peer"], {node: socket})
    site.hardware.fabric.borrow(node, "peer", "job", 2 * GI)
    os.chown(socket, *UBSE)
    yield node
    site.label(node, None)


@pytest.fixture(scope="module")
def sh(site, node):
    sh = Operator(site.cluster)
    site.cluster.set_accounts(present=False)
    site.install_hypernode_crd()
    try:
        sh(INSTALL)
        sh.rolled_out(*WORKLOADS)
        # Without a label the hardware's id counts, and the controller's label starts the exporter.
        wait_for(lambda: site.layout() == {"5": node} and "1/1" in sh(EXPORTERS))
        sh(f"kubectl label nodes {node} unifiedbus.com/superpod=0")
        wait_for(lambda: site.layout() == {"0": node} and "1/1" in sh(EXPORTERS))
        yield sh
    finally:
        sh.uninstall_all()


def upgrade(sh, release, values):
    archive = f"ubs-k8s.{release.replace('-', '')}.chart.${{VERSION}}.aarch64.tgz"
    sh(f"helm upgrade {release} {archive} -n kube-system --reset-values {values}")
    sh.rolled_out(*WORKLOADS)


def test_the_verification_commands(site, node, sh):
    pods = re.findall(
        r"(kube-matrix-\w+|superpod-exporter)\S+ +1/1 +Running +0 ", sh("kubectl get pods -A")
    )
    assert pods == ["kube-matrix-agent", *["kube-matrix-controller"] * 2, "superpod-exporter"]
    assert sh("kubectl get superpods.matrix.openfuyao.cn").split()[4:] == [
        "superpod-0",
        "0",
        "1",
        "1",
    ]
    assert f"ip: {site.cluster.node_address}" in sh("kubectl get superpod superpod-0 -o yaml")
    path = r"'{.metadata.annotations.superpod\.matrix\.huawei\.com/node-hash}'"
    digest = hashlib.sha256(node.encode()).hexdigest()[:8]
    assert sh(f"kubectl get superpod superpod-0 -o jsonpath={path}") == digest
    sh("kubectl get crd superpods.matrix.openfuyao.cn")
    assert "\nubs_exporter_up 1" in sh(EXEC)
    page = sh(f"curl -s {site.cluster.node_address}:9102/metrics | grep ubs_")
    assert f'ubs_superpod_info{{node="{node}",slot_id="1",superpod_name="0"}} 1' in page
    assert re.search(r'borrow_bytes\{export_node="peer".* 2\.147483648e\+09', page)
    assert sh(f"curl -s {site.cluster.node_address}:9102/healthz").strip() == "ok"
    for label in ("app=kube-matrix-controller", "app=kube-matrix-agent", EXPORTERS.split()[-3]):
        log = sh(f"kubectl logs -n kube-system -l {label}")
        assert "INFO" in log
        assert not re.search("ERROR|Traceback|Forbidden", log)
    wait_for(lambda: "Created" in sh("kubectl describe superpod superpod-0"))


def test_pods_are_confined(sh):
    for workload, capabilities in zip(WORKLOADS, (2, 0, 2), strict=True):
        status = sh(f"kubectl exec {workload} -- cat /proc/1/status /proc/1/mounts")
        assert re.search(r"CapEff:\s+(\w+)", status)[1] == f"{capabilities:016x}"
        assert re.search(r"NoNewPrivs:\s+1\nSeccomp:\s+2", status)
        assert re.search(r"^overlay / overlay ro,", status, re.MULTILINE)


def test_the_toggle_survives_an_upgrade(site, node, sh):
    uids = site.uids()
    sh(TOGGLE % "true")
    sh.rolled_out(WORKLOADS[1])
    site.reaches({"0": node})
    assert "hn-t1-0" in sh("kubectl get hypernodes.topology.volcano.sh")
    linked = site.uids()

    site.install_our_crds()
    upgrade(sh, "matrixcontroller", "--set-json 'extraArgs=[\"--debounce=1s\"]'")
    # The new leader has been through everything once it has undone this.
    site.kubectl("patch", "superpod/superpod-0", "--type=merge", '-p{"spec":{"hyperNodeRef":"x"}}')
    wait_for(lambda: site.all("superpods")["superpod-0"]["spec"].get("hyperNodeRef") != "x")
    assert site.uids() == linked

    sh("kubectl delete hypernode hn-t1-0")
    site.reaches({"0": node})
    sh(TOGGLE % "false")
    sh.rolled_out(WORKLOADS[1])
    wait_for(lambda: site.uids() == uids)
    sh("kubectl delete superpod superpod-0")
    wait_for(lambda: site.layout() == {"0": node})


def test_pods_find_the_new_socket_of_a_restarted_ubs_engine(site, node, sh):
    site.hardware.switch(node, running=False)
    assert "ubs_exporter_up 0" in sh(EXEC)
    site.hardware.switch(node, running=True)
    wait_for(lambda: "\nubs_exporter_up 1" in sh(EXEC))
    os.chown(site.hardware.socket(node), *UBSE)


@pytest.mark.parametrize(
    ("values", "up"),
    [
        (f"ubse.groupId={UBSE[1]}", 1),
        (f"ubse.userId={UBSE[0]},hostNetwork=true", 1),
        ("ubse.groupId=999", 0),
    ],
)
def test_the_ids_of_ubse_replace_the_capability(site, sh, values, up):
    upgrade(sh, "superpod-exporter", f"--set {values}")
    (pod,) = json.loads(sh(EXPORTERS.replace("wide", "json")))["items"]
    assert pod["spec"]["containers"][0]["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert f"\nubs_exporter_up {up}" in sh(f"curl -s {site.cluster.node_address}:9102/metrics")


def test_uninstalling_keeps_the_superpods(site, sh):
    uids = site.uids()
    sh("helm uninstall superpod-exporter -n kube-system")
    wait_for(lambda: sh(EXPORTERS) == "")
    sh.uninstall_all()
    assert site.uids() == uids != {}
