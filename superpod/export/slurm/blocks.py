"""Lays the SuperPods out as blocks.

Slurm knows no groups of blocks. It makes each larger block from neighbours in the file, and their
number is a power of two. So each group of a tier gets the same number of places, and empty blocks
fill those that it does not need.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby, zip_longest
from typing import NamedTuple

from superpod.export.result import ExportError
from superpod.output.wording import listing, natural
from superpod.runtime.errors import UsageError
from superpod.topology.tiers.tree import Tier, TierTree

Version = tuple[int, int]
UNEVEN_BLOCKS: Version = (25, 5)
"""An earlier Slurm exits on a block that is empty, or smaller than the base size."""
# Slurm numbers the blocks, and as many larger ones, with 16 bits.
_MOST_BLOCKS = 32000


class Blocks(NamedTuple):
    order: list[str | None]
    """This has the SuperPods in the order of the file, and None for each empty block."""
    sizes: list[int]
    warnings: list[str]


def plan_blocks(
    tree: TierTree, counts: Mapping[str, int], base: int | None, version: Version | None
) -> Blocks:
    """`counts` has each SuperPod's number of nodes. Without a version, any must load the file."""
    smallest, largest = min(counts.values()), max(counts.values())
    old, tiers = version is not None and version < UNEVEN_BLOCKS, tree.tiers
    # Slurm keeps a job in one block only up to the base size.
    base = base or (smallest if old else largest)
    order, widths = _lay_out(tree, tiers)
    while old and None in order:
        tiers = tiers[:-1]
        order, widths = _lay_out(tree, tiers)
    if (version is None or old) and (base > smallest or None in order):
        need = "empty blocks between the groups of a tier"
        if base > smallest:
            need = f"a block of {smallest} with a base size of {base} nodes"
        way = (
            f"give a --base-size of at most {smallest}"
            if old
            else "give yours with --slurm-version"
        )
        raise UsageError(f"this file needs {need}, on which Slurm before 25.05 exits; {way}")
    sizes, warnings = [base * width for width in widths], []
    if base < largest:
        warnings.append(
            f"the base size is {base}, so a job of {_span(base + 1, largest)} nodes may span "
            "SuperPods although one could hold it"
        )
    if dropped := [tier.name for tier in tree.tiers[len(tiers) :]]:
        warnings.append(
            f"left out {listing(dropped)}: groups of these sizes need empty blocks, which need "
            "Slurm 25.05; --plugin tree has every tier"
        )
    if refused := list(_spans(refused_jobs([counts.get(b or "", 0) for b in order], sizes))):
        warnings.append(
            f"a job of {listing(refused)} nodes needs more blocks than Slurm allows it, and runs "
            "only with --segment; --plugin tree takes jobs of every size"
        )
    return Blocks(order, sizes, warnings)


def _lay_out(tree: TierTree, tiers: Sequence[Tier]) -> tuple[list[str | None], list[int]]:
    """Give the order of the blocks, and how many of them make one block of each size."""
    groups: dict[str, list[str | None]] = {name: [name] for name in tree.parents}
    widths = [1]
    for tier in tiers:
        _require_room(groups, widths[-1])
        children: dict[str, dict[str, list[str | None]]] = {}
        for name, blocks in groups.items():
            children.setdefault(tree.group_of(blocks[0] or "", tier.number), {})[name] = blocks
        groups = {name: _padded(own, widths[-1]) for name, own in children.items()}
        widths.append(_power_of_two(max(map(len, groups.values()))))
    _require_room(groups, widths[-1])
    order = _padded(groups, widths[-1])
    if len(order) % widths[-1]:
        # Slurm would keep a job above the largest size out of a last group that is not full.
        widths.append(_power_of_two(len(order)))
    return order, sorted(set(widths))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _require_room(groups: Mapping[str, object], width: int) -> None:
    if len(groups) * width > _MOST_BLOCKS:
        raise ExportError(
            f"groups of so unequal sizes need more than {_MOST_BLOCKS} blocks; "
            "give a lower --highest-tier, or --plugin tree"
        )


def _padded(groups: Mapping[str, list[str | None]], width: int) -> list[str | None]:
    """Join the groups so that each begins at a multiple of the width."""
    joined: list[str | None] = []
    for name in sorted(groups, key=lambda name: (natural(name), name)):
        joined += [None] * (-len(joined) % width) + groups[name]
    return joined


def refused_jobs(counts: Sequence[int], sizes: Sequence[int]) -> Iterator[int]:
    """Yield the numbers of nodes that Slurm will not give a job, even if all are idle.

    A job gets one block of the smallest size that covers it, and in that no more blocks of the
    size below than it would need if they were full.
    """
    base, total = sizes[0], sum(counts)
    yield from range(max(counts) + 1, min(base, total) + 1)
    for lower, upper in zip_longest(sizes, sizes[1:]):
        parts = [sum(chunk) for chunk in _chunks(counts, lower // base)]
        blocks = _chunks(parts, upper // lower) if upper else [parts]
        sums = [accumulate(sorted(block, reverse=True)) for block in blocks]
        most = list(accumulate(map(max, zip_longest(*sums, fillvalue=0)), max))
        for nodes in range(lower + 1, min(upper or total, total) + 1):
            if most[min((nodes - 1) // lower, len(most) - 1)] < nodes:
                yield nodes


def _chunks(items: Sequence[int], length: int) -> list[Sequence[int]]:
    return [items[start : start + length] for start in range(0, len(items), length)]


def _spans(numbers: Iterator[int]) -> Iterator[str]:
    for _, pairs in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in pairs]
        yield _span(run[0], run[-1])


def _span(first: int, last: int) -> str:
    return f"{first} to {last}" if first < last else str(first)
