"""This module finds the cores of a machine in sysfs."""

import dataclasses
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

from superpod.cpupin.cpulist import as_ranges, parse_list, parse_mask
from superpod.cpupin.model import FULL_CAPACITY, Core
from superpod.runtime.errors import UsageError
from superpod.runtime.files import read_if_present

T = TypeVar("T")

# Each has its newest spelling first. A name that does not end in "list" holds a mask.
_SIBLINGS = ("core_cpus_list", "thread_siblings_list", "core_cpus", "thread_siblings")
_PACKAGE = ("package_cpus_list", "core_siblings_list", "package_cpus", "core_siblings")
_CLUSTER = ("cluster_cpus_list", "cluster_cpus")
_CACHE = ("shared_cpu_list", "shared_cpu_map")
_NODE = ("cpulist", "cpumap")
_ID_FILES = {
    "package": "physical_package_id",
    "die": "die_id",
    "cluster": "cluster_id",
    "core": "core_id",
}


class _Siblings(NamedTuple):
    cpus: tuple[int, ...]
    package: int
    folder: Path


class Sysfs:
    """Reads the CPU topology.

    Whatever it cannot understand raises a `UsageError` that names the file.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._system = root / "devices/system"
        # The numbers are kept between reads, so that an offline socket renumbers no other.
        self._sockets: dict[int, int] = {}

    def existing(self) -> frozenset[int]:
        """Return all CPUs, whether they are online or not."""
        if not (cpus := _numbered(self._system / "cpu", "cpu")):
            raise UsageError(f"{self.root} has no devices/system/cpu/cpuN; check --sysfs")
        return frozenset(cpus)

    def online(self) -> frozenset[int]:
        if (listed := _read(self._system / "cpu/online", parse_list)) is not None:
            return frozenset(listed)
        # A CPU that cannot go offline has no such file.
        return frozenset(
            cpu
            for cpu in self.existing()
            if _read(self._system / f"cpu/cpu{cpu}/online", _integer) != 0
        )

    def smt_is_off(self) -> bool:
        return _read(self._system / "cpu/smt/control", str) in ("off", "forceoff")

    def cores(self) -> tuple[Core, ...]:
        """Return the online cores, sorted."""
        online = self.online()
        found = self._find(online)
        for package in sorted({core.package for core in found}):
            self._sockets.setdefault(package, len(self._sockets))
        nodes = self._numa_nodes()
        first_of_package = {core.package: core.cpus[0] for core in reversed(found)}
        capacities = self._capacities(found)
        cores = []
        for cpus, package, folder in found:
            if (node := nodes.get(cpus[0], -1) if nodes else 0) is None:
                continue
            l3 = min(_l3(folder) & online, default=first_of_package[package])
            cluster = _cpus(folder / "topology", _CLUSTER) & online
            core = Core(
                id=_device_id(folder / "topology"),
                cpus=cpus,
                socket=self._sockets[package],
                numa_node=node,
                l3=l3,
                cluster=min(cluster, default=l3),
                capacity=capacities[cpus[0]],
            )
            cores.append(core)
        if not cores:
            raise UsageError(f"{self.root} shows no online CPU; check --sysfs")
        ids = {core.id for core in cores}
        if len(ids) < len(cores) or "" in ids:
            cores = [dataclasses.replace(core, id=f"cpu{core.cpus[0]}") for core in cores]
        return tuple(sorted(cores))

    def _find(self, online: frozenset[int]) -> list[_Siblings]:
        """Group the online CPUs into cores by their lists of siblings.

        Core ids cannot serve, because they repeat and have gaps.
        """
        found, siblings_of = [], dict[int, frozenset[int]]()
        for cpu in sorted(online):
            folder = self._system / f"cpu/cpu{cpu}"
            siblings = _cpus(folder / "topology", _SIBLINGS) & online
            if cpu not in siblings:
                raise UsageError(f"{folder}/topology does not list the siblings of CPU {cpu}")
            for sibling in siblings:
                if siblings_of.setdefault(sibling, siblings) != siblings:
                    raise UsageError(
                        f"{folder}/topology gives CPU {sibling} the siblings {as_ranges(siblings)}"
                        f", and another CPU gives it {as_ranges(siblings_of[sibling])}"
                    )
            if cpu == min(siblings):
                package = _read(folder / "topology/physical_package_id", _integer)
                if package is None or package < 0:
                    package = min(_cpus(folder / "topology", _PACKAGE), default=0)
                found.append(_Siblings(tuple(sorted(siblings)), package, folder))
        return found

    def _capacities(self, found: list[_Siblings]) -> dict[int, int]:
        """Return the capacity of each core, by its lowest CPU."""
        given = {
            core.cpus[0]: _read(core.folder / "cpu_capacity", _integer) or FULL_CAPACITY
            for core in found
        }
        if len(set(given.values())) > 1:
            return given
        # On most of Intel's hybrid CPUs the kernel gives no capacities, but lists the slow cores.
        slow = _read(self.root / "devices/cpu_atom/cpus", parse_list) or []
        return given | dict.fromkeys(slow, FULL_CAPACITY // 2)

    def _numa_nodes(self) -> dict[int, int | None]:
        """Return each CPU's NUMA node, or None if only a node of borrowed memory claims it."""
        nodes: dict[int, int | None] = {}
        for number in _numbered(self._system / "node", "node"):
            folder = self._system / f"node/node{number}"
            borrowed = _read(folder / "remote", _integer)
            for cpu in _cpus(folder, _NODE):
                if nodes.get(cpu) is None:
                    nodes[cpu] = None if borrowed else number
        return nodes


def _device_id(topology: Path) -> str:
    """Name a core by its package, die, cluster and core ids.

    Unlike its lowest CPU, these stay the same whichever of its threads are offline.
    """
    numbers = {name: _read(topology / file, _integer) for name, file in _ID_FILES.items()}
    known = {name: number for name, number in numbers.items() if number is not None and number >= 0}
    return "-".join(f"{name}{number}" for name, number in known.items()) if "core" in known else ""


def _l3(cpu: Path) -> frozenset[int]:
    """Return the CPUs that share this one's L3 cache.

    That is usually index3, but the index is only a position in a list.
    """
    for index in reversed(_numbered(cpu / "cache", "index")):
        folder = cpu / f"cache/index{index}"
        level = _read(folder / "level", _integer)
        if (index if level is None else level) == 3:
            return _cpus(folder, _CACHE)
    return frozenset()


def _cpus(folder: Path, names: Iterable[str]) -> frozenset[int]:
    for name in names:
        cpus = _read(folder / name, parse_list if name.endswith("list") else parse_mask)
        if cpus is not None:
            return frozenset(cpus)
    return frozenset()


def _numbered(folder: Path, prefix: str) -> list[int]:
    matches = (re.fullmatch(rf"{prefix}([0-9]+)", path.name) for path in folder.glob(f"{prefix}*"))
    return sorted(int(match[1]) for match in matches if match)


def _integer(text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,10}", text):
        raise ValueError(f"{text[:60]!r} is not a number")
    return int(text)


def _read(path: Path, parse: Callable[[str], T]) -> T | None:
    if (content := read_if_present(path, 64 * 1024)) is None:
        return None
    try:
        # Some kernels end a list with a NUL after the newline.
        return parse(content.decode("utf-8-sig").strip("\0 \t\r\n"))
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None
