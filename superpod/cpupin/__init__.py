"""This package pins the CPUs of KubeVirt guests.

The webhook (`admission`) makes a guest request cores, the device plugin (`plugin`) allocates them
by a `policy`, and the sidecar (`hook`) writes the pins. The names below, which a custom policy
needs, are public.
"""

from superpod.cpupin.model import Core, RefusalError, Request
from superpod.cpupin.policy.builtin import pack, single_numa, spread

__all__ = ["Core", "RefusalError", "Request", "pack", "single_numa", "spread"]
