"""Finds the programs that a sandbox runs."""

import os
from collections.abc import Iterable
from pathlib import Path

from superpod.runtime.errors import UsageError

KUBERNETES = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
VOLCANO = ("vc-scheduler", "vc-controller-manager")


def supplied(variable: str, programs: Iterable[str]) -> Path | None:
    """Return the folder in this environment variable, which must have all of the programs."""
    if not (value := os.environ.get(variable)):
        return None
    folder = Path(value).absolute()
    if missing := [name for name in programs if not os.access(folder / name, os.X_OK)]:
        raise UsageError(
            f"{variable} names {folder}, which has no executable {', '.join(missing)};"
            f" add what is missing, or unset {variable}"
        )
    return folder
