"""CPU pinning for KubeVirt guests. These names, which a custom policy needs, are public."""

from superpod.cpupin.model import Core, RefusalError, Request
from superpod.cpupin.policy.builtin import pack, single_numa, spread

__all__ = ["Core", "RefusalError", "Request", "pack", "single_numa", "spread"]
