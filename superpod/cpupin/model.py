"""This module defines what a policy is given, and the error by which it refuses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

FULL_CAPACITY = 1024


@dataclass(frozen=True, order=True, kw_only=True)
class Core:
    """Describes a physical core. Sorting puts neighbours next to each other."""

    socket: int
    """Sockets are counted from 0, whatever ids the firmware gives its packages."""
    numa_node: int
    """This is the kernel's number, or -1 if no node claims the core."""
    l3: int
    """This is the lowest CPU that shares its L3 cache or, without such a cache, its socket."""
    cluster: int
    """This is the lowest CPU of its cluster. Without clusters it equals `l3`."""
    cpus: tuple[int, ...]
    """These are its online hardware threads, in rising order."""
    id: str
    """The kubelet knows the core by this device id."""
    capacity: int = FULL_CAPACITY
    """This is its speed on the kernel's scale, where the machine's fastest core has 1024."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """Asks a policy to choose cores for one container."""

    size: int
    """The policy must choose this many cores, the required ones included.

    It is at most `len(free)`.
    """
    free: tuple[Core, ...]
    """The policy chooses from these, which are sorted."""
    required: tuple[Core, ...] = ()
    """These of `free` must be chosen, because an init container or the Topology Manager has them.
    """
    cores: tuple[Core, ...] = ()
    """These are all usable cores of the machine, free or not, and they are sorted."""


class RefusalError(Exception):
    """The request cannot be met. The message reaches the pod's status."""


Policy = Callable[[Request], Iterable[Core]]
