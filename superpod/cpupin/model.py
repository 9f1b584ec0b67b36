"""What a policy is given, and how it says no."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

FULL_CAPACITY = 1024


@dataclass(frozen=True, order=True, kw_only=True)
class Core:
    """A physical core. Sorting puts neighbours next to each other."""

    socket: int
    """Counted from 0, whatever ids the firmware gives its packages."""
    numa_node: int
    """The kernel's number, or -1 if no node claims the core."""
    l3: int
    """The lowest CPU that shares its L3 cache; without such a cache, that of its socket."""
    cluster: int
    """The lowest CPU of its cluster; without clusters, the same as `l3`."""
    cpus: tuple[int, ...]
    """Its online hardware threads, in rising order."""
    id: str
    """The device id that the kubelet knows it by."""
    capacity: int = FULL_CAPACITY
    """Its speed on the kernel's scale, where the machine's fastest core has 1024."""


@dataclass(frozen=True, kw_only=True)
class Request:
    size: int
    """How many cores to choose, the required ones included. At most `len(free)`."""
    free: tuple[Core, ...]
    """To choose from, sorted."""
    required: tuple[Core, ...] = ()
    """Those of `free` that must be chosen: an init container's, or the Topology Manager's."""
    cores: tuple[Core, ...] = ()
    """Every usable core of the machine, free or not, sorted."""


class RefusalError(Exception):
    """The request cannot be met. The message reaches the pod's status."""


Policy = Callable[[Request], Iterable[Core]]
