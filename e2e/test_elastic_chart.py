"""The elastic chart on a real node, where a garbage collector runs."""

import pytest

from e2e.shell import Operator
from e2e.training import Training
from testing.processes import wait_for
from testing.volcano import remove_workloads, workload_crds

pytestmark = pytest.mark.kubelet
INSTALL = r"""
gunzip -c ubs-k8s.matrixcontroller.image.${VERSION}.aarch64.tgz | ctr -n k8s.io images import -
helm install superpod-elastic ubs-k8s.elastic.chart.${VERSION}.aarch64.tgz \
  -n superpod-elastic --create-namespace --set scaleOutDelay=2s --set extraArgs={--debounce=1s} --wait
"""  # noqa: E501


def test_its_pods_resize_a_job(bare_site):
    site, sh = bare_site, Operator(bare_site.cluster)
    site.cluster.set_accounts(present=False)
    site.install_crds(workload_crds())
    with Training(site) as training:
        training.callback(sh, "helm uninstall superpod-elastic -n superpod-elastic --wait")
        training.callback(remove_workloads, site)
        sh(INSTALL)
        training.run_kubelets()
        training.rack("0", "a1 a2 a3 a4")
        training.submit_with_pods()
        site.kubectl("wait", "-ndefault", "pods", "-lvolcano.sh/job-name", "--for=condition=Ready")
        training.break_npus("a2", 3)
        training.has_size(2)
        assert [record["spec"]["name"] for record in training.records()] == ["train"]
        training.break_npus("a2")
        training.has_size(4)
        wait_for(lambda: "finalizers" not in training.job()["metadata"])
