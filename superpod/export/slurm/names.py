"""The names by which Slurm knows nodes, blocks and switches, and its lists of them."""

import re
from collections.abc import Iterable

from superpod.api.names import digest
from superpod.api.node import FullNode
from superpod.export.result import ExportError
from superpod.export.source import Source
from superpod.output.wording import natural

LABEL_PREFIX = "label:"
# Slurm keeps the digits at the end of a name as a number of 64 bits, and changes a larger one.
_HOLDS = re.compile(r"(?!(ALL|DEFAULT)\Z)[A-Za-z0-9][-A-Za-z0-9_.]{0,62}(?<![0-9]{19})")
_ADDRESS = re.compile(r"[0-9]+(\.[0-9]+){3}")
_NUMBERED = re.compile(r"(.*?[^0-9])([0-9]{1,9})")


def group_name(name: str) -> str:
    """Name a block or a switch. No object's name has an underscore, so no two names can meet."""
    return name if _HOLDS.fullmatch(name) else f"{name[:46]}_{digest(name, 16)}"


def node_names(source: Source, naming: str) -> dict[str, str]:
    """Give each member's name in Slurm, by the name of its Node."""
    owners: dict[str, tuple[str, str]] = {}
    for superpod, nodes in source.members.items():
        reported = {m.name: m.host_name for m in source.superpods[superpod].status.members}
        for node in nodes:
            own = node.metadata.name
            name = _node_name(node, reported.get(own) or node.host_name, naming)
            if not _HOLDS.fullmatch(name):
                raise ExportError(
                    f"Slurm cannot hold the name {name!r} of the Node {own}: a name has up to 63 "
                    "of A-Z a-z 0-9 - _ . and ends in at most 18 digits; see --node-names"
                )
            other, place = owners.setdefault(name, (own, superpod))
            if other != own:
                raise ExportError(f"the Nodes {other} and {own} are both {name}; see --node-names")
            if place != superpod:
                raise ExportError(
                    f"{own} is in {place} and in {superpod}; try again once it has moved"
                )
    return {own: name for name, (own, _) in owners.items()}


def _node_name(node: FullNode, host: str, naming: str) -> str:
    own = node.metadata.name
    if naming == "node":
        return own
    if naming.startswith(LABEL_PREFIX):
        if not (name := node.metadata.labels.get(key := naming.removeprefix(LABEL_PREFIX))):
            raise ExportError(f"the Node {own} has no label {key} to give its name in Slurm")
        return name
    if _ADDRESS.fullmatch(host):
        raise ExportError(f"the Node {own} has an address for a host name; see --node-names")
    return host.partition(".")[0] if naming == "short" else host


def hostlist(names: Iterable[str]) -> str:
    """Join the names, with a range such as node[08-12] for each run of numbers."""
    runs: list[tuple[str, list[str]]] = []
    for name in sorted(names, key=lambda name: (natural(name), name)):
        match = _NUMBERED.fullmatch(name)
        prefix, digits = match.groups() if match else (name, "")
        if digits and runs and runs[-1][0] == prefix and digits == _next(runs[-1][1]):
            runs[-1][1].append(digits)
        else:
            runs.append((prefix, [digits]))
    return ",".join(f"{p}[{run[0]}-{run[-1]}]" if run[1:] else p + run[0] for p, run in runs)


def _next(run: list[str]) -> str | None:
    return str(int(run[-1]) + 1).zfill(len(run[0])) if run[0] else None
