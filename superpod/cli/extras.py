"""Checks that the libraries of an optional feature are installed."""

import importlib.util
from collections.abc import Mapping

from superpod.runtime.errors import UsageError


def require_extra(extra: str, packages: Mapping[str, str]) -> None:
    """Name the missing packages before an import fails. `packages` has each by its module."""
    if missing := [package for module, package in packages.items() if not _installed(module)]:
        raise UsageError(
            f"this command needs {', '.join(missing)}: install superpod with its extra, "
            f"as in pip install '.[{extra}]'"
        )


def _installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False
