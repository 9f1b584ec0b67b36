"""This module holds the built-in policies. Each is a pure function of its request."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from superpod.cpupin.model import Core, RefusalError, Request

_Key = Callable[[Core], Hashable]

_NODE = attrgetter("numa_node")
# Domains run from small to large. An L3 cache can span NUMA nodes, and a NUMA node can span
# sockets, so whatever lies within one node comes before all that does not.
_DOMAINS: tuple[_Key, ...] = (
    attrgetter("numa_node", "socket", "l3", "cluster"),
    attrgetter("numa_node", "socket", "l3"),
    attrgetter("numa_node", "socket"),
    _NODE,
    attrgetter("socket", "l3"),
    attrgetter("socket"),
    lambda _: "machine",
)
_PARTS = _DOMAINS[3::-1]
# Cores of one design differ by a few percent in their highest frequency, and so in capacity.
_SAME_SPEED = 0.9


def pack(request: Request) -> list[Core]:
    """Choose cores within the smallest kind of domain that fits, such as a cluster or an L3 cache.

    Among domains of that kind, it takes the one with the least to spare.
    """
    return _pack(next(_by_speed(request)))


def spread(request: Request) -> list[Core]:
    """Choose cores as evenly as possible over the NUMA nodes that have free ones.

    Within each node, they are packed.
    """
    return _spread(next(_by_speed(request)))


def single_numa(request: Request) -> list[Core]:
    """Choose as `pack` does, but refuse rather than straddle NUMA nodes."""
    for cores in map(_pack, _by_speed(request)):
        if len(_grouped(cores, _NODE)) == 1:
            return cores
    nodes = _grouped(request.free, _NODE)
    counts = ", ".join(f"{len(free)} on node {node}" for node, free in nodes.items())
    raise RefusalError(f"{request.size} cores would straddle NUMA nodes; free are {counts}")


def _by_speed(request: Request) -> Iterator[Request]:
    """Yield the request, narrowed to each range of core speeds that can meet it.

    The narrowest ranges come first, and of those the fastest. The last has every free core.
    """
    if request.size > len(request.free):
        raise too_few_cores(request)
    classes: list[list[Core]] = []
    for core in sorted(request.free, key=lambda core: -core.capacity):
        if not classes or core.capacity < _SAME_SPEED * classes[-1][0].capacity:
            classes.append([])
        classes[-1].append(core)
    for width in range(1, len(classes)):
        for first in range(len(classes) - width + 1):
            free = {core for cores in classes[first : first + width] for core in cores}
            if len(free) >= request.size and free.issuperset(request.required):
                yield replace(request, free=tuple(sorted(free)))
    yield request


def _pack(request: Request) -> list[Core]:
    room = [Counter(map(key, request.free)) for key in _DOMAINS]
    for level, key in enumerate(_DOMAINS):
        fitting = [
            cores
            for name, cores in _grouped(request.free, key).items()
            if len(cores) >= request.size and all(key(core) == name for core in request.required)
        ]
        if fitting:
            # A tie goes to the domain whose surroundings are fuller, which keeps others whole.
            outwards = list(zip(_DOMAINS, room, strict=True))[level:]
            best = min(fitting, key=lambda cores: [free[of(cores[0])] for of, free in outwards])
            return sorted(_fill(best, request.size, set(request.required), _PARTS))
    raise too_few_cores(request)


def _spread(request: Request) -> list[Core]:
    nodes = _grouped(request.free, _NODE)
    required = _grouped(request.required, _NODE)
    shares = {node: len(required.get(node, ())) for node in nodes}
    for _ in range(request.size - len(request.required)):
        roomy = (node for node in nodes if shares[node] < len(nodes[node]))
        shares[min(roomy, key=lambda node: (shares[node], -len(nodes[node])))] += 1
    parts = (
        Request(size=share, free=tuple(nodes[node]), required=tuple(required.get(node, ())))
        for node, share in shares.items()
        if share
    )
    return sorted(core for part in parts for core in pack(part))


def too_few_cores(request: Request) -> RefusalError:
    return RefusalError(f"too few free cores: {request.size} wanted, {len(request.free)} free")


def _fill(cores: list[Core], size: int, required: set[Core], levels: Sequence[_Key]) -> list[Core]:
    """Choose `size` of the cores, from as few parts as possible at each level."""
    if not levels or size == len(cores):
        return sorted(cores, key=lambda core: core not in required)[:size]
    parts = list(_grouped(cores, levels[0]).values())
    chosen: list[Core] = []
    missing = size - len(required.intersection(cores))
    for part in [part for part in parts if required.intersection(part)]:
        parts.remove(part)
        held = len(required.intersection(part))
        more = min(missing, len(part) - held)
        chosen += _fill(part, held + more, required, levels[1:])
        missing -= more
    while missing:
        enough = [part for part in parts if len(part) >= missing]
        part = min(enough, key=len) if enough else max(parts, key=len)
        parts.remove(part)
        more = min(missing, len(part))
        chosen += _fill(part, more, required, levels[1:])
        missing -= more
    return chosen


def _grouped(cores: Iterable[Core], key: _Key) -> dict[Hashable, list[Core]]:
    groups = defaultdict(list)
    for core in cores:
        groups[key(core)].append(core)
    return dict(groups)
