"""An operator's shell, in the folder of the release archives."""

import os
import platform
from pathlib import Path

from testing.backends.base import UnavailableError
from testing.processes import wait_for

VERSION = "e2e"


class Operator:
    def __init__(self, cluster):
        self.cluster = cluster
        self.folder = Path(os.environ.get("RELEASE_FOLDER", ""))
        if not list(self.folder.glob(f"ubs-k8s.*.image.{VERSION}.*.tgz")):
            raise UnavailableError(f"RELEASE_FOLDER must hold the archives of version {VERSION}")

    def __call__(self, commands, check=True):
        """Run them as typed, but for this machine's architecture."""
        script = commands.replace(".aarch64.", f".{platform.machine()}.")
        shell = ["bash", "-euo", "pipefail", "-c", script]
        return self.cluster.run(*shell, check=check, cwd=self.folder, VERSION=VERSION).stdout

    def rolled_out(self, *workloads):
        """Until only the current pods are left, and those are ready."""
        for workload in workloads:
            status = self(f"kubectl rollout status {workload} --timeout=2m || true")
            assert "successfully rolled out" in status, self("kubectl describe pods")
        wait_for(lambda: "Terminating" not in self("kubectl get pods"))

    def uninstall_all(self):
        print(self("kubectl logs -lapp.kubernetes.io/part-of=superpod --prefix --tail=50", False))
        self("helm list -q | xargs -r helm uninstall --wait")
        wait_for(lambda: not self.cluster.get("pods", "-lapp.kubernetes.io/part-of=superpod"))
