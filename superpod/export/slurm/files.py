"""Puts the blocks or the switches into one of Slurm's two files."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count

from superpod.export.result import Export, as_yaml
from superpod.export.slurm.blocks import Version, plan_blocks
from superpod.export.slurm.names import group_name, hostlist, node_names
from superpod.export.source import Source
from superpod.output.wording import listing, natural
from superpod.runtime.errors import UsageError
from superpod.topology.tiers.tree import TierTree

_BLOCK_PLUGIN: Version = (23, 11)
_YAML_FILE: Version = (25, 5)
_ROOT = "all_superpods"
_CONF_KEYS = {
    "block": "BlockName",
    "switch": "SwitchName",
    "nodes": "Nodes",
    "children": "Switches",
}


@dataclass(frozen=True)
class SlurmOptions:
    plugin: str = "block"
    output: str = "conf"
    node_names: str = "short"
    base_size: int | None = None
    version: Version | None = None

    def __post_init__(self) -> None:
        if self.base_size and self.plugin != "block":
            raise UsageError("--base-size is for --plugin block")
        if self.version and self.plugin == "block" and self.version < _BLOCK_PLUGIN:
            raise UsageError("Slurm has blocks from version 23.11; give --plugin tree")
        if self.version and self.output == "yaml" and self.version < _YAML_FILE:
            raise UsageError("Slurm reads topology.yaml from version 25.05; give -o conf")


def export_slurm(source: Source, options: SlurmOptions) -> Export:
    names = node_names(source, options.node_names)
    hosts = {
        superpod: hostlist(names[node.metadata.name] for node in nodes)
        for superpod, nodes in source.members.items()
    }
    warnings, last_lines = list(source.doubts()), []
    body: dict[str, object]
    if options.plugin == "tree":
        entries = list(_switches(source.tree, hosts))
        body = {"switches": entries}
    else:
        counts = {superpod: len(nodes) for superpod, nodes in source.members.items()}
        version = options.version or (_YAML_FILE if options.output == "yaml" else None)
        blocks = plan_blocks(source.tree, counts, options.base_size, version)
        entries = list(_blocks(blocks.order, hosts))
        body = {"block_sizes": blocks.sizes, "blocks": entries}
        last_lines = [f"BlockSizes={','.join(map(str, blocks.sizes))}"]
        warnings += blocks.warnings
    others = (n for n, node in source.nodes.items() if not (n in names or node.control_plane))
    if left := sorted(others, key=natural):
        warnings.append(f"the file leaves out the Nodes that are in no SuperPod: {listing(left)}")
    if out := hostlist(names[n.metadata.name] for n in source.all_members if n.fault_taint):
        drain = f"scontrol update NodeName={shlex.quote(out)} State=DRAIN Reason=fabric-fault"
        warnings.append(f"Slurm does not see quarantine; take those nodes out with: {drain}")
    if options.output == "yaml":
        topology = {"topology": f"superpod-{options.plugin}", "cluster_default": True}
        return Export(as_yaml([[topology | {options.plugin: body}]]), warnings)
    lines = [f"# slurm.conf needs TopologyPlugin=topology/{options.plugin}"]
    lines += [" ".join(f"{_CONF_KEYS[key]}={entry[key]}" for key in entry) for entry in entries]
    return Export("\n".join([*lines, *last_lines, ""]), warnings)


def _blocks(order: list[str | None], hosts: Mapping[str, str]) -> Iterator[dict[str, str]]:
    numbers = count(1)
    for superpod in order:
        if superpod:
            yield {"block": group_name(superpod), "nodes": hosts[superpod]}
        else:
            yield {"block": f"empty_{next(numbers)}"}


def _switches(tree: TierTree, hosts: Mapping[str, str]) -> Iterator[dict[str, str]]:
    def below(name: str) -> Iterator[dict[str, str]]:
        if name in hosts:
            yield {"switch": group_name(name), "nodes": hosts[name]}
        elif children := [child for child in tree.children(name) if tree.superpods_in(child)]:
            yield from above(group_name(name), children)

    def above(switch: str, children: list[str]) -> Iterator[dict[str, str]]:
        for child in children:
            yield from below(child)
        yield {"switch": switch, "children": hostlist(map(group_name, children))}

    # Without a common root, Slurm refuses every job that needs two of the top switches.
    roots = [root for root in tree.roots if tree.superpods_in(root)]
    return above(_ROOT, roots) if roots[1:] else below(roots[0])
